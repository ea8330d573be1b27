import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from equirec.fairness.ratings.assignment.search import level_targets


@st.composite
def intervals(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    low = random.random(draw(st.integers(2, 8)))
    return low, low + random.random(len(low)) * 0.5, random.integers(1, 500, len(low))


def test_intervals_that_share_a_point_take_the_lowest_one():
    assert level_targets(np.array([1.0, 2.0]), np.array([5.0, 3.0])).tolist() == [2, 2]


@given(intervals())
def test_the_variance_is_a_general_optimisers(problem):
    low, high, _ = problem
    targets = level_targets(low, high)
    peer = minimize(np.var, low, bounds=np.c_[low, high], method="SLSQP", tol=1e-15)
    assert np.all((low <= targets) & (targets <= high))
    assert targets.var() == pytest.approx(peer.fun, abs=1e-10)


@given(intervals(), st.floats(0.05, 0.95))
def test_within_a_tolerance_the_mean_is_a_general_optimisers(problem, share):
    low, high, sizes = problem
    fairest = level_targets(low, high)
    tolerance = fairest.var() + share * (low.var() - fairest.var())
    targets = level_targets(low, high, sizes, tolerance)
    peer = minimize(
        lambda losses: np.average(losses, weights=sizes),
        fairest,
        bounds=np.c_[low, high],
        constraints={"type": "ineq", "fun": lambda losses: 1 - losses.var() / tolerance},
        tol=1e-13,
    )
    assert targets.var() <= tolerance
    assert np.average(targets, weights=sizes) == pytest.approx(peer.fun, abs=1e-6)


def test_a_tolerance_out_of_reach_gives_the_least_variance():
    targets = level_targets(np.array([0.0, 5.0]), np.array([1.0, 6.0]), tolerance=0.1)
    assert targets.tolist() == [1, 5]
