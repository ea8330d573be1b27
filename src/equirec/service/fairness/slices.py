"""How what was served is divided: by run, by period and by group."""

import json
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import polars as pl

from equirec.data.attributes import fold
from equirec.service.store.runs import Run

MAX_SLICES = 60
Value = TypeVar("Value")


def run_number(runs: dict[str, Run]) -> pl.Expr:
    """Of each row's `run`. A later run has a higher one."""
    numbers = {run.id: run.number for run in runs.values()}
    return pl.col("run").replace_strict(numbers, default=None, return_dtype=pl.Int64)


def with_kept_groups(rows: pl.DataFrame, spec: str) -> pl.DataFrame:
    """Add each row's `group` by `spec`, whether its `groups` has that (`is_kept`), and `origin`.

    `origin` is the run, where each run forms groups of its own under the same names.
    """
    kept = {
        text: name
        for text in rows["groups"].drop_nulls().unique()
        for own, name in json.loads(text).items()
        if spec_key(own) == spec_key(spec)
    }
    is_kept = pl.col("groups").is_in(list(kept)).fill_null(False)
    has_clusters = bool(re.search(r"(^|\+)clusters:", spec_key(spec)))
    return rows.with_columns(
        group=pl.col("groups").replace_strict(kept, default=None, return_dtype=pl.String),
        is_kept=is_kept,
        origin=pl.when(is_kept & pl.lit(has_clusters)).then("run"),
    )


def apart_by_origin(rows: pl.DataFrame) -> pl.Series:
    """`group`, with the run in each name if the rows hold several runs' clusters."""
    origin = (" of run " + pl.col("origin").str.head(8)).fill_null("")
    is_mixed = rows["origin"].n_unique() > 1
    return rows.select(pl.col("group") + origin).to_series() if is_mixed else rows["group"]


def spec_key(spec: str) -> str:
    """The form in which two spellings of a grouping are equal."""
    return fold(spec).replace(" ", "")


class Memory(Generic[Value]):
    """Keeps the latest values, up to a total size. A key must cover all that decides its value."""

    def __init__(self, size: Callable[[Value], int], most: int) -> None:
        self._size, self._room = size, most
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = threading.Lock()

    def recall(self, key: Hashable, work_out: Callable[[], Value]) -> Value:
        if (value := self._values.get(key)) is None:
            value = work_out()
        with self._lock:
            if key not in self._values:
                self._values[key] = value
                self._room -= self._size(value)
            self._values.move_to_end(key)
            while self._room < 0:
                self._room += self._size(self._values.popitem(last=False)[1])
        return value
