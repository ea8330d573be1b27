import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import equirec
from equirec.data.sample import sample_tables


@pytest.fixture(scope="module")
def outside():
    """Training ratings, predictions to learn the repair from, and future predictions."""
    given = sample_tables()
    part = np.random.default_rng(0).choice(3, len(given["ratings"]), p=(0.7, 0.2, 0.1))
    training, *others = (given["ratings"].filter(part == number) for number in range(3))
    model = equirec.ALS().fit(training)
    table, future = (each.with_columns(model.predict(each)["prediction"]) for each in others)
    return given | {"ratings": training, "predictions": table}, future


@pytest.fixture(scope="module")
def adjuster(outside):
    return equirec.adjust(**outside[0], group="gender")


def test_the_repair_holds_on_future_predictions(outside, adjuster):
    given, future = outside
    repaired = adjuster.predict(future)
    assert repaired["base"].equals(future["prediction"])
    before, after = (
        equirec.audit(table, users=given["users"], group="gender")["groupings"]["gender"]
        for table in (future, future.with_columns(repaired["prediction"]))
    )
    assert adjuster.report.verdict == "reduced"
    assert after["r_grp"] < 0.4 * before["r_grp"]
    assert after["rmse"] < before["rmse"]


def test_judged_pairs_are_dropped_from_the_training_ratings(outside, adjuster):
    given = outside[0]
    leaky = pl.concat([given["ratings"], given["predictions"].drop("prediction")])
    report = equirec.adjust(**given | {"ratings": leaky}, group="gender").report
    assert report["held_out"] == adjuster.report["held_out"]
    assert f"{len(given['predictions']):,}" in str(report)


def test_without_training_ratings_biases_are_removed_and_the_report_says_so(outside):
    given = outside[0]
    lean = pl.col("item").cast(pl.String).hash(0) % 2 * 0.8 - 0.4
    biased = given["predictions"].with_columns(pl.col("prediction") + lean)
    report = equirec.adjust(biased, users=given["users"], group="gender").report
    assert report["held_out"]["best"]["rmse"] < 0.97 * report["held_out"]["base"]["rmse"]
    assert "training ratings were not given" in str(report)


def test_candidates_are_ranked_by_their_repaired_prediction(outside, adjuster):
    future = outside[1]
    user = future["user"].mode().sort()[0]
    lists = adjuster.recommend(user, 3, candidates=future)
    repaired = adjuster.predict(future.filter(user=user))["prediction"]
    assert lists["prediction"].to_list() == repaired.sort(descending=True)[:3].to_list()
    assert adjuster.recommend(candidates=outside[0]["predictions"]).is_empty()
    with pytest.raises(equirec.InputError, match="`candidates`"):
        adjuster.recommend(user)


def test_a_saved_repair_answers_the_same(outside, adjuster, tmp_path):
    adjuster.save(tmp_path)
    loaded = equirec.Adjuster.load(tmp_path)
    assert_frame_equal(loaded.predict(outside[1]), adjuster.predict(outside[1]), check_exact=True)
    with pytest.raises(equirec.InputError, match=r"Adjuster\.load"):
        equirec.FairRecommender.load(tmp_path)


def test_strangers_are_marked(adjuster):
    predicted = adjuster.predict(pl.DataFrame({"user": "new", "item": "new", "prediction": 3.5}))
    assert predicted["source"].to_list() == ["fallback"]
    assert 1 <= predicted["prediction"][0] <= 5


def test_ranking_scores_are_not_taken_for_ratings(outside):
    scores = outside[0]["predictions"].with_columns(pl.col("prediction") / 6)
    with pytest.raises(equirec.InputError, match="not ranking scores"):
        equirec.adjust(scores, group="50-50")
