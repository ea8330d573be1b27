"""Whether there was a gap, and whether it shrank on held-out ratings by more than chance."""

from typing import Literal

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.evaluation.evidence import GAP_LEVEL, Heterogeneity, mean_variances
from equirec.measures.losses import group_losses, spread

Verdict = Literal["reduced", "not_reduced", "no_detectable_gap"]

_CRITICAL_Z = -1.96


def give_verdict(
    gap: Heterogeneity, base: Floats, fair: Floats, weights: Floats, codes: Ints
) -> Verdict:
    """`gap` is the base's on the ratings that chose the adjustment; the user losses are held out.

    The direction to test, c, is fixed by `gap` beforehand: groups that were worse served must
    have gained more. The statistic is Σ c·Δ / √(Σ c²·v), with Δ each group's change of loss.
    """
    if gap.p_value > GAP_LEVEL:
        return "no_detectable_gap"
    n_groups = len(gap.means)
    before, after = (group_losses(losses, weights, codes, n_groups) for losses in (base, fair))
    judged = ~np.isnan(gap.means + before)
    if judged.sum() < 2 or not spread(after) < spread(before):
        return "not_reduced"
    direction = gap.means[judged] - gap.means[judged].mean()
    variances = mean_variances(fair - base, weights, codes, n_groups)[judged]
    change = np.sum(direction * (after - before)[judged])
    error = np.sqrt(np.sum(direction**2 * variances))
    return "reduced" if change < _CRITICAL_Z * error else "not_reduced"
