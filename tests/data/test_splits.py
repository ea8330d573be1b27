from dataclasses import replace

import numpy as np
import pytest

from equirec import InputError, sample
from equirec.data.splits import fold_numbers, held_out_mask, split_counts, split_interactions
from tests.rankers.support import random_history
from tests.reading.support import refusal


@pytest.fixture(scope="module")
def ratings():
    return sample().ratings


@pytest.mark.parametrize("split", ["random", "time"])
def test_the_held_out_set_ignores_the_values(ratings, split):
    held_out = held_out_mask(ratings, 0.2, split, 0)
    assert held_out.mean() == pytest.approx(0.2, abs=0.002)
    changed = replace(ratings, values=ratings.values[::-1])
    np.testing.assert_array_equal(held_out_mask(changed, 0.2, split, 0), held_out)


def test_seeds_give_independent_random_splits(ratings):
    first, second = (held_out_mask(ratings, 0.2, "random", seed) for seed in (0, 1))
    assert first.sum() == round(0.2 * len(ratings))
    assert (first & second).mean() == pytest.approx(0.04, abs=0.004)


def test_a_time_split_holds_out_each_users_latest(ratings):
    held_out = held_out_mask(ratings, 0.2, "time", 0)
    for user in range(0, ratings.n_users, 50):
        own = ratings.users == user
        assert ratings.times[own & ~held_out].max() <= ratings.times[own & held_out].min()
        assert (own & held_out).sum() == round(0.2 * own.sum())


def test_a_time_split_needs_times_that_differ(ratings):
    for times in (None, np.zeros(len(ratings), dtype=np.int64)):
        message = refusal(replace(ratings, times=times), 0.2, "time", 0, reader=held_out_mask)
        assert "--split random" in message


def test_folds_are_even_and_unrelated_to_the_held_out_set(ratings):
    folds = fold_numbers(ratings, 5, 0)
    assert np.ptp(np.bincount(folds, minlength=5)) <= 1
    shares = np.bincount(folds, held_out_mask(ratings, 0.2, "random", 0)) / np.bincount(folds)
    np.testing.assert_allclose(shares, 0.2, atol=0.015)


def test_a_random_split_of_interactions_keeps_a_pair_on_one_side():
    history = random_history()
    past, later = split_interactions(history, 0.2, "random", 0)
    assert len(past) + len(later) == len(history) > len(history.pairs)
    assert len(later.pairs) == round(0.2 * len(history.pairs))
    assert not past.pairs.holds(later.users, later.items).any()


def test_a_time_split_takes_the_latest_events_of_the_chosen_users():
    history, users = random_history(), np.arange(1, 150, 3)
    past, later = split_interactions(history, 0.25, "time", 0, users)
    assert set(later.users) <= set(users)
    for user in users:
        before, after = past.times[past.users == user], later.times[later.users == user]
        assert len(after) == round((len(before) + len(after)) / 4)
        assert (after > before.max()).all()
    with pytest.raises(InputError, match="timestamp for every interaction"):
        split_interactions(history.without_times(), 0.2, "time", 0)


def test_a_split_of_counts_loses_no_play():
    history = random_history()
    past, later = split_counts(history, 0.2, 0)
    totals = np.zeros((history.n_users, history.n_items))
    for part, sign in ((history, -1), (past, 1), (later, 1)):
        np.add.at(totals, (part.users, part.items), sign * part.counts)
    np.testing.assert_allclose(totals, 0, atol=1e-9)
    assert later.counts.sum() == pytest.approx(0.2 * history.counts.sum(), rel=0.1)


@pytest.mark.parametrize("times", [True, False])
def test_merging_undoes_a_split(times):
    history = random_history()
    past, later = split_interactions(history, 0.3, "time", 0)
    merged = past.merge(later if times else later.without_times())
    expected = history if times else history.without_times()
    for name in ("users", "items", "counts", "times"):
        np.testing.assert_array_equal(getattr(merged, name), getattr(expected, name))
