"""A model with room for more items. The fields' stored sizes say which arrays run over them."""

from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from equirec.storable import STORED_NAMES, shape_of

Part = TypeVar("Part")


def grown(part: Part, count: int, done: dict[int, Any], catalogue: Any = None) -> Part:
    """Each array over the items gets `count` more rows: zeros, or copies of a last one to spare.

    `done` holds what has grown so far, by `id`, so that what was shared stays shared. A part with
    `for_catalogue` then takes what else it needs from the new `catalogue`.
    """

    def field_of(value: Any, shape: tuple[str, str] | None) -> Any:
        sizes = shape[1].split(",") if shape and value is not None else []
        if not count or not {"items", "items+1"} & set(sizes):
            return grown(value, count, done, catalogue)
        if isinstance(value, np.ndarray):
            widths = [(0, count * size.startswith("items")) for size in sizes]
            return np.pad(value, widths, "constant" if "items" in sizes else "edge")
        return value.extend_constant(None, count) if isinstance(value, pl.Series) else value + count

    if isinstance(part, tuple):
        return tuple(grown(each, count, done, catalogue) for each in part)  # type: ignore[return-value]
    if type(part) not in STORED_NAMES:
        return part
    if id(part) not in done:
        whole: Any = part
        changes = {f.name: field_of(getattr(part, f.name), shape_of(f)) for f in fields(whole)}
        if any(value is not getattr(part, name) for name, value in changes.items()):
            whole = replace(whole, **changes)
        done[id(part)] = (
            whole.for_catalogue(catalogue) if hasattr(whole, "for_catalogue") else whole
        )
    return done[id(part)]
