import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equirec.data.dataset import Scale
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.verdict import give_verdict
from equirec.fairness.ratings.best import Predictions, fit_best
from equirec.fairness.ratings.calibrated import take_steps
from equirec.fairness.ratings.extrapolation import with_other_folds
from equirec.fairness.ratings.method import Fitted, Sample
from equirec.fairness.ratings.steps import Curves, choose_steps, evidence_of
from equirec.groups.forming import Groups
from equirec.measures.losses import mean_by, user_losses
from equirec.options import Tolerance
from tests.examples import random_ratings

seeds = st.integers(0, 10_000)


def curves(levels, sizes, gain=0.2, noise=0.01):
    """Each user's loss falls in a straight line by `gain`, and rises by t² towards the mean."""
    codes = np.repeat(np.arange(len(sizes)), sizes)
    base = np.take(levels, codes) + noise * np.random.default_rng(0).normal(size=len(codes))
    ones = np.ones(len(codes))
    made = Curves(base, (-gain * ones, 0 * ones), (0 * ones, ones), ones.astype(int))
    return made, codes, evidence_of(made, codes, len(sizes), "users")


@given(seeds)
def test_the_blend_is_the_ridge_solution(seed):
    ratings, base, other = np.random.default_rng(seed).uniform(1, 5, (3, 50))
    predictions = Predictions(base, base, {"other": other - base})
    x = np.column_stack((np.full(50, ratings.std()), base - base.mean(), other - base))
    weights = np.linalg.solve(x.T @ x + 20 * ratings.var() * np.eye(3), x.T @ (ratings - base))
    best = fit_best(ratings, predictions, Scale(1, 5)).best(predictions)
    np.testing.assert_allclose(best, np.clip(base + x @ weights, 1, 5))


@given(seeds)
def test_curves_give_the_loss_of_any_steps(seed):
    ratings, random = random_ratings(seed), np.random.default_rng(seed)
    base, means, best = random.uniform(1, 5, (3, len(ratings)))
    predictions, steps = Predictions(base, means, {}), random.uniform(-1, 1, ratings.n_users)
    errors = take_steps(steps[ratings.users], predictions, best) - ratings.values
    expected = user_losses(ratings.users, errors, ratings.n_users)
    np.testing.assert_allclose(Curves.of(ratings, predictions, best).at(steps), expected)


@pytest.mark.parametrize("memorised", [0.3, 1.0])
def test_one_fold_and_the_fitted_errors_give_the_losses_of_all_folds(memorised):
    """The judged model has learnt a share of each error, and more of the odd users' errors."""
    ratings, random = random_ratings(0, 400, 300, 0.5), np.random.default_rng(1)
    codes, is_predicted = np.arange(400) % 2, random.random(len(ratings)) < 0.2
    errors = random.normal(0, 0.5 + 0.1 * codes[ratings.users])
    kept = (1 - memorised) * (1 - 0.1 * codes[ratings.users])
    honest, flattered = (
        Predictions(ratings.values + each, np.full(len(ratings), 3.0), {})
        for each in (errors, kept * errors)
    )
    seen = Sample(ratings.take(is_predicted), honest.take(np.flatnonzero(is_predicted)))
    best = fit_best(seen.ratings.values, seen.predictions, Scale(-9, 9))
    whole, one = (Curves.of(*s, best.best(s.predictions)) for s in (Sample(ratings, honest), seen))

    fitted = Fitted(Sample(ratings, flattered), is_predicted)
    estimate = with_other_folds(one, seen, fitted, best)

    misses = estimate.base - whole.base
    assert np.abs(mean_by(codes, misses, 2)).max() < (0.002 if memorised < 1 else 0.015)
    assert misses.std() < (one.base - whole.base).std() * (0.2 if memorised < 1 else 1.01)
    assert estimate.counts.tolist() == ratings.user_counts.tolist()


def test_the_worst_group_gets_everything_and_the_others_what_keeps_them_level():
    assert choose_steps(*curves([1.0, 0.9, 0.85], [5000] * 3)).steps.tolist() == [1, 0.5, 0.25]


def test_no_group_is_harmed_without_a_budget():
    assert choose_steps(*curves([1.5, 1.0], [5000] * 2)).steps.tolist() == [1, 0]


def test_a_budget_is_spent_within_its_margin():
    worst, best = choose_steps(*curves([1.5, 1.0], [5000] * 2), max_harm=4).steps
    assert (worst, best) == (1, -0.24)  # The last step with 1 + t² ≤ 1.03².


def test_a_budget_that_is_not_needed_is_not_spent():
    assert choose_steps(*curves([1.0, 0.9], [5000] * 2), max_harm=9).steps.tolist() == [1, 0.5]


def test_nobody_is_harmed_for_a_negligible_gap():
    assert choose_steps(*curves([1.205, 1.0], [5000] * 2), max_harm=9).steps.tolist() == [1, 0]


def test_a_tolerance_buys_accuracy():
    chosen = choose_steps(*curves([1.0, 0.9], [5000] * 2), tolerance=Tolerance(0.025**2))
    assert (chosen.steps.tolist(), chosen.tolerance_met) == ([1, 0.75], True)
    assert (
        choose_steps(*curves([1.5, 1.0], [5000] * 2), tolerance=Tolerance(1e-9)).tolerance_met
        is False
    )


def test_nobody_is_treated_by_group_without_evidence():
    chosen = choose_steps(*curves([1.0, 1.0], [500] * 2, noise=0.3))
    assert (chosen.steps.tolist(), chosen.levelled) == ([1, 1], (False,))


def test_a_tiny_group_cannot_deny_everyone_their_gain():
    steps = choose_steps(*curves([1.0, 0.9, 1.25], [9000, 9000, 3], noise=0.5)).steps
    assert steps[0] > 0.9


def test_a_group_without_ratings_gets_the_best():
    assert choose_steps(*curves([1.5, 1.0, 0], [500, 500, 0])).steps.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("gap", "gain", "verdict"),
    [
        (0.3, 0.2, "reduced"),
        (0.3, -0.1, "not_reduced"),
        (0.3, 0.002, "not_reduced"),
        (0, 0.2, "not_reduced"),
        (0, 0, "no_detectable_gap"),
    ],
)
def test_verdicts(gap, gain, verdict):
    codes, weights = np.arange(2000) % 2, np.ones(2000)
    unseen, change = np.random.default_rng(1).normal(0, 0.1, (2, 1000)).repeat(2, axis=1)
    comparison, base = Comparison(Groups("g", ("a", "b"), codes), weights), 1 + gap * codes + unseen
    values = base, base - gain * codes + change
    tested = tuple(map(comparison.test, values))
    assert give_verdict(comparison, tested, values, np.array([1, 1 + gap])) == verdict


def test_a_tolerance_can_be_a_gap():
    # The worst group reaches 0.8, so a gap of 3% leaves the other 0.8 / 1.03² = 0.754.
    chosen = choose_steps(*curves([1.0, 0.9], [5000] * 2), tolerance=Tolerance.of("3%"))
    assert (chosen.steps.tolist(), chosen.tolerance_met) == ([1, 0.73], True)
    assert not choose_steps(
        *curves([1.5, 1], [5000] * 2), tolerance=Tolerance(3, True)
    ).tolerance_met
