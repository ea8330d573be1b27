from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from equirec.data.dataset import Scale
from equirec.data.ratings import Ratings
from equirec.errors import TooLargeError
from equirec.fairness.ratings.perturb import Candidates, choose_perturbation, require_table_fits
from equirec.groups.forming import Groups
from equirec.measures.losses import user_losses
from equirec.options import RunOptions

SCALE = Scale(1.0, 5.0)


def problem(n_users=80, n_items=12):
    """Ratings, their base predictions, and two groups of which the second is served worse."""
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((n_users, n_items)) < 0.7)
    values = random.integers(1, 6, len(users)).astype(float)
    base = SCALE.clip(values + random.normal(0, 1 + 0.05 * (users % 2)))
    judged = Ratings(users.astype(np.int32), items.astype(np.int32), values, n_users, n_items)
    return judged, base, Groups("parity", ("even", "odd"), np.arange(n_users, dtype=np.int32) % 2)


def adjusted(judged, base, groups, scale=SCALE, **options):
    options = RunOptions(group=groups.spec, method="perturb", **options)
    perturbation, assignment = choose_perturbation(judged, base, groups, scale, options)
    return perturbation.apply(judged.users, judged.items, base), assignment


def splitmix(state, counter):
    bits = (state + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits ^ bits >> 31


def test_the_table_of_losses_follows_the_formula():
    """Saved models hold streams, so this also keeps the hash from ever changing."""
    assert splitmix(0, 0) == 0xE220A8397B1DCDAF
    judged, base, _ = problem(n_users=9)
    expected = np.empty((9, 4))
    for user, candidate in np.ndindex(expected.shape):
        own = judged.users == user
        stream = splitmix(splitmix(splitmix(0, 7), candidate), user)
        draws = [
            ((splitmix(stream, int(item)) >> 32) / 2**32 + 0.5) % 1 for item in judged.items[own]
        ]
        errors = base[own] - judged.values[own]
        moved = base[own] - np.sign(errors.mean()) * np.array(draws) * np.mean(errors**2) / 4
        expected[user, candidate] = np.mean((moved.clip(1, 5) - judged.values[own]) ** 2)
    losses = Candidates.against(judged, base, SCALE, 7).losses(judged, base, 4)
    assert losses == pytest.approx(expected, abs=1e-12)


def test_draws_are_uniform_and_unrelated():
    users, items = np.indices((100, 100)).reshape(2, -1)
    draws = [
        Candidates(np.ones(100), Scale(0, 1), seed)
        .chosen(np.full(100, candidate))
        .apply(users, items, np.zeros(10_000))
        for seed, candidate in ((0, 0), (0, 1), (1, 0))
    ]
    assert stats.kstest(np.ravel(draws), "uniform").pvalue > 0.01
    neighbours = [np.roll(draws[0], 1), np.roll(draws[0], 100)]
    assert np.abs(np.corrcoef(draws + neighbours) - np.eye(5)).max() < 0.04


@pytest.mark.parametrize("k", [1, 7, 300])
@pytest.mark.parametrize("alone", [False, True])
def test_predictions_have_the_losses_that_were_assigned(k, alone):
    judged, base, groups = problem()
    if alone:
        groups = Groups("user", tuple(map(str, range(80))), np.arange(80, dtype=np.int32))
    fair, assignment = adjusted(judged, base, groups, k=k)
    losses = user_losses(judged.users, fair - judged.values, 80)
    by_group = [losses[groups.codes == code].mean() for code in range(len(groups.names))]
    assert assignment.group_losses == pytest.approx(by_group, abs=1e-12)
    assert np.array_equal(fair, fair.clip(1, 5))


def test_pooled_group_losses_weigh_users_by_their_ratings():
    judged, base, groups = problem()
    fair, assignment = adjusted(judged, base, groups, group_loss="ratings")
    squares = (fair - judged.values) ** 2
    pooled = [squares[judged.users % 2 == code].mean() for code in (0, 1)]
    assert assignment.group_losses == pytest.approx(pooled)


@pytest.mark.parametrize(("factor", "offset"), [(25, -25), (0.25, -0.25), (5, -15)])
def test_rescaled_ratings_give_the_same_result_rescaled(factor, offset):
    judged, base, groups = problem()
    rescaled = replace(judged, values=judged.values * factor + offset)
    scale = Scale(factor + offset, 5 * factor + offset)
    fair, _ = adjusted(rescaled, base * factor + offset, groups, scale)
    assert (fair - offset) / factor == pytest.approx(adjusted(judged, base, groups)[0], abs=1e-9)


def test_as_published_clips_to_the_books_scale_only_where_it_applies():
    judged, base, groups = problem()
    assert adjusted(judged, base - 1, groups, Scale(0, 5))[0].min() < 1
    assert adjusted(judged, base - 1, groups, Scale(0, 5), as_published=True)[0].min() == 1
    percent = replace(judged, values=judged.values * 20)
    assert adjusted(percent, base * 20, groups, Scale(0, 100), as_published=True)[0].max() > 90


def test_users_with_no_group_or_no_rating():
    judged, base, groups = problem()
    groups.codes[3] = -1
    kept = judged.users != 5
    options = RunOptions(group="parity", k=10)
    perturbation, assignment = choose_perturbation(
        judged.take(kept), base[kept], groups, SCALE, options
    )
    fair = perturbation.apply(judged.users, judged.items, base)
    assert len(assignment.choice) == 78
    assert np.array_equal(fair[~kept], base[~kept])
    own = Candidates.against(judged, base, SCALE, 0).losses(judged, base, 10)[3]
    assert user_losses(judged.users, fair - judged.values, 80)[3] == pytest.approx(own.min())
    assert perturbation.apply(np.array([-1]), np.array([0]), np.array([3.3])) == [3.3]


def test_erasing_a_user_leaves_the_others_draws():
    judged, base, groups = problem()
    perturbation, _ = choose_perturbation(judged, base, groups, SCALE, RunOptions(group="parity"))
    kept = np.arange(80) != 4
    others, rows = judged.keep_users(kept), kept[judged.users]
    after = perturbation.keep_users(kept).apply(others.users, others.items, base[rows])
    assert np.array_equal(after, perturbation.apply(judged.users, judged.items, base)[rows])


def test_the_seed_matters_and_the_thread_count_does_not(monkeypatch):
    inputs, results = problem(n_users=4000, n_items=80), []
    for threads in ("1", "3"):
        monkeypatch.setenv("EQUIREC_THREADS", threads)
        results.append(adjusted(*inputs)[0])
    assert np.array_equal(*results)
    assert not np.array_equal(results[0], adjusted(*inputs, seed=1)[0])


def test_a_table_too_large_is_refused_with_a_k_that_fits():
    with pytest.raises(TooLargeError, match=r"80.0 GB. Use a k of at most 500\."):
        require_table_fits(1_000_000, 10_000)
