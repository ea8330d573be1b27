"""The kernels behind `baseline`, `als`, `bayes` and the ranker, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equirec
from equirec.arrays import Rows
from equirec.compute.algebra.products import (
    all_products,
    as_columns,
    pair_products,
    row_sums,
    widen,
)
from equirec.compute.algebra.regression import Prior, design_of, regress_rows, squared_errors
from equirec.data.dataset import Scale
from equirec.models.patterns import find_patterns
from equirec.models.ranking.als import learn_affinities
from equirec.models.ratings.factors import Problem
from equirec.models.ratings.predictor import learn_biases
from tests.examples import random_ratings

seeds = st.integers(0, 10_000)


def dense(ratings, values=1.0):
    matrix = np.zeros((ratings.n_users, ratings.n_items))
    matrix[ratings.users, ratings.items] = values
    return matrix


def other_side(random, count, width):
    """Its design, and the same as plain terms: design · x = value · gain − offset."""
    vectors, weights = random.normal(size=(count, width)), random.random(count)
    gain = np.sqrt(weights)
    design = np.column_stack((vectors[:, :-1], np.ones(count))) * gain[:, None]
    return design_of(vectors, weights), (design, gain, vectors[:, -1] * gain)


@given(seeds, st.integers(1, 70))
def test_products(seed, width):
    ratings, random = random_ratings(seed), np.random.default_rng(seed)
    left, right = random.normal(size=(30, width)), random.normal(size=(20, width))
    expected = left @ right.T
    table = all_products(widen(left), as_columns(widen(right)))
    pairs = pair_products(widen(left), widen(right), ratings.users, ratings.items)
    np.testing.assert_allclose(table[:, :20], expected, atol=1e-4)
    np.testing.assert_allclose(pairs, expected[ratings.users, ratings.items], atol=1e-4)
    plain = row_sums(ratings.by_user, right, np.ones(ratings.n_users))
    np.testing.assert_allclose(plain, dense(ratings) @ right, atol=1e-4)
    before, after = random.random(20), random.random((30, 1))
    scaled = row_sums(ratings.by_user, right, after, before[:, None])
    np.testing.assert_allclose(scaled, after * dense(ratings) * before @ right, atol=1e-4)


@given(seeds, st.integers(1, 50), st.sampled_from([0.01, 0.3, 0.95]))
def test_each_row_gets_its_posterior_mean_and_a_draw(seed, width, density):
    ratings, random = random_ratings(seed, 4, 150, density), np.random.default_rng(seed)
    rows = ratings.by_user._replace(values=ratings.values.astype(np.float32))
    others, (design, gain, offset) = other_side(random, 150, width)
    root, per_entry = random.normal(size=(width, width)), random.random(width)
    precision = root @ root.T + np.eye(width)
    (pull, noise), weights = random.normal(size=(2, 4, width)), random.uniform(0.5, 2, 4)

    solved = regress_rows(rows, others, Prior(precision, per_entry, pull), weights, noise)
    errors = squared_errors(rows, others, solved.draws)

    for user in range(4):
        own = ratings.users == user
        items = ratings.items[own]
        x, y = design[items], ratings.values[own] * gain[items] - offset[items]
        system = weights[user] * x.T @ x + precision + np.diag(per_entry * own.sum())
        mean = np.linalg.solve(system, weights[user] * x.T @ y + pull[user])
        draw = mean + np.linalg.solve(np.linalg.cholesky(system).T, noise[user])
        np.testing.assert_allclose(solved.means[user], mean, atol=1e-3)
        np.testing.assert_allclose(solved.draws[user], draw, atol=1e-3)
        assert errors[user] == pytest.approx(np.sum((y - x @ draw) ** 2), 1e-2, 1e-3)


@pytest.mark.parametrize("is_diagonal", [True, False])
@pytest.mark.parametrize("entries", [0, 1, 4, 10])
def test_a_long_tail_of_rows_gets_the_same_posteriors(entries, is_diagonal):
    """So many short rows go to the Kalman filter. They are all alike but for their noise."""
    random, width, copies = np.random.default_rng(entries), 20, 1_000
    others, (design, gain, offset) = other_side(random, 12, width)
    root, per_entry = random.normal(size=(width, width)), random.random(width) * is_diagonal
    precision = np.diag(root[0] ** 2 + 1) if is_diagonal else root @ root.T + np.eye(width)
    columns, values = np.arange(entries, dtype=np.int32), random.random(entries, np.float32)
    rows = Rows(np.arange(copies + 1) * entries, np.tile(columns, copies), np.tile(values, copies))
    pull = random.normal(size=width)
    prior = Prior(precision, per_entry if is_diagonal else None, np.tile(pull, (copies, 1)))

    means, draws = regress_rows(rows, others, prior, np.full(copies, 1.7), np.eye(copies, width))

    x, y = design[:entries], values * gain[:entries] - offset[:entries]
    system = 1.7 * x.T @ x + precision + np.diag(per_entry * entries)
    np.testing.assert_allclose(means[-1], np.linalg.solve(system, 1.7 * x.T @ y + pull), atol=1e-4)
    # Unit noise in each direction gives a square root of the covariance.
    deviations = (draws - means)[:width]
    np.testing.assert_allclose(deviations.T @ deviations, np.linalg.inv(system), atol=1e-4)


@given(seeds)
def test_baseline_is_the_ridge_solution(seed):
    ratings = random_ratings(seed)
    design = np.hstack((np.eye(30)[ratings.users], np.eye(20)[ratings.items]))
    centred = ratings.values - ratings.values.mean()
    expected = np.linalg.solve(design.T @ design + 5 * np.eye(50), design.T @ centred)
    biases = learn_biases(ratings, Scale(1, 5))
    np.testing.assert_allclose(np.nan_to_num([*biases.users, *biases.items]), expected, atol=1e-4)


def test_als_ends_on_each_items_ridge_solution():
    ratings = random_ratings(0, density=0.8)
    start = np.random.default_rng(0).normal(size=(20, 3))
    users, items = equirec.ALS(3, ridge=1).alternate(Problem.of(ratings), start)
    standard = (ratings.values - ratings.values.mean()) / ratings.values.std()
    for item, vector in enumerate(items):
        raters = users[ratings.users[ratings.items == item]]
        x = np.column_stack((raters[:, :3], np.ones(len(raters))))
        ridge = np.diag([1 + 0.03 * len(raters)] * 3 + [5])
        targets = standard[ratings.items == item] - raters[:, 3]
        np.testing.assert_allclose(
            vector, np.linalg.solve(x.T @ x + ridge, x.T @ targets), atol=1e-4
        )


def test_patterns_are_singular_vectors_of_the_damped_matrix():
    ratings = random_ratings(0)
    rated = dense(ratings)
    damped = rated * rated.sum(1, keepdims=True) ** -0.3 * rated.sum(0) ** -0.25
    found = find_patterns(ratings.by_user, ratings.by_item, 20, np.random.default_rng(0))
    strengths = np.linalg.svd(damped, compute_uv=False)
    np.testing.assert_allclose(np.linalg.norm(found.users, axis=0)[:5], strengths[:5], rtol=1e-2)


def test_the_rankers_users_solve_weighted_least_squares():
    ratings = random_ratings(0, 60, 40)
    ranker, rated = learn_affinities(ratings), dense(ratings)
    items = ranker.items.astype(float)
    ridge = 1.5 * (np.sqrt(len(ratings) / 60) + np.sqrt(len(ratings) / 40)) * np.eye(items.shape[1])
    for user, row in enumerate(rated):
        weighted = items.T * (1 + row)
        expected = np.linalg.solve(weighted @ items + ridge, weighted @ row)
        np.testing.assert_allclose(ranker.users[user], expected, atol=1e-4)
    np.testing.assert_allclose(ranker.fold_in(ratings).users, ranker.users, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("ALS", {"factors": 0}), ("ALS", {"ridge": -1}), ("Bayes", {"sweeps": 3, "burn_in": 3})],
)
def test_bad_settings_are_refused(kind, settings):
    with pytest.raises(equirec.InputError, match=list(settings)[-1]):
        getattr(equirec, kind)(**settings)
