"""The headline claims, on one seed. benchmarks/fairness.py gives the means of three."""

import numpy as np
import pytest

import equirec
from equirec.data.splits import held_out_mask
from equirec.models.ratings.predictor import Training, learn_rater


@pytest.fixture(scope="module")
def movielens(real_data):
    return equirec.load(real_data / "ml-1m")


@pytest.mark.parametrize(
    ("base", "group", "max_harm", "cut"),
    [("collaborative", "age", 0, 0.92), ("als", "gender", 0, 0.8), ("als", "gender", 2, 0.95)],
)
def test_the_gap_closes_on_held_out_ratings(movielens, base, group, max_harm, cut):
    report = equirec.FairRecommender(base, group=group, max_harm=max_harm).fit(movielens).report
    before, after = report["held_out"]["base"], report["held_out"]["fair"]
    assert report.verdict == "reduced"
    assert after["r_grp"] <= (1 - cut) * before["r_grp"]
    assert max_harm or after["rmse"] < before["rmse"]
    for name, old in before["groups"].items():
        assert (after["groups"][name]["loss"] / old["loss"]) ** 0.5 <= 1 + (max_harm or 0.5) / 100
    assert report["lists"]["all"]["fair"]["ndcg"] >= 0.375


@pytest.mark.parametrize(("kind", "bound"), [("ALS", 0.852), ("Bayes", 0.823)])
def test_accuracy(movielens, kind, bound):
    held_out = held_out_mask(movielens.ratings, 0.2, "random", 0)
    seen, unseen = movielens.ratings.take(~held_out), movielens.ratings.take(held_out)
    rater = learn_rater(getattr(equirec, kind)(), Training(seen, movielens.tags, movielens.scale))
    assert (
        np.sqrt(np.mean((rater.predict(unseen.users, unseen.items) - unseen.values) ** 2)) <= bound
    )
