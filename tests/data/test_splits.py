from dataclasses import replace

import numpy as np
import pytest

from equirec import sample
from equirec.data.splits import fold_numbers, held_out_mask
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
        assert "split='random'" in message


def test_folds_are_even_and_unrelated_to_the_held_out_set(ratings):
    folds = fold_numbers(ratings, 5, 0)
    assert np.ptp(np.bincount(folds, minlength=5)) <= 1
    shares = np.bincount(folds, held_out_mask(ratings, 0.2, "random", 0)) / np.bincount(folds)
    np.testing.assert_allclose(shares, 0.2, atol=0.015)
