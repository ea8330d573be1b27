"""Everything that was read, in the one form that the rest of the library works on."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.data.ids import TEXT, IdTypes, positions
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.storable import storable

_YEAR_1 = -62_135_596_800 * 10**6


@storable("Scale")
class Scale:
    """The lowest and highest rating. If it was not declared, it was read from the data."""

    low: float
    high: float
    declared: bool = True

    @property
    def span(self) -> float:
        return self.high - self.low

    def clip(self, values: Floats) -> Floats:
        return values.clip(self.low, self.high)


@storable("Tags")
class Tags:
    """Item i has the tags `codes[starts[i]:starts[i + 1]]`: ascending positions in `names`."""

    names: tuple[str, ...]
    starts: Annotated[Ints, "i8[items+1]"]
    codes: Annotated[Ints, "i4[n]"]

    @classmethod
    def of(cls, lists: pl.Series) -> "Tags":
        """From each item's list of tags."""
        pairs = lists.to_frame("tag").with_row_index().explode("tag").drop_nulls()
        names = pairs["tag"].unique().sort()
        owners, codes = pairs["index"].to_numpy(), positions(pairs["tag"], names)
        starts = np.append(0, np.bincount(owners, minlength=len(lists)).cumsum())
        return cls(tuple(names), starts, codes[np.lexsort((codes, owners))])

    def as_lists(self) -> pl.Series:
        names = pl.Series(self.names, dtype=pl.String)[self.codes]
        spans = pl.DataFrame({"start": self.starts[:-1], "length": np.diff(self.starts)})
        return spans.select(pl.lit(names).implode().list.slice("start", "length")).to_series()


def as_attribute(tags: pl.Series) -> pl.Series:
    """Each item's list of tags as one value."""
    return tags.list.eval(pl.element().sort()).list.join("|").replace("", None)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Ratings or interactions, users and items. Build one with `equirec.load`.

    Ids are text, in an order that does not depend on the order of rows. A user's or item's
    position in its ids addresses it everywhere else. Attributes are text, null where missing,
    with one row for each id; an item's name is its attribute `name`.

    Attributes:
        user_ids: Every user of any table, once.
        item_ids: Every item of any table, once.
        ratings: The ratings to learn from, as arrays of users, items and values.
        scale: The lowest and highest rating.
        tags: Each item's tags.
        user_attributes: A frame with a row for each of `user_ids`.
        item_attributes: A frame with a row for each of `item_ids`.

    Example:
        >>> import equirec
        >>> data = equirec.load([("ana", "soup", 4), ("ana", "pie", 5), ("rui", "pie", 3)])
        >>> data.item_ids.to_list(), data.ratings.items.tolist(), data.ratings.values.tolist()
        (['pie', 'soup'], [0, 1, 0], [5.0, 4.0, 3.0])
    """

    user_ids: pl.Series
    item_ids: pl.Series
    ratings: Ratings
    scale: Scale
    tags: Tags
    user_attributes: pl.DataFrame
    item_attributes: pl.DataFrame
    feedback: Ratings | None = None
    """Ratings to judge predictions by. They share no pair with `ratings`."""
    predictions: Floats | None = None
    """An outside model's prediction for each row of `feedback`."""
    notes: tuple[str, ...] = ()
    """What was read and what was dropped, in sentences."""
    counts: dict[str, int] = field(default_factory=dict)
    """The same as numbers, such as `duplicates`."""
    id_types: IdTypes = TEXT
    """The types that the ids had in the caller's frame."""
    files: dict[str, str] = field(default_factory=dict)
    """The name of each table's file, without its folder, as in {"users": "people.csv"}."""
    digests: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file that was read, by its name."""
    history: Interactions | None = None
    """The interactions to learn from, or None for ratings. `ratings` is then `history.pairs`."""
    later: Interactions | None = None
    """What users did next, to judge lists by. `feedback` is then `later.goal_pairs`."""
    lists: RankedLists | None = None
    """An outside ranker's lists or candidates."""
    log: pl.DataFrame | None = None
    """If those are a log, and not one a user: each one's `user`, `time` and hashed `list` id."""
    named_lists: pl.DataFrame | None = None
    """The `user`, `item`, `time` and `list` of the later events that name one of a log's lists."""
    baseline_lists: RankedLists | None = None
    """A second ranker's, to compare `lists` with."""
    unpredicted: Ratings | None = None
    """The ratings for which the outside model gave no prediction. They are not in `feedback`."""
    has_impressions: bool = False
    """Whether the feedback also listed what was shown and not chosen."""

    @property
    def period(self) -> list[str] | None:
        """The first and the last day, in UTC, of all rows that have a time."""
        tables = self.history or self.ratings, self.later or self.feedback
        times = [table.times for table in tables if table and table.times is not None]
        times += [] if self.log is None else [self.log["time"].to_numpy()]
        # Rows without a time stand far before the year 1.
        known = [each if each.min() > _YEAR_1 else each[each > _YEAR_1] for each in times]
        ends = [end for each in known if len(each) for end in (each.min(), each.max())]
        return (
            [str(np.datetime64(int(end(ends)), "us").astype("M8[D]")) for end in (min, max)]
            if ends
            else None
        )

    def require_ratings(self, needed_by: str) -> None:
        """Refuse interactions, for a call such as `needed_by="An audit of predictions"`."""
        if self.history is not None:
            raise InputError(
                f"{needed_by} needs ratings, and this data is interactions: who had which item, "
                "with no rating. If a column does hold ratings, name it as the rating column."
            )

    def __repr__(self) -> str:
        members = f"{len(self.user_ids):,} users, {len(self.item_ids):,} items"
        if self.history is not None:
            return f"Dataset({len(self.history):,} interactions, {members})"
        scale = f"scale {self.scale.low:g} to {self.scale.high:g}"
        return f"Dataset({len(self.ratings):,} ratings, {members}, {scale})"
