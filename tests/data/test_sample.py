import numpy as np
import pytest

from equirec import FairRecommender, load, sample
from equirec.data.sample import sample_tables, synthetic


def test_a_seed_fixes_the_sample():
    first, again, other = (sample_tables(seed)["ratings"] for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_sample_has_a_gap_that_can_be_closed_on_held_out_ratings():
    report = FairRecommender(group="gender").fit(sample()).report
    base, fair = report["held_out"]["base"], report["held_out"]["fair"]
    assert report.verdict == "reduced"
    assert fair["r_grp"] < 0.2 * base["r_grp"]
    assert fair["groups"]["F"]["loss"] < base["groups"]["F"]["loss"]


@pytest.mark.parametrize("shape", [(250_000, 3_000, 2_000), (500, 10, 100), (7, 7, 2)])
def test_synthetic_data_has_exactly_the_size_asked_for(shape):
    data = load(**synthetic(*shape), scale=(1, 5))
    assert (len(data.ratings), len(data.user_ids), len(data.item_ids)) == shape


def test_synthetic_data_has_long_tails():
    ratings = load(**synthetic(100_000, 3_000, 2_000)).ratings
    for counts in (ratings.user_counts, ratings.item_counts):
        assert np.sort(counts)[-len(counts) // 10 :].sum() > 0.35 * len(ratings)
