import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame, count
from sklearn import metrics

import equirec
from equirec.report.result import Report


@pytest.fixture(scope="module")
def users():
    ids = np.arange(300)
    return pd.DataFrame(
        {
            "user": ids,
            "gender": np.where(ids < 100, "F", "M"),
            "region": np.array([*"nes"])[ids % 3],
        }
    )


@pytest.fixture(scope="module")
def predictions():
    """Predictions for F are noisier, and too high."""
    random = np.random.default_rng(0)
    user, item = np.nonzero(random.random((300, 60)) < random.uniform(0.1, 0.6, (300, 1)))
    rating = random.integers(1, 6, len(user))
    error = random.normal(0.2 * (user < 100), np.where(user < 100, 0.9, 0.7))
    return pd.DataFrame(
        {"user": user, "item": item, "rating": rating, "prediction": rating + error}
    )


@pytest.mark.parametrize("group_loss", ["users", "ratings"])
@pytest.mark.parametrize("spec", ["gender", "gender+region"])
def test_group_figures_match_fairlearn(predictions, users, spec, group_loss):
    rows = predictions.merge(users)
    weights = 1 / rows.groupby("user").user.transform("size") ** (group_loss == "users")
    weighted = {
        "loss": metrics.mean_squared_error,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "mean_error": lambda true, predicted, sample_weight: np.average(
            predicted - true, weights=sample_weight
        ),
    }
    expected = MetricFrame(
        metrics=weighted | {"ratings": count},
        y_true=rows.rating,
        y_pred=rows.prediction,
        sensitive_features=rows[spec.split("+")].agg("+".join, axis=1),
        sample_params={name: {"sample_weight": weights} for name in weighted},
    )

    report = equirec.audit(predictions, users=users, group=spec, group_loss=group_loss)

    block = report["groupings"][spec]
    measured = pd.DataFrame(block["groups"]).T.loc[
        expected.by_group.index, expected.by_group.columns
    ]
    np.testing.assert_allclose(measured.astype(float), expected.by_group, rtol=0, atol=1e-9)
    assert block["r_grp"] == pytest.approx(expected.by_group.loss.var(ddof=0), abs=1e-9)
    assert block["gap"]["percent"] == pytest.approx(100 / expected.ratio().rmse - 100, abs=1e-9)


def test_verdicts_and_the_gate(predictions, users):
    report = equirec.audit(predictions, users=users, group=["region", "gender"])
    region, gender = report["groupings"].values()
    assert (report.verdict, gender["verdict"]) == ("gap", "gap")
    assert (region["verdict"], region["gap"]["interval"][0]) == ("no_detectable_gap", 0)
    assert gender["gap"]["interval"][0] < 100 * (0.85**0.5 / 0.7 - 1) < gender["gap"]["interval"][1]
    assert gender["yao_huang"]["pair"] == ["F", "M"]
    assert gender["r_pol"] is None
    assert [report.above(limit) for limit in (0, 10, 90)] == [["region", "gender"], ["gender"], []]
    assert str(report).startswith("The predictions serve groups unequally. By gender")
    assert Report(json.loads(report.to_json())).to_html() == report.to_html()


def test_row_order_and_the_kind_of_frame_do_not_matter(predictions, users):
    shuffled = pl.from_pandas(predictions.sample(frac=1, random_state=0))
    data = equirec.load(None, users[::-1], predictions=shuffled)
    expected = equirec.audit(predictions, users=users, group="gender")
    assert equirec.audit(data, group="gender").to_json() == expected.to_json()


def test_rescaled_ratings_give_the_same_gap(predictions, users):
    scaled = predictions.assign(
        rating=predictions.rating * 5 - 15, prediction=predictions.prediction * 5 - 15
    )
    before, after = (
        equirec.audit(table, users=users, group="gender")["groupings"]["gender"]
        for table in (predictions, scaled)
    )
    assert after["gap"]["interval"] == pytest.approx(before["gap"]["interval"])
    assert after["rmse"] == pytest.approx(5 * before["rmse"])


def test_groups_of_items(predictions):
    items = pd.DataFrame({"item": range(60), "era": ["old"] * 20 + ["new"] * 40})
    report = equirec.audit(predictions, items=items, group="item:era")
    old = predictions[predictions.item < 20]
    group = report["groupings"]["item:era"]["groups"]["old"]
    assert (group["items"], group["users"], group["ratings"]) == (20, old.user.nunique(), len(old))
    assert group["loss"] == pytest.approx(
        ((old.prediction - old.rating) ** 2).groupby(old.item).mean().mean()
    )
    assert "resampling items" in report.to_html()


def test_everyone_alone(predictions, users):
    report = equirec.audit(predictions, users=users, group=["user", "gender"])
    block = report["groupings"]["user"]
    assert block["r_grp"] == pytest.approx(block["r_indv"])
    assert block["verdict"] == "gap"
    assert "By user" in report.to_html()
    erased = report.without_users(["7", "F"])["groupings"]
    assert set(block["groups"]) - set(erased["user"]["groups"]) == {"7"}
    assert erased["gender"] == report["groupings"]["gender"]
    with pytest.raises(equirec.InputError, match="no gap in percent"):
        report.above(5)


def test_user_losses(predictions, users):
    table = equirec.audit(predictions, users=users[1:], group="gender").user_losses()
    losses = ((predictions.prediction - predictions.rating) ** 2).groupby(predictions.user).mean()
    assert dict(table["user", "loss"].rows()) == pytest.approx(losses.to_dict())
    groups = dict(table["user", "group:gender"].rows())
    assert (groups[0], groups[1], groups[299]) == (None, "F", "M")


def test_activity_comes_from_the_training_ratings(predictions):
    busy = [(user, item, 3) for user in range(285, 300) for item in range(60)]
    ratings = pd.DataFrame([*busy, *((user, 60, 3) for user in range(300))])
    ratings.columns = ["user", "item", "rating"]
    table = equirec.audit(predictions, ratings=ratings, group="95-5").user_losses()
    smaller = table.filter(pl.len().over("group:95-5") == 15)
    assert sorted(map(int, smaller["user"])) == list(range(285, 300))
    assert "from the predictions table" in equirec.audit(predictions, group="95-5")["notes"][-1]


def test_signs_of_a_wrong_table_are_noted(predictions, users):
    ratings = predictions[:40].drop(columns="prediction")
    ratings.loc[0, "item"] = 99
    notes = " ".join(
        equirec.audit(predictions, users=users, ratings=ratings, group="gender")["notes"]
    )
    assert "trained on the 39 rating(s)" in notes
    assert f"{(~predictions.prediction.between(1, 5)).sum():,} prediction(s) lie outside" in notes


def test_a_group_served_without_error_has_an_unbounded_gap(predictions, users):
    exact = predictions.prediction.where(predictions.user < 100, predictions.rating)
    report = equirec.audit(predictions.assign(prediction=exact), users=users, group="gender")
    assert report.above(1000) == ["gender"]
    assert "is unbounded" in report.to_html()
    perfect = predictions.assign(prediction=predictions.rating)
    assert equirec.audit(perfect, users=users, group="gender").above(0) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": []}, "must name a grouping"),
        ({"group": "height"}, "no column 'height'"),
        ({"group": "gender", "resamples": 5}, "`resamples` must be"),
        ({"group": "gender", "group_loss": "rows"}, "`group_loss` must be"),
    ],
)
def test_mistakes_are_named(predictions, users, options, message):
    with pytest.raises(equirec.InputError, match=message):
        equirec.audit(predictions, users=users, **options)


def test_one_group_with_predictions_is_refused(predictions, users):
    women = predictions.user < 100
    ratings = predictions.drop(columns="prediction")
    with pytest.raises(equirec.InputError, match="Fewer than two groups"):
        equirec.audit(predictions[women], users=users, ratings=ratings, group="gender")


@pytest.mark.parametrize(
    ("recommender", "r_pol", "r_indv", "r_grp"),
    [("collaborative", 1.46444, 1.84963, 0.005470), ("content", 2.03283, 13.94690, 0.004411)],
)
def test_the_authors_workbook(real_data, recommender, r_pol, r_indv, r_grp):
    songs = real_data / "songs"
    report = equirec.audit(
        pd.read_csv(songs / "feedback.csv").merge(pd.read_csv(songs / "authors_predictions.csv")),
        ratings=songs / "ratings.csv",
        group="50-50",
        columns={"prediction": recommender},
    )
    block = report["groupings"]["50-50"]
    assert (block["r_pol"], block["r_indv"]) == pytest.approx((r_pol, r_indv), abs=5e-6)
    assert block["r_grp"] == pytest.approx(r_grp, abs=5e-7)
