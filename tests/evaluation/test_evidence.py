import numpy as np
import pytest
from scipy import stats

from equirec.evaluation.evidence import chi_square_tail, heterogeneity, normal_tail, rank_p_value
from equirec.evaluation.gap import GAP_LEVEL


def test_matches_the_formulas_in_plain_numpy():
    random = np.random.default_rng(0)
    groups = [random.gamma(2, scale, size) for scale, size in ((0.5, 200), (0.7, 50), (0.3, 4))]
    losses = np.concatenate(groups)
    codes = np.repeat(range(3), [len(group) for group in groups])
    means = np.array([group.mean() for group in groups])
    a = np.array([len(g) / max(g.var(ddof=1), losses.var(ddof=1)) for g in groups])
    h = np.sum(a * (means - np.sum(a * means) / a.sum()) ** 2)

    found = heterogeneity(losses, np.ones(len(losses)), codes, 3)

    assert found.variances == pytest.approx(1 / a)
    assert found.p_value == pytest.approx(stats.chi2.sf(h, 2))
    assert found.between == pytest.approx((h - 2) / (a.sum() - np.sum(a**2) / a.sum()))


@pytest.mark.parametrize("weighted", [False, True])
def test_random_groups_rarely_show_a_gap(weighted):
    random = np.random.default_rng(1)
    losses = random.lognormal(0, 0.7, 900)
    weights = random.geometric(0.05, 900) * 1.0 if weighted else np.ones(900)
    tests = [heterogeneity(losses, weights, random.integers(3, size=900), 3) for _ in range(400)]
    assert np.mean([test.p_value <= GAP_LEVEL for test in tests]) < 0.05


def test_the_rank_test_matches_scipy_with_ties():
    random = np.random.default_rng(0)
    owners = 2 * random.integers(20, size=200)
    values = random.poisson(2 + owners / 40) * 1.0
    expected = stats.kruskal(*(values[owners == owner] for owner in set(owners))).pvalue
    assert rank_p_value(values, owners) == pytest.approx(expected)
    assert rank_p_value(np.ones(200), owners) == 1


def test_one_group_with_ratings_is_no_evidence():
    found = heterogeneity(np.array([1, 2, np.nan]), np.array([1.0, 1, 0]), np.array([0, 0, 1]), 2)
    assert (found.p_value, found.between) == (1, 0)


@pytest.mark.parametrize("freedom", [1, 2, 3, 20, 6039, 100_000])
def test_the_tails_match_scipy(freedom):
    for statistic in (0, *stats.chi2.isf([0.999, 0.5, 0.025, 1e-40], freedom), np.inf):
        expected = stats.chi2.sf(statistic, freedom)
        assert chi_square_tail(freedom, statistic) == pytest.approx(expected, rel=1e-8, abs=0)
    distances = np.array([[-np.inf, -1, 0], [2, 30, np.inf]])
    np.testing.assert_allclose(normal_tail(distances), stats.norm.sf(distances), 1e-12)
