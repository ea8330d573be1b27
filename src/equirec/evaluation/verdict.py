"""Verdicts that join several findings: of an adjustment, and of a report's groupings."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from equirec.arrays import Floats
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.evidence import mean_variances
from equirec.evaluation.figures import Tested, Verdict
from equirec.evaluation.intervals import NORMAL_END

AnyVerdict = TypeVar("AnyVerdict", bound=str)

BY_CONCERN = ("gap", "not_reduced", "reduced", "too_little_data", "no_detectable_gap")


def give_verdict(
    held_out: Comparison,
    tested: tuple[Tested, Tested],
    values: tuple[Floats, Floats],
    expected: Floats,
) -> Verdict:
    """Whether there was a gap on held-out data, and whether it shrank by more than chance.

    A gap that only `fair` shows is `not_reduced`, since that is the one that users get.

    `tested` and the members' `values` are held out, under `base` and under `fair`. `expected` holds
    the groups' means under `base` on the data that chose the adjustment, and fixes the direction
    to test: groups that were worse served there must have gained more. The statistic is
    Σ c·Δ / √(Σ c²·v), with c the centred expected means and Δ each group's change.
    """
    if (found := tested[0]["verdict"]) != "gap":
        return "not_reduced" if tested[1]["verdict"] == "gap" else found
    base, fair = (held_out.like_for_like(each)[0] for each in values)
    changes = held_out.means(fair - base)
    known = ~np.isnan(expected + changes)
    before, after = (_size(each) for each in tested)
    is_narrower = held_out.groups.individual or after < before
    if known.sum() < 2 or not (is_narrower and held_out.r_grp(fair) < held_out.r_grp(base)):
        return "not_reduced"
    direction = expected[known] - expected[known].mean()
    variances = mean_variances(fair - base, held_out.weights, held_out.groups.codes, len(known))
    error = np.sqrt(np.sum(direction**2 * variances[known]))
    return "reduced" if np.sum(direction * changes[known]) < -NORMAL_END * error else "not_reduced"


def overall_verdict(verdicts: Iterable[AnyVerdict]) -> AnyVerdict:
    """Of several groupings' verdicts, the one that most needs attention."""
    return min(verdicts, key=BY_CONCERN.index)


def _size(tested: Tested) -> float:
    percent = tested["gap"] and tested["gap"]["percent"]
    return np.inf if percent is None else percent
