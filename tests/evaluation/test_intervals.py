import numpy as np
import pytest
from scipy import stats

from equirec.evaluation.intervals import MAX_RESAMPLED, mean_intervals


def simulate_losses(random, users, spread=0.5):
    """Users with their own noise and their own number of ratings. The true mean loss is 1."""
    counts = random.geometric(0.1, users)
    variances = random.lognormal(-(spread**2) / 2, spread, users)
    return variances * random.chisquare(counts) / counts, counts.astype(float)


@pytest.mark.parametrize("size", [100, MAX_RESAMPLED + 1])
@pytest.mark.parametrize("weighted", [False, True], ids=["users", "ratings"])
def test_95_percent_intervals_cover_the_truth_that_often(size, weighted):
    trials = 1500
    random = np.random.default_rng(0)
    losses, counts = simulate_losses(random, trials * size)
    errors = random.normal(0, 0.3, len(losses)) + random.normal(0, counts**-0.5)
    weights = counts if weighted else np.ones(len(counts))
    codes = np.arange(len(losses)) % trials

    resampled = mean_intervals(np.array([losses, errors]), weights, codes, trials)

    for truth, bounds in zip((1, 0), resampled, strict=True):
        assert 0.93 <= np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])) <= 0.97


@pytest.mark.parametrize("size", [MAX_RESAMPLED, 50_000], ids=["resampled", "expanded"])
def test_normal_values_give_students_interval(size):
    values = np.random.default_rng(0).normal(3, 2, size)
    values.sort()
    resampled = mean_intervals(values[None], np.ones(size), np.zeros(size, int), 1, resamples=5000)
    error = stats.sem(values)
    expected = stats.t.interval(0.95, size - 1, values.mean(), error)
    assert resampled[0, 0] == pytest.approx(expected, abs=0.12 * error)


def test_the_seed_decides_and_threads_do_not(monkeypatch):
    random = np.random.default_rng(0)
    values, codes = random.random((2, 500)), random.integers(7, size=500)

    def bounds(threads, seed):
        monkeypatch.setenv("EQUIREC_THREADS", threads)
        return mean_intervals(values, np.ones(500), codes, 7, seed=seed)

    np.testing.assert_array_equal(bounds("1", 4), bounds("5", 4))
    assert not np.array_equal(bounds("1", 4), bounds("1", 5))


def test_small_groups_have_no_interval_and_odd_ones_a_finite_one():
    values = np.array([[1, 2, 3, 3, 3, 3, 3, 1, 1, 1, 1, 9, np.nan, 5]])
    codes = np.array([0, 0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, -1])
    small, constant, lopsided, empty = mean_intervals(values, 1.0 * ~np.isnan(values[0]), codes, 4)[
        0
    ]
    assert np.isnan([small, empty]).all()
    assert constant.tolist() == [3, 3]
    assert -100 < lopsided[0] < 2.6 < lopsided[1] < 100
