import numpy as np
import pytest

from equirec.measures.losses import group_losses, member_weights, spread, user_losses


@pytest.mark.parametrize(
    ("losses", "expected"), [([3, 2, 0.3, 0.8], 0.950625), ([1.2, 0.8, 0.4, 0.6], 0.0625)]
)
def test_the_books_figure_5(losses, expected):
    groups = group_losses(np.array(losses), np.ones(4), np.array([0, 0, 1, 1]), 2)
    assert spread(groups) == pytest.approx(expected)


def test_users_or_ratings_count_once():
    users, errors = np.array([0, 0, 0, 1, 3]), np.array([1.0, -1.0, 1.0, 3.0, 7.0])
    losses = user_losses(users, errors, 4)
    counts, codes = np.bincount(users), np.array([0, 0, 1, -1])
    np.testing.assert_array_equal(losses, [1, 9, np.nan, 49])
    for kind, expected in (("users", 5), ("ratings", 3)):
        measured = group_losses(losses, member_weights(counts, kind), codes, 2)
        np.testing.assert_array_equal(measured, [expected, np.nan])


def test_spread_skips_unknown_losses():
    assert spread(np.array([1, np.nan, 3])) == 1
    assert np.isnan(spread(np.array([np.nan])))
