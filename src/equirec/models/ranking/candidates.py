"""Candidates with their signals, the chances that weights give them, and the fit of the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_threads, serial_blas
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.ranking.signals import LOG_USERS
from equirec.compute.ranking.softmax import chances, likelihood
from equirec.compute.ranking.sparse import row_entries
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.pipeline.ordering import permitted

USERS_TO_LEARN_FROM = 6_000
RIDGE = 2.0
_MOST_STEPS = 30


@dataclass(frozen=True, eq=False)
class Candidates:
    """Row r of `lists` holds the candidates of `users[r]`, in no order and without scores.

    Those before `ends[r]` are the parts' own. `signals` has a row for each entry and a column for
    each signal. `activity` is each user's log count of items, centred.
    """

    users: Ints
    lists: RankedLists
    ends: Ints
    signals: Floats
    activity: Floats

    def hits(self, later: Ratings) -> Mask:
        """Which entries are among these pairs."""
        had = Barred.of(self.users, later.by_user)
        return ~permitted(self.lists, had, np.ones(later.n_items, np.bool_))

    def with_hits(self, later: Ratings) -> "Candidates":
        """Only the rows that hold one of these pairs. Weights learn nothing from the others."""
        starts = self.lists.starts
        rows = np.diff(np.flatnonzero(self.hits(later)).searchsorted(starts)).nonzero()[0]
        rows = rows.astype(np.int32)
        edges, entries = row_entries(starts, rows)
        lists, ends = RankedLists(edges, self.lists.items[entries]), self.ends[rows] - starts[rows]
        signals = self.signals.take(entries, axis=0)
        return Candidates(self.users[rows], lists, edges[:-1] + ends, signals, self.activity[rows])

    def chances(self, weights: Floats) -> RankedLists:
        """The lists, scored by p: the chance that a candidate is its user's next item.

        The chances of a user's own candidates add up to 1.
        """
        starts = self.lists.starts
        values = chances(starts, self.ends, self.signals, LOG_USERS, self.activity, weights)
        return RankedLists(starts, self.lists.items, values)


def fit_weights(
    blocks: Sequence[Candidates],
    later: Ratings,
    usual: Floats,
    chosen: Mask | None = None,
    start: Floats | None = None,
) -> Floats:
    """The weights under which `later` is likeliest, by Newton's method. Each user counts once.

    `later` holds pairs that the parts never saw. Only the `chosen` users are looked at. A penalty
    draws the weights towards the `usual` ones.
    """

    def examples_of(block: Candidates) -> _Examples:
        hits = block.hits(later)
        useful = np.diff(np.flatnonzero(hits).searchsorted(block.lists.starts)) > 0
        useful &= chosen is None or chosen[block.users]
        return _Examples(block, hits, np.flatnonzero(useful))

    examples, weights = map_threads(examples_of, blocks), (usual if start is None else start).copy()
    loss, gradient, hessian = _assess(examples, weights, usual)
    for _ in range(_MOST_STEPS):
        with serial_blas():
            step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 0.1:
            break
        # A full step can overshoot while the weights are far from their best.
        for size in 0.5 ** np.arange(12):
            trial = (weights + size * step.reshape(weights.shape)).astype(np.float32)
            if (assessed := _assess(examples, trial, usual))[0] < loss:
                break
        else:
            break
        weights, (loss, gradient, hessian) = trial, assessed
    return weights


class _Examples(NamedTuple):
    """`rows` are those to learn from. Each has a hit."""

    block: Candidates
    hits: Mask
    rows: Ints

    def likelihood(self, weights: Floats) -> tuple[float, Floats, Floats]:
        design = self.block.lists.starts, self.block.signals, LOG_USERS, self.block.activity
        return likelihood(*design, weights, self.hits, self.rows)


def _assess(
    examples: Sequence[_Examples], weights: Floats, usual: Floats
) -> tuple[Any, Floats, Floats]:
    """The penalised loss, minus its gradient, and its Hessian."""
    away = (weights - usual).ravel().astype(np.float64)
    loss, gradient, upper = RIDGE * np.sum(away**2) / 2, -RIDGE * away, RIDGE * np.eye(len(away))
    for part in map_threads(lambda each: each.likelihood(weights), examples):
        loss, gradient, upper = loss - part[0], gradient + part[1], upper + part[2]
    return loss, gradient, np.triu(upper) + np.triu(upper, 1).T
