"""What goes with a gap that remains: users' numbers of ratings, their variety, and harm budgets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats
from equirec.data.ratings import Ratings
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.controls import Controls
from equirec.evaluation.figures import Gap
from equirec.measures.sense import LOSS
from equirec.mitigation.method import Alternative
from equirec.report.documents import Budget, Remainder

_PRIOR_RATINGS = 2


class Habits(NamedTuple):
    """Each user's number of ratings, and the variance of those."""

    counts: Floats
    variances: Floats

    @classmethod
    def of(cls, ratings: Ratings) -> "Habits":
        """The variance of a user with few ratings is pulled towards the usual one."""
        counts, sums, squares = (
            np.bincount(ratings.users, ratings.values**power, ratings.n_users) for power in range(3)
        )
        scatter = np.maximum(squares - sums**2 / np.maximum(counts, 1), 0)
        freedom = np.maximum(counts - 1, 0)
        usual = scatter.sum() / max(freedom.sum(), 1)
        variances = (scatter + _PRIOR_RATINGS * usual) / (freedom + _PRIOR_RATINGS)
        return cls(counts.astype(np.float64), variances)


def remainder(
    comparison: Comparison,
    losses: Floats,
    gap: Gap,
    habits: Habits,
    budgets: Sequence[Alternative],
) -> Remainder:
    """For the `gap` in the held-out `losses` under fair. `budgets` ascend."""
    pair = [comparison.groups.names.index(name) for name in (gap["worst"], gap["best"])]
    # A model's error falls roughly with the root of the number of ratings that it learns from.
    activity = 1 / np.sqrt(habits.counts + _PRIOR_RATINGS)

    def among_alike(*controls: Floats) -> float:
        table = np.column_stack([(each - each.mean()) / (each.std() or 1) for each in controls])
        alike = replace(comparison, controls=Controls(np.arange(len(table)), table))
        adjusted, _ = alike.like_for_like(losses)
        worst, best = comparison.means(adjusted)[pair]
        return float(LOSS.percent(best, worst))

    return Remainder(
        ratings_per_user=comparison.means(habits.counts)[pair].tolist(),
        rating_deviation=np.sqrt(comparison.means(habits.variances)[pair]).tolist(),
        gap_among_alike={
            "activity": among_alike(activity),
            "variety": among_alike(habits.variances),
            "both": among_alike(activity, habits.variances),
        },
        budget=_closing_budget(comparison, gap, budgets),
    )


def _closing_budget(
    comparison: Comparison, gap: Gap, budgets: Sequence[Alternative]
) -> Budget | None:
    """The least budget that halves the gap and leaves none to detect; else the largest."""
    found = None
    for budget in budgets:
        tested = comparison.test(budget.user_losses)
        left = tested["gap"] and tested["gap"]["percent"]
        is_halved = left is not None and left <= (gap["percent"] or np.inf) / 2
        closes = is_halved and tested["verdict"] == "no_detectable_gap"
        found = Budget(percent=budget.setting, gap=left, closes=closes)
        if closes:
            break
    return found
