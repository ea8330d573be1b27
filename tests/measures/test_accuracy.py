import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from equirec.measures.accuracy import ACCURACY, accuracy


def reference(ratings, predictions):
    return {
        "rmse": metrics.root_mean_squared_error(ratings, predictions),
        "mae": metrics.mean_absolute_error(ratings, predictions),
        "pearson": stats.pearsonr(ratings, predictions).statistic,
        "spearman": stats.spearmanr(ratings, predictions).statistic,
        "kendall": stats.kendalltau(ratings, predictions).statistic,
    }


@given(st.lists(st.tuples(st.integers(-3, 5), st.integers(-8, 8)), min_size=2, max_size=40))
def test_ties_on_both_sides_match_scipy(pairs):
    ratings, predictions = np.array(pairs, float).T
    assume(np.ptp(ratings) and np.ptp(predictions))
    expected = reference(ratings, predictions / 2)
    assert accuracy(ratings, predictions / 2) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("decimals", [0, 12], ids=["stars", "continuous"])
def test_many_rows_match_scipy(decimals):
    random = np.random.default_rng(0)
    ratings = random.uniform(1, 5, 100_000).round(decimals)
    predictions = np.clip(ratings + random.normal(size=len(ratings)), 1, 5)
    assert accuracy(ratings, predictions) == pytest.approx(reference(ratings, predictions), 1e-10)


def test_a_constant_side_has_errors_but_no_correlation():
    varied, constant = np.array([1.0, 2.0, 4.0]), np.full(3, 0.1)
    for measured in (accuracy(varied, constant), accuracy(constant, varied)):
        assert measured["mae"] == pytest.approx(6.7 / 3)
        assert all(math.isnan(measured[name]) for name in ("pearson", "spearman", "kendall"))


def test_no_rows_give_no_figures():
    measured = accuracy(np.empty(0), np.empty(0))
    assert list(measured) == list(ACCURACY)
    assert np.isnan(list(measured.values())).all()
