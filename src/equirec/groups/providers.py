"""Who provides each item, and the share of exposure that each provider is due."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.data.attributes import fold
from equirec.data.dataset import Dataset
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.groups.behaviour import among_largest, shares_in
from equirec.groups.specs import distinct_values
from equirec.options import Target, require_choice

EACH_ITEM = "item"


@dataclass(frozen=True, eq=False)
class Providers:
    """`codes` has each item's position in `names`, or -1 for none. `targets` add up to 1."""

    spec: str
    target: Target
    names: pl.Series
    codes: Ints
    targets: Floats
    notes: tuple[str, ...] = ()
    titles: pl.Series | None = None
    """The items' names, where each item is a provider."""

    @property
    def item_counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]


def form_providers(
    spec: str, data: Dataset, demand: Ratings, target: Target = "demand"
) -> Providers:
    """`spec` is a column of the items, `item`, or shares such as `80-20`.

    Popularity, and the target `demand`, count the user-item pairs in `demand`.
    """
    require_choice("target", target, Target)
    names, codes = _label(spec, data, demand)
    if target == "demand" and not len(demand):
        raise InputError(
            "A provider's target is its share of what users had before. Give ",
            Option("history"),
            ", or choose ",
            Option("target", "catalogue"),
            ".",
        )
    due = np.ones(len(names))
    if target != "equal":
        weights = demand.item_counts if target == "demand" else None
        due = np.bincount(codes + 1, weights, len(names) + 1)[1:].astype(np.float64)
    if not due.any():
        among = " that users had" * bool(len(names))
        raise InputError(f"No item{among} has a value for '{spec}'. Check the items' ids.")
    notes = []
    if unknown := np.count_nonzero(codes < 0):
        notes.append(
            f"{unknown:,} of {len(codes):,} items have no value for '{spec}'. They count neither "
            "in providers' exposure nor in their targets."
        )
    titles = data.item_attributes.get_column("name", default=None)
    titles = titles if fold(spec) == EACH_ITEM else None
    return Providers(spec, target, names, codes, due / due.sum(), tuple(notes), titles)


def _label(spec: str, data: Dataset, demand: Ratings) -> tuple[pl.Series, Ints]:
    if not isinstance(spec, str):
        raise InputError(Option("providers"), " must name a column of the items, such as 'seller'.")
    columns = {fold(name): name for name in data.item_attributes.columns}
    if fold(spec) in columns:
        return distinct_values(data.item_attributes[columns[fold(spec)]])
    if fold(spec) == EACH_ITEM:
        return data.item_ids, np.arange(len(data.item_ids), dtype=np.int32)
    if shares := shares_in(spec):
        return _by_popularity(*shares, demand)
    known = (
        [f"The items have the columns: {', '.join(columns.values())}."]
        if columns
        else ["The items have no attributes: give a table of them as ", Option("items"), "."]
    )
    raise InputError(
        f"There is no column '{spec}' of providers. ", *known, " item and 80-20 need no column."
    )


def _by_popularity(rest: int, top: int, demand: Ratings) -> tuple[pl.Series, Ints]:
    """The share is of the items that anyone had. Ties go to the first by id."""
    if not len(demand):
        raise InputError(f"{rest}-{top} ranks items by popularity: give ", Option("history"), ".")
    codes = among_largest(demand.item_counts, top)
    return pl.Series([f"other {rest}%", f"most popular {top}%"]), codes
