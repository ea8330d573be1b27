"""The raw result of a run, from which its report is built."""

from dataclasses import dataclass, field
from typing import Any, Literal

from equirec.arrays import Floats, Ints, Mask
from equirec.data.dataset import Dataset
from equirec.data.ratings import Ratings
from equirec.evaluation.verdict import Verdict
from equirec.groups.forming import Groups
from equirec.options import RunOptions


@dataclass(frozen=True, eq=False)
class Scored:
    """Ratings beside the predictions for them: `base`, `fair` and, for `calibrated`, `best`."""

    ratings: Ratings
    predictions: dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Alternative:
    """Each user's held-out loss under a choice that was not made.

    On a `path`, `setting` runs from 0 (`fair`) to 1 (`best`). For a `budget` it is the percent of
    harm allowed.
    """

    kind: Literal["path", "budget"]
    setting: float
    user_losses: Floats


@dataclass(frozen=True, eq=False)
class ListTrial:
    """Lists made without the held-out ratings, under `base` and under `fair`.

    Row r of a list array holds item positions for `users[r]`, padded with -1. For AUC, each
    relevant held-out item and a sample of each user's unrated items has a score.
    """

    users: Ints
    lists: dict[str, Ints]
    relevant: Ratings
    pair_users: Ints
    pair_is_relevant: Mask
    pair_scores: dict[str, Floats]


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    """`in_sample` holds the ratings that chose the adjustment; `held_out` had no part in it."""

    command: Literal["run", "adjust"]
    options: RunOptions
    data: Dataset
    groups: Groups
    in_sample: Scored
    held_out: Scored
    verdict: Verdict
    gap_p_value: float
    method: dict[str, Any] = field(default_factory=dict)
    """Plain JSON values that say what the method chose."""
    alternatives: tuple[Alternative, ...] = ()
    lists: ListTrial | None = None
    notes: tuple[str, ...] = ()
