import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equirec.data.ratings import Ratings
from equirec.measures.unfairness import r_pol, r_pol_of_cells

MATRIX = np.random.default_rng(0).uniform(1, 5, (30, 7))


@given(st.lists(st.integers(0, 30), max_size=6), st.sampled_from([0, 1e6]))
def test_any_blocks_give_the_variance_of_the_whole(cuts, offset):
    blocks = np.split(MATRIX + offset, sorted(cuts))
    assert r_pol(blocks) == pytest.approx(MATRIX.var(axis=0).mean(), rel=1e-8)


def test_cells_must_fill_the_matrix():
    users, items = np.indices(MATRIX.shape, np.int32).reshape(2, -1)
    cells = Ratings(users, items, MATRIX.ravel(), 32, 9)
    known = MATRIX.ravel() > 3
    whole = r_pol_of_cells(cells.take(known), cells.take(~known))
    assert whole == pytest.approx(MATRIX.var(axis=0).mean())
    assert np.isnan(r_pol_of_cells(cells.take(known)))
