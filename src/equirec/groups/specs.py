"""The language of SPECs, and the groups that they name: by a column, id, activity or cluster."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.data.attributes import fold, folded, one_spelling
from equirec.data.dataset import Dataset
from equirec.data.ids import WHOLE_FLOAT, as_text, cell_text, positions, sort_ids
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.reading.values.numbers import doubtful_mark, to_numbers
from equirec.storable import storable

MAX_CLUSTERS = 100
_LARGEST_HIERARCHY = 5_000
_PARITIES = ("odd", "even")
MAX_PLAIN_VALUES = 30


class Rule(Protocol):
    def label(self, user: str, attributes: Mapping[str, str], values: Floats) -> str | None:
        """The name of a newcomer's group, if there is enough to tell."""


class Labels(NamedTuple):
    """One part of a SPEC, applied. `suggestion` is a coarser SPEC for the same column."""

    rule: Rule
    names: tuple[str, ...]
    codes: Ints
    notes: tuple[str, ...] = ()
    suggestion: str | None = None


@storable("ParityRule")
class ParityRule:
    numeric: bool

    def label(self, user: str, attributes: Mapping[str, str], values: Floats) -> str | None:
        if not (self.numeric and user.isascii() and user.isdecimal()):
            return None
        return _PARITIES[1 - int(user[-1]) % 2]


@storable("ActivityRule")
class ActivityRule:
    """`least` is the number of ratings that made a user one of the most active."""

    names: Annotated[tuple[str, ...], "[2]"]
    least: int

    def label(self, user: str, attributes: Mapping[str, str], values: Floats) -> str | None:
        return self.names[len(values) >= self.least]


@storable("ClusterRule")
class ClusterRule:
    """Centroids of habits, which are standardised by `centre` and `spread`."""

    centre: Annotated[Floats, "f8[3]"]
    spread: Annotated[Floats, "f8[3]"]
    centroids: Annotated[Floats, "f8[clusters,3]"]

    def label(self, user: str, attributes: Mapping[str, str], values: Floats) -> str | None:
        if not len(values):
            return None
        habits = np.array([[np.log(len(values)), np.mean(values), np.std(values)]])
        return f"cluster {self.nearest(habits)[0] + 1}"

    def nearest(self, habits: Floats) -> Ints:
        points = (habits - self.centre) / self.spread
        return np.argmin((self.centroids**2).sum(axis=1) - 2 * points @ self.centroids.T, axis=1)


def by_parity(ids: pl.Series) -> Labels:
    if ids.str.contains(r"^[0-9]+$").all():
        return Labels(ParityRule(True), _PARITIES, 1 - ids.str.tail(1).cast(int).to_numpy() % 2)
    note = "The ids are not all numbers, so 50-50 takes alternate users in the order of ids."
    return Labels(ParityRule(False), _PARITIES, np.arange(len(ids)) % 2, (note,))


def shares_in(spec: str) -> tuple[int, int] | None:
    """The two percentages of a SPEC such as `95-5`; None for any other kind."""
    if not (found := re.fullmatch(r"\s*(\d{1,3})-(\d{1,3})\s*", spec)):
        return None
    rest, top = map(int, found.groups())
    if rest + top != 100 or not rest or not top:
        raise InputError(f"The shares in '{rest}-{top}' must add up to 100, as in 95-5 or 80-20.")
    return rest, top


def among_largest(counts: Ints, percent: int) -> Ints:
    """1 for the largest `percent` of the counts above 0, and else 0. Ties go to the first."""
    size = max(1, (int(np.count_nonzero(counts)) * percent + 50) // 100)
    codes = np.zeros(len(counts), dtype=np.int32)
    codes[np.argsort(-counts, kind="stable")[:size]] = 1
    return codes


def by_activity(rest: int, top: int, seen: Ratings, implicit: bool) -> Labels:
    _require_activity(seen, f"{rest}-{top}", implicit)
    counts = seen.user_counts
    codes = among_largest(counts, top)
    size, least = int(codes.sum()), int(counts[codes > 0].min())
    notes = []
    if left_out := np.count_nonzero(counts >= least) - size:
        tied = np.count_nonzero(counts == least)
        notes.append(
            f"{tied:,} users tie at {least:,} {'items' if implicit else 'ratings'}, the edge of "
            f"the most active {top}%. The first {tied - left_out:,} by id are in it."
        )
    names = (f"other {rest}%", f"most active {top}%")
    return Labels(ActivityRule(names, least), names, codes, tuple(notes))


def by_clusters(setting: str, seen: Ratings, seed: int, implicit: bool) -> Labels:
    """Ward's clusters, numbered from the least active to the most."""
    from scipy.cluster.hierarchy import fcluster, linkage

    _require_activity(seen, "clusters", implicit)
    raters = np.flatnonzero(seen.user_counts)
    most = min(MAX_CLUSTERS, len(raters))
    if setting.strip() not in map(str, range(2, most + 1)):
        raise InputError(f"clusters:N needs a whole number from 2 to {most}, not '{setting}'.")
    habits = _habits(seen, raters)
    centre, spread = habits.mean(axis=0), habits.std(axis=0)
    # A habit that everyone shares differs only by rounding, which must not be blown up.
    spread[spread <= 1e-9 * np.abs(habits).max(axis=0)] = 1
    points = (habits - centre) / spread
    if sampled := len(points) > _LARGEST_HIERARCHY:
        points = np.random.default_rng(seed).choice(points, _LARGEST_HIERARCHY, replace=False)
    found = fcluster(linkage(points, "ward"), int(setting), "maxclust") - 1
    centroids = np.array([points[found == cluster].mean(axis=0) for cluster in np.unique(found)])
    order = np.lexsort(centroids.T[::-1])
    rule = ClusterRule(centre, spread, centroids[order])
    codes = np.full(seen.n_users, -1, dtype=np.int32)
    codes[raters] = rule.nearest(habits) if sampled else np.argsort(order)[found]
    names = tuple(f"cluster {number + 1}" for number in range(len(order)))
    habit = "has {:,.0f} items, whose counts have" if implicit else "gives {:,.0f} ratings, with"
    typical = rule.centroids * spread + centre
    notes = tuple(
        f"A user in {name} typically {habit.format(np.exp(count))} mean {mean:.3g} "
        f"and deviation {deviation:.2g}."
        for name, (count, mean, deviation) in zip(names, typical, strict=True)
    )
    return Labels(rule, names, codes, notes)


def _habits(seen: Ratings, raters: Ints) -> Floats:
    """Each rater's log count, mean and standard deviation."""
    counts, starts = seen.user_counts[raters], seen.by_user.starts[raters]
    means = np.add.reduceat(seen.values, starts) / counts
    variances = np.add.reduceat((seen.values - np.repeat(means, counts)) ** 2, starts) / counts
    return np.column_stack((np.log(counts), means, np.sqrt(variances)))


def _require_activity(seen: Ratings, spec: str, implicit: bool) -> None:
    if not len(seen):
        table = "history" if implicit else "ratings"
        raise InputError(f"Grouping by {spec} needs the users' {table}: give ", Option(table), ".")


@storable("ColumnRule")
class ColumnRule:
    """A column's value or, given cut points, the range that it falls in."""

    column: str
    cuts: tuple[float, ...] = ()

    def label(self, user: str, attributes: Mapping[str, str], values: Floats) -> str | None:
        wanted = fold(self.column)
        given = (value for name, value in attributes.items() if fold(name) == wanted)
        text = (cell_text(next(given, None)) or "").strip()
        if not self.cuts:
            return re.sub(WHOLE_FLOAT, r"\1", text) or None
        number = _number_in(text)
        return None if np.isnan(number) else self.ranges()[self.locate(number)]

    def locate(self, numbers: Floats | float) -> Any:
        return np.searchsorted(self.cuts, numbers, side="right")

    def ranges(self) -> tuple[str, ...]:
        cuts = [f"{cut:.12g}" for cut in self.cuts]
        middle = (f"{low} to under {high}" for low, high in pairwise(cuts))
        return (f"under {cuts[0]}", *middle, f"{cuts[-1]} and over")


def parse_spec(spec: str, data: Dataset, seen: Ratings, seed: int) -> tuple[bool, list[Labels]]:
    """Whether the groups are of items, and the labels of each part of the intersection."""
    prefix, colon, rest = spec.partition(":")
    of_items = bool(colon) and fold(prefix) == "item"
    attributes = data.item_attributes if of_items else data.user_attributes
    ids = data.item_ids if of_items else data.user_ids
    spec = rest if of_items else spec
    columns = {fold(name): name for name in attributes.columns}
    implicit = data.history is not None

    def label(part: str) -> Labels:
        name, colon, setting = part.rpartition(":")
        if fold(part) in columns:
            return _by_value(attributes[columns[fold(part)]])
        if colon and fold(name) == "clusters" and not of_items:
            return by_clusters(setting, seen, seed, implicit)
        if colon and fold(name) in columns:
            return _by_range(attributes[columns[fold(name)]], setting, ids)
        if not of_items and (shares := shares_in(part)):
            rest, top = shares
            return by_parity(ids) if rest == top == 50 else by_activity(rest, top, seen, implicit)
        raise _unknown_column((name or part).strip(), attributes.columns, of_items)

    parts = [spec] if fold(spec) in columns else spec.split("+")
    return of_items, [label(part) for part in parts]


def spec_for(column: pl.Series) -> str | None:
    """The SPEC that suits a column: itself if it has few values, else its quartiles if numeric."""
    values = column.drop_nulls()
    if values.n_unique() <= MAX_PLAIN_VALUES:
        return column.name
    numbers = values.cast(pl.Float64, strict=False)
    return None if numbers.has_nulls() else _at_quartiles(column.name, numbers.to_numpy())


def distinct_values(column: pl.Series) -> tuple[pl.Series, Ints]:
    """A column's values in order, each in its commonest spelling; and each row's, or -1."""
    cells, rows = _distinct_cells(column)
    text = as_text(cells)
    if pl.select(folded(pl.lit(text)).n_unique()).item() < len(text):
        text, rows = one_spelling(text.gather(rows)), np.arange(len(rows))
    names = sort_ids(text.drop_nulls())
    return names, positions(text, names).take(rows)


@lru_cache(4096)
def _number_in(text: str) -> float:
    return to_numbers(pl.Series([text]))[0]


def _distinct_cells(column: pl.Series) -> tuple[pl.Series, Ints]:
    """Each cell once, with a null at the end; and each row's position among those."""
    cells = column.cast(pl.String).unique().drop_nulls()
    rows = column.cast(pl.String).cast(pl.Enum(cells)).to_physical().cast(pl.Int32)
    return cells.extend_constant(None, 1), rows.fill_null(len(cells)).to_numpy()


def _at_quartiles(column: str, numbers: Floats) -> str:
    cuts = np.unique(np.nanquantile(numbers, (0.25, 0.5, 0.75), method="higher"))
    return f"{column}:{','.join(f'{cut:.12g}' for cut in cuts)}"


def _by_value(column: pl.Series) -> Labels:
    names, codes = distinct_values(column)
    suggestion = None
    if len(names) and not np.isnan(numbers := to_numbers(names)).any():
        suggestion = _at_quartiles(column.name, numbers[codes[codes >= 0]])
        order = np.argsort(numbers, kind="stable")
        names, codes = names.gather(order), np.append(np.argsort(order), -1)[codes]
    return Labels(ColumnRule(column.name), tuple(names), codes, (), suggestion)


def _by_range(column: pl.Series, setting: str, ids: pl.Series) -> Labels:
    cuts = to_numbers(pl.Series(setting.split(",")))
    if np.isnan(cuts).any() or np.any(np.diff(cuts) <= 0):
        raise InputError(
            f"The cut points '{setting}' must be rising numbers, as in {column.name}:18,35,50."
        )
    numbers = to_numbers(column)
    if len(unread := np.flatnonzero(np.isnan(numbers) & column.is_not_null().to_numpy())):
        values = column.gather(unread).unique(maintain_order=True).head(50).to_list()
        raise InputError(
            f"'{column.name}' cannot be cut at numbers: it is {values[0]!r} for "
            f"{ids[int(unread[0])]!r}, one of {len(unread):,} such. Correct or declare them with ",
            Option("missing", {column.name: values if values[1:] else values[0]}),
            ".",
        )
    if (doubt := doubtful_mark(column, np.fmax.reduce(numbers, initial=cuts[-1]))) is not None:
        raise InputError(
            f"'{column.name}' is {column[doubt]!r} for {ids[doubt]!r}, where the mark could stand "
            "for decimals or thousands. Save the numbers with no thousands separator."
        )
    rule = ColumnRule(column.name, tuple(cuts.tolist()))
    codes = np.where(np.isnan(numbers), -1, rule.locate(numbers))
    sizes = np.bincount(codes[codes >= 0], minlength=len(cuts) + 1)
    empty = (name for name, size in zip(rule.ranges(), sizes, strict=True) if not size)
    notes = tuple(f"No {column.name} is {name}, so that is not a group." for name in empty)
    return Labels(rule, rule.ranges(), codes, notes)


def _unknown_column(name: str, columns: list[str], of_items: bool) -> InputError:
    members = "items" if of_items else "users"
    known = (
        [f"The {members} have the columns: {', '.join(columns)}."]
        if columns
        else [
            f"The {members} have no attributes: give a table of them as ",
            Option(members),
            ". If they are beside the ratings, that same table will do.",
        ]
    )
    others = "" if of_items else " 50-50, 95-5 and clusters:4 need no column."
    return InputError(f"There is no column '{name}' to group by. ", *known, others)
