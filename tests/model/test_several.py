"""Runs with several groupings, and what every run refuses or reports."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import equirec
from equirec import FairRecommender, InputError
from equirec.cli import main
from equirec.data.sample import sample_tables
from tests.examples import ItemMeans, dataset, tables

SPECS = ["gender", "plan"]
RATINGS = {"s1": 5, "s2": 1, "s3": 4}


@pytest.fixture(scope="module")
def model():
    return FairRecommender(group=SPECS, title="Songs <2024>").fit(equirec.sample())


def predictions(errors):
    ratings = tables()["ratings"]
    return ratings.with_columns(prediction=errors(ratings["rating"].to_numpy()))


def test_each_grouping_has_the_shape_of_one_alone(model):
    alone, report = FairRecommender(group=["team"], folds=2).fit(dataset()).report, model.report
    assert (alone["options"]["group"], report["options"]["group"]) == ("team", SPECS)
    for part in report["groupings"].values():
        assert part.keys() | report.document.keys() == alone.document.keys() | {"groupings"}
    assert [part["verdict"] for part in report["groupings"].values()] == [
        "reduced",
        "no_detectable_gap",
    ]
    assert (report.verdict, report.groups.height) == ("reduced", 2 * 2 * 3)
    assert report.page().title == "Fairness report: Songs <2024>"


def test_a_newcomer_gets_their_combinations_step_also_after_saving(model):
    users, loaded = sample_tables()["users"], FairRecommender.from_bytes(model.to_bytes())
    ids, values = model.trained.catalogue.user_ids, np.array([3.0])
    for row in users.unique(SPECS).iter_rows(named=True):
        given = {name: row[name] for name in SPECS}
        code = loaded.groupings.place("new", given, values)
        assert code == model.groupings.codes[ids.index_of(row["user"])]
        first, second = (
            each.for_user("new", ratings=RATINGS, attributes=given).recommend(3)
            for each in (model, loaded)
        )
        assert first == second
    assert loaded.groupings.place("new", {"gender": "F", "plan": "gold"}, values) == -1
    assert (loaded.report, loaded.title) == (model.report, model.title)


def test_erasing_a_whole_group_leaves_the_others_predictions(model):
    users = sample_tables()["users"]
    smaller = model.without_users(users.filter(plan="free")["user"])
    smaller = FairRecommender.from_bytes(smaller.to_bytes())
    pairs = users.filter(plan="premium").select("user", item=pl.lit("s1"))
    assert smaller.predict(pairs).equals(model.predict(pairs))
    assert [groups.names for groups in smaller.groupings] == [("F", "M"), ("premium",)]


def test_perturb_takes_one_grouping():
    with pytest.raises(InputError, match=r"levels one grouping.*gender\+plan"):
        FairRecommender(group=SPECS, method="perturb")


def test_a_budget_is_not_spent_on_a_gap_that_more_ratings_close():
    report = FairRecommender(group="gender", max_harm=2).fit(equirec.sample()).report
    assert min(report["method"]["steps"].values()) >= 0
    base, fair = (report["held_out"][variant] for variant in ("base", "fair"))
    assert fair["verdict"] == "no_detectable_gap"
    assert fair["gap"]["percent"] < base["gap"]["percent"] / 4
    assert "The harm budget of 2% was not spent." in " ".join(report.page().summary)


def test_a_second_grouping_does_not_keep_a_budget_from_closing_a_gap():
    """A noisy model first gains from a step towards the item's mean, and only then loses."""
    random, users = np.random.default_rng(0), np.arange(300).repeat(30)
    items = np.tile(np.arange(30), 300)
    truth = random.normal(0, 0.4, 30)[items] + random.normal(0, 0.6, len(users))
    noise = random.normal(size=len(users)) * (0.55 + 0.25 * (users % 2))
    prediction = truth + random.normal(0, 0.4, 300)[users]
    table = {"user": users, "item": items, "rating": truth + noise, "prediction": prediction}
    coins = {"user": np.arange(300), "coin": random.choice(["heads", "tails"], 300)}
    options = {"users": pl.DataFrame(coins), "scale": (-9, 9), "max_harm": 20}
    alone, joint = (
        equirec.adjust(pl.DataFrame(table), group=group, **options).report
        for group in ("50-50", ["50-50", "coin"])
    )
    gaps = [
        part["held_out"]["fair"]["gap"]["percent"] for part in (alone, joint["groupings"]["50-50"])
    ]
    assert gaps[1] < gaps[0] + 3 < alone["held_out"]["base"]["gap"]["percent"] / 2


def test_the_gate_judges_what_remains_and_the_result_is_saved(tmp_path):
    for name, table in tables().items():
        table.write_csv(tmp_path / f"{name}.csv")
    words = ["run", tmp_path / "ratings.csv", "--users", tmp_path / "users.csv", "--folds", "2"]
    words += ["--group", "team", "50-50", "--out", tmp_path / "out", "--fail-above"]
    result = CliRunner().invoke(main, [*map(str, words), "5"])
    document = json.loads((tmp_path / "out" / "report.json").read_text())
    left = max(
        part["held_out"]["fair"]["gap"]["percent"] for part in document["groupings"].values()
    )
    assert (result.exit_code, list(document["groupings"])) == (1, ["team", "50-50"])
    assert f"the gap by team is {left:.1f}%" in result.stderr
    assert CliRunner().invoke(main, [*map(str, words), str(left + 50)]).exit_code == 0


def test_a_value_of_r_grp_is_given_as_a_gap():
    def summary(tolerance):
        report = FairRecommender(group="team", folds=2, tolerance=tolerance).fit(dataset()).report
        return report, " ".join(report.page().summary)

    assert "that value allows any gap" in summary(5)[1]
    report, text = summary(0.01)
    mean = np.mean([group["loss"] for group in report["in_sample"]["fair"]["groups"].values()])
    assert f"a gap of up to {100 * ((mean + 0.1) / (mean - 0.1)) ** 0.5 - 100:.1f}%" in text


@pytest.mark.parametrize("tolerance", ["five", "-1%", "nan", True, [5]])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(InputError, match="or a gap such as '5%'"):
        FairRecommender(group="team", tolerance=tolerance)


def test_a_class_that_returns_scores_is_refused():
    class Scores(ItemMeans):
        def predict(self, pairs):
            return np.array(super().predict(pairs)) / 5

    with pytest.raises(InputError, match=r"Scores run from 0\.\d+ to 0\.\d+"):
        FairRecommender(Scores(), group="team").fit(dataset())


@pytest.mark.parametrize("wrong", [lambda r: r / 5.5, lambda r: r + 1.7e9])
def test_adjust_and_its_result_refuse_what_is_no_predicted_rating(wrong):
    adjuster = equirec.adjust(predictions(lambda r: 1.5 + r / 2), group="50-50")
    table = predictions(wrong)
    pairs = table.select("user", "item", "prediction")
    for call in (
        lambda: equirec.adjust(table, group="50-50"),
        lambda: adjuster.predict(pairs),
        lambda: adjuster.recommend(candidates=pairs),
    ):
        with pytest.raises(InputError, match="Give predicted ratings"):
            call()
    assert adjuster.predict(pairs.with_columns(prediction=5.2))["prediction"].max() <= 5


def test_items_that_nobody_rated_do_not_change_auc():
    given = tables()
    unrated = pl.DataFrame({"item": [f"z{number}" for number in range(2_000)]})
    aucs = [
        FairRecommender(group="team", folds=2)
        .fit(equirec.load(given["ratings"], given["users"], items))
        .report["lists"]["all"]
        for items in (None, pl.concat([given["items"].select("item"), unrated]))
    ]
    assert aucs[0]["popular"]["auc"] == aucs[1]["popular"]["auc"]
    assert aucs[0]["fair"]["auc"] == pytest.approx(aucs[1]["fair"]["auc"], abs=0.01)


def test_a_gap_that_comes_with_fewer_ratings_is_explained():
    random, users = np.random.default_rng(0), np.arange(1_200)
    counts = np.where(users % 2, random.integers(20, 70, 1_200), random.integers(40, 140, 1_200))
    owners = users.repeat(counts)
    ratings = random.integers(1, 6, len(owners))
    errors = random.normal(size=len(owners)) * (2 / counts[owners] ** 0.25)
    table = {"user": owners, "item": np.concatenate([np.arange(count) for count in counts])}
    table |= {"rating": ratings, "prediction": ratings + errors}
    report = equirec.adjust(
        pl.DataFrame(table), group="50-50", scale=(-5, 11), objective="accuracy"
    ).report
    alike, gap = report["remainder"]["gap_among_alike"], report["held_out"]["fair"]["gap"]
    assert abs(alike["activity"]) < 0.25 * gap["percent"] < 0.3 * alike["variety"]
    text = " ".join(report.page().summary)
    assert 'users in "odd" give fewer ratings' in text
