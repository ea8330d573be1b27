"""Candidates with their signals, the chances that weights give them, and the fit of the weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_blocks, serial_blas
from equirec.compute.signals import LOG_USERS, SIGNALS
from equirec.compute.softmax import derivatives, logits, normalise
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.rankers.ordering import filtered, rows_of, stacked

USUAL_WEIGHTS = np.zeros((3, len(SIGNALS)), np.float32)
"""Where a fit starts, and what it keeps to when there is little to learn from."""
USUAL_WEIGHTS[0] = 0.5, 0, 0.5, 0.5, 1.5, 1.5, 1.5, 3, 1, 0, 0.5, 0, 0, 0, 0.5, 0.5

RIDGE = 2.0
_MOST_STEPS = 30
_ROWS_IN_A_BLOCK = 128


@dataclass(frozen=True, eq=False)
class Candidates:
    """Row r of `lists` holds the candidates of `users[r]`, in no order and without scores.

    `signals` has a row for each entry and a column for each of SIGNALS. `activity` is each user's
    log count of items, centred.
    """

    users: Ints
    lists: RankedLists
    signals: Floats
    activity: Floats

    @classmethod
    def stacked(cls, blocks: Sequence["Candidates"]) -> "Candidates":
        if len(blocks) == 1:
            return blocks[0]
        users, signals, activity = (
            np.concatenate([getattr(block, name) for block in blocks])
            for name in ("users", "signals", "activity")
        )
        return cls(users, stacked([block.lists for block in blocks]), signals, activity)

    def take(self, rows: Mask) -> "Candidates":
        """Those of the chosen users."""
        entries = rows.repeat(self.lists.lengths)
        starts = np.append(0, self.lists.lengths[rows].cumsum())
        lists = RankedLists(starts, self.lists.items[entries])
        return Candidates(self.users[rows], lists, self.signals[entries], self.activity[rows])

    def keep(self, entries: Mask) -> "Candidates":
        """The chosen entries. Every user keeps a row."""
        return replace(self, lists=filtered(self.lists, entries), signals=self.signals[entries])

    def hits(self, later: Ratings) -> Mask:
        """Which entries are among these pairs."""
        return later.holds(self.users[rows_of(self.lists)], self.lists.items)

    def chances(self, weights: Floats, ends: Ints | None = None) -> RankedLists:
        """The lists, scored by p: the chance that a candidate is its user's next item.

        A row's chances add up to 1; or those before its place in `ends` do.
        """
        starts = self.lists.starts
        values = logits(starts, self.signals, LOG_USERS, self.activity, weights)
        normalise(starts, starts[1:] if ends is None else ends, values)
        return RankedLists(starts, self.lists.items, values)


def fit_weights(candidates: Candidates, later: Ratings, rows: Mask | None = None) -> Floats:
    """The weights under which `later` is likeliest, by Newton's method. Each user counts once.

    `later` holds pairs that the parts never saw. Only the users in `rows` are looked at.
    """
    hits, owners = candidates.hits(later), rows_of(candidates.lists)
    counts = np.bincount(owners[hits], minlength=len(candidates.users))
    useful = counts > 0 if rows is None else (counts > 0) & rows
    targets = (hits / np.maximum(counts, 1)[owners])[useful[owners]]
    chosen = candidates.take(useful)
    weights = USUAL_WEIGHTS.copy()
    loss, gradient, hessian = _assess(chosen, targets, weights)
    for _ in range(_MOST_STEPS):
        with serial_blas():
            step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 0.1:
            break
        # A full step can overshoot while the weights are far from their best.
        for size in 0.5 ** np.arange(12):
            trial = (weights + size * step.reshape(weights.shape)).astype(np.float32)
            if (assessed := _assess(chosen, targets, trial))[0] < loss:
                break
        else:
            break
        weights, (loss, gradient, hessian) = trial, assessed
    return weights


def _assess(candidates: Candidates, targets: Floats, weights: Floats) -> tuple[Any, Floats, Floats]:
    """The penalised loss, minus its gradient, and its Hessian."""

    def block(start: int, stop: int) -> tuple[float, Floats, Floats]:
        starts = candidates.lists.starts[start : stop + 1]
        design = starts, candidates.signals, LOG_USERS, candidates.activity[start:stop]
        chances, wanted = logits(*design, weights), targets[starts[0] : starts[-1]]
        normalise(starts, starts[1:], chances)
        hits = np.flatnonzero(wanted)
        loss = -np.sum(wanted[hits] * np.log(chances[hits] + 1e-300))
        return loss, *derivatives(*design, wanted, chances)

    away = (weights - USUAL_WEIGHTS).ravel().astype(np.float64)
    loss, gradient, upper = RIDGE * np.sum(away**2) / 2, -RIDGE * away, RIDGE * np.eye(len(away))
    for part in map_blocks(block, len(candidates.users), _ROWS_IN_A_BLOCK):
        loss, gradient, upper = loss + part[0], gradient + part[1], upper + part[2]
    return loss, gradient, np.triu(upper) + np.triu(upper, 1).T
