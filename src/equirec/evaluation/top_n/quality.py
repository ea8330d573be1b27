"""Groups' means of list measures, which lie from 0 to 1, with their intervals."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from equirec.arrays import Floats
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.figures import with_interval
from equirec.evaluation.intervals import NORMAL_END

_FEW_HITS = 30
_BOTH_WAYS = np.array([-1, 1])


def quality_columns(
    comparison: Comparison, values: dict[str, Floats], measure: str
) -> dict[str, Iterable[Any]]:
    """Each measure's raw mean, and the like-for-like value of `measure`, with their intervals."""
    adjusted, slack = comparison.like_for_like(values[measure])
    bounds = comparison.intervals(values | {"like_for_like": adjusted})
    has_few_hits = comparison.totals((values[measure] > 0) & (comparison.weights > 0)) < _FEW_HITS
    columns: dict[str, Iterable[Any]] = {}
    least_arms = {}
    for name, row in values.items():
        means = comparison.means(row)
        arms = abs(bounds[name] - means[:, None])
        is_sparse = has_few_hits | (arms.sum(axis=1) < 1e-12)
        least_arms[name] = np.zeros_like(arms)
        if is_sparse.any():
            least_arms[name][is_sparse] = _wilson_arms(row, means, comparison)[is_sparse]
        columns |= _bounded(name, means, np.maximum(arms, least_arms[name]))

    means = comparison.means(adjusted)
    arms = np.maximum(abs(bounds["like_for_like"] - means[:, None]), least_arms[measure])
    arms = np.hypot(arms, NORMAL_END * np.linalg.norm(slack, axis=1)[:, None])
    return columns | _bounded(
        "like_for_like", means + (0 if comparison.comparable else np.nan), arms
    )


def _wilson_arms(values: Floats, means: Floats, comparison: Comparison) -> Floats:
    """Resampling cannot show hits that a small group happened not to have.

    So its mean is also taken as a rate of hits of everyone's typical size, Σv² / Σv, and that rate
    gets Wilson's interval.
    """
    measured = values[comparison.weights > 0]
    size = np.nansum(measured**2) / np.nansum(measured) if np.nansum(measured) > 0 else 1.0
    rates = (means / size).clip(0, 1)[:, None]
    weight = NORMAL_END**2 / np.maximum(comparison.sizes, 1)[:, None]
    half_width = np.sqrt(weight * rates * (1 - rates) + weight**2 / 4)
    return size * abs((rates + weight / 2 + _BOTH_WAYS * half_width) / (1 + weight) - rates)


def _bounded(name: str, means: Floats, arms: Floats) -> dict[str, Iterable[Any]]:
    means = means.clip(0, 1)
    return with_interval(name, means, (means[:, None] + _BOTH_WAYS * arms).clip(0, 1))
