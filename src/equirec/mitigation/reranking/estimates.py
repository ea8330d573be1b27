"""What noisy feedback says of each group, for choosing its strength or its anchor."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.evidence import heterogeneity, mean_variances
from equirec.groups.combinations import Groupings
from equirec.measures.losses import group_losses

SLACK = 0.25
"""By how many standard errors a group may seem to miss its mark before that is corrected."""


def settings_for(wanted: Floats, levels: Floats, drops: Floats, groupings: Groupings) -> Floats:
    """Where each combination's curve, shrunk towards everyone's, reaches the drop wanted.

    `drops` has a row of users for each of `levels`. A last 0 is for the users in no group.
    """
    codes, count, weights = groupings.codes, groupings.count, 1.0 * ~np.isnan(drops[0])
    trust = _trust(drops[len(levels) // 2], weights, codes, count)[:, None]
    own = np.nan_to_num([group_losses(row, weights, codes, count) for row in drops]).T
    curves = np.maximum.accumulate(trust * own + (1 - trust) * np.nanmean(drops, axis=1), axis=1)
    found = [np.interp(drop, curve, levels) for drop, curve in zip(wanted, curves, strict=True)]
    return np.append(np.where(wanted > 0, found, 0), 0)


def standard_errors(comparison: Comparison, values: Floats) -> Floats:
    """The standard error of each group's mean."""
    groups = comparison.groups
    return np.sqrt(mean_variances(values, comparison.weights, groups.codes, len(groups.names)))


def _trust(values: Floats, weights: Floats, codes: Ints, count: int) -> Floats:
    """How far each group's own mean is believed, against everyone's."""
    evidence = heterogeneity(values, weights, codes, count)
    return np.nan_to_num(evidence.between / (evidence.between + evidence.variances + 1e-300))


def shrunk_means(comparison: Comparison, values: Floats) -> Floats:
    """Each group's mean, pulled towards everyone's so that one small group cannot set the level."""
    codes, counted = comparison.groups.codes, comparison.weights > 0
    trust = _trust(values, comparison.weights, codes, len(comparison.groups.names))
    overall = values[counted].mean() if counted.any() else 0.0
    return trust * np.nan_to_num(comparison.means(values)) + (1 - trust) * overall
