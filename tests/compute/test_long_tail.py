import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from equirec.compute.algebra.products import widen
from equirec.compute.ranking.long_tail import ByLength
from equirec.compute.ranking.shortlist import Barred


@settings(max_examples=25)
@given(
    st.integers(0, 10_000),
    st.sampled_from([3, 5_000, 20_000]),
    st.sampled_from([0.0, 0.5]),
    st.sampled_from([0.0, 0.9, 0.9995]),
)
def test_skipping_the_tail_finds_what_sorting_every_product_does(seed, n_items, decay, closed):
    random = np.random.default_rng(seed)
    lengths = random.permutation(np.arange(1, n_items + 1) ** -decay)[:, None]
    users, items = random.normal(size=(40, 6)), random.normal(size=(n_items, 6)) * lengths
    users, items = widen(users), widen(items)
    scores, size = users.astype(float) @ items.T, min(20, n_items)
    # What users have had is among their best.
    had = np.argsort(-scores, axis=1)[:, :60:2].astype(np.int32)
    starts = np.arange(41) * had.shape[1]
    shut = np.flatnonzero(random.random(n_items) < closed).astype(np.int32)

    barred = Barred(starts[:-1], starts[1:], had.ravel())
    found = ByLength.of(items).shortlists(users, size, barred, shut)

    scores[np.arange(40)[:, None], had] = scores[:, shut] = -np.inf
    for row, listed in zip(scores, found, strict=True):
        best = np.argsort(-row)[:size]
        expected = sorted(best[row[best] > -np.inf])
        assert listed.tolist() == expected + [-1] * (size - len(expected))
