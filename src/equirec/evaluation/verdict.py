"""Whether a gap shrank on held-out data by more than chance."""

import numpy as np

from equirec.arrays import Floats
from equirec.evaluation.comparison import Comparison, gap_verdict
from equirec.evaluation.evidence import mean_variances
from equirec.evaluation.figures import Verdict

_CRITICAL_Z = -1.96


def give_verdict(
    p_value: float, expected: Floats, held_out: Comparison, base: Floats, fair: Floats
) -> Verdict:
    """`p_value` and the groups' `expected` losses are the base's, on the data that chose the
    adjustment; `base` and `fair` are the members' held-out losses.

    Groups that were worse served must have gained more. The statistic is Σ c·Δ / √(Σ c²·v), with c
    the centred expected losses and Δ each group's change of loss.
    """
    if gap_verdict(p_value) != "gap":
        return "no_detectable_gap"
    changes = held_out.means(fair - base)
    known = ~np.isnan(expected + changes)
    if known.sum() < 2 or not held_out.r_grp(fair) < held_out.r_grp(base):
        return "not_reduced"
    direction = expected[known] - expected[known].mean()
    variances = mean_variances(fair - base, held_out.weights, held_out.groups.codes, len(known))
    error = np.sqrt(np.sum(direction**2 * variances[known]))
    return "reduced" if np.sum(direction * changes[known]) < _CRITICAL_Z * error else "not_reduced"
