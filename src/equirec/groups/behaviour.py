"""Groups that need no attribute: by id, by activity, and by clusters of rating habits."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.storable import storable

MAX_CLUSTERS = 100
_LARGEST_HIERARCHY = 5_000
_PARITIES = ("odd", "even")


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

    names: tuple[str, ...]
    least: int

    def label(self, user: str, attributes: Mapping[str, str], values: Floats) -> str | None:
        return self.names[len(values) >= self.least]


@storable("ClusterRule")
class ClusterRule:
    """Centroids of habits, which are standardised by `centre` and `spread`."""

    centre: Floats
    spread: Floats
    centroids: Floats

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
    notes = tuple(
        f"A user in {name} typically {habit.format(np.exp(count))} mean {mean:.3g} "
        f"and deviation {deviation:.2g}."
        for name, (count, mean, deviation) in zip(
            names, centroids[order] * spread + centre, strict=True
        )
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
