"""Whether groups' losses differ by more than the choice of their users explains."""

import math
from dataclasses import dataclass

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.measures.losses import group_losses

_EVIDENCE_LEVEL = 0.05


@dataclass(frozen=True)
class Heterogeneity:
    """Cochran's test over groups, with the DerSimonian-Laird variance between them."""

    means: Floats
    variances: Floats
    p_value: float
    between: float

    @property
    def is_evident(self) -> bool:
        """Whether the groups differ clearly enough to be treated differently."""
        return bool(self.p_value <= _EVIDENCE_LEVEL)


def mean_variances(values: Floats, weights: Floats, codes: Ints, n_groups: int) -> Floats:
    """v_g = max(s²_g, s²_all) / n_g: the variance of each group's weighted mean of `values`.

    The floor keeps a few users who happen to agree from looking certain. With unequal weights,
    s² is the sandwich estimate and n_g the effective size; with equal ones both are the usual.
    """
    counted = (codes >= 0) & (weights > 0)
    values, weights, codes = values[counted], weights[counted], codes[counted]
    if not len(values):
        return np.full(n_groups, np.nan)
    overall, _ = _scatter(values, weights, np.zeros_like(codes), 1)
    own, sizes = _scatter(values, weights, codes, n_groups)
    return np.maximum(own, overall) / sizes


def heterogeneity(losses: Floats, weights: Floats, codes: Ints, n_groups: int) -> Heterogeneity:
    """H = Σ (L_g − weighted mean)² / v_g against χ²(G − 1), over the groups that have ratings."""
    means = group_losses(losses, weights, codes, n_groups)
    variances = mean_variances(losses, weights, codes, n_groups)
    known = variances > 0
    freedom = int(known.sum()) - 1
    if freedom < 1:
        return Heterogeneity(means, variances, 1.0, 0.0)
    precision = 1 / variances[known]
    statistic = np.sum(
        precision * (means[known] - np.average(means[known], weights=precision)) ** 2
    )
    between = (statistic - freedom) / (precision.sum() - np.sum(precision**2) / precision.sum())
    return Heterogeneity(means, variances, chi_square_tail(freedom, statistic), max(0.0, between))


def rank_p_value(values: Floats, owners: Ints) -> float:
    """Kruskal and Wallis's test that all owners' values come from one distribution.

    It serves where every user is a group, and so has no spread of users to be judged by.
    """
    _, levels, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - (ties + len(values)) / 2)[levels]
    sizes = np.bincount(owners)
    if len(ties) < 2 or np.count_nonzero(sizes) < 2:
        return 1.0
    between = np.sum(np.bincount(owners, ranks)[sizes > 0] ** 2 / sizes[sizes > 0])
    return chi_square_tail(int(np.count_nonzero(sizes)) - 1, between / ranks.var(ddof=1))


def normal_tail(distances: Floats) -> Floats:
    """The chance that a standard normal value exceeds each of these."""
    return np.vectorize(math.erfc, [float])(distances / math.sqrt(2)) / 2


def chi_square_tail(freedom: int, statistic: float) -> float:
    """The chance of a larger χ², by its finite series. Importing SciPy's would slow every run."""
    if not 0 < (half := statistic / 2) < math.inf:
        return float(half <= 0)
    powers = np.arange(freedom % 2 / 2, freedom / 2)
    log_factorials = np.vectorize(math.lgamma, [float])(powers + 1)
    series = np.exp(powers * math.log(half) - half - log_factorials).sum()
    return min(1.0, float(series) + freedom % 2 * math.erfc(math.sqrt(half)))


def _scatter(values: Floats, weights: Floats, codes: Ints, n_groups: int) -> tuple[Floats, Floats]:
    """Each group's sample variance, and its effective size (NaN for an empty group)."""
    deviations = values - group_losses(values, weights, codes, n_groups)[codes]
    squares = np.bincount(codes, weights**2, n_groups)
    squares = np.where(squares > 0, squares, np.nan)
    sizes = np.bincount(codes, weights, n_groups) ** 2 / squares
    biased = np.bincount(codes, (weights * deviations) ** 2, n_groups) / squares
    return biased * sizes / np.maximum(sizes - 1, 1), sizes
