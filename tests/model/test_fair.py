import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import equirec
from equirec import FairRecommender, InputError
from equirec.data.splits import held_out_mask
from equirec.models.ratings import RECOMMENDERS
from tests.examples import ItemMeans, all_pairs, dataset, tables

DATA = dataset()
PAIRS = all_pairs(DATA)


def losses(report, variant):
    return {name: group["loss"] for name, group in report["held_out"][variant]["groups"].items()}


@pytest.fixture(scope="module")
def sample():
    return equirec.sample()


@pytest.fixture(scope="module")
def model(sample):
    return FairRecommender(equirec.ALS(), group="gender").fit(sample)


def test_the_samples_gap_closes_on_held_out_ratings(model):
    held_out = model.report["held_out"]
    assert model.report.verdict == "reduced"
    assert held_out["fair"]["r_grp"] < 0.3 * held_out["base"]["r_grp"]
    assert held_out["best"]["rmse"] <= held_out["fair"]["rmse"] < held_out["base"]["rmse"]


def test_the_gain_holds_on_ratings_that_the_library_was_never_given():
    given = equirec.data.sample.sample_tables()
    hidden = np.random.default_rng(5).random(len(given["ratings"])) < 0.2
    data = equirec.load(**given | {"ratings": given["ratings"].filter(~hidden)})
    truth = given["ratings"].filter(hidden)
    predicted = FairRecommender(group="gender").fit(data).predict(truth)
    by_group = (
        predicted.with_columns(truth["rating"])
        .group_by("user")
        .agg(((pl.col("base", "prediction") - pl.col("rating")) ** 2).mean())
        .join(given["users"].with_columns(pl.col("user").cast(pl.String)), "user")
        .group_by("gender")
        .agg(pl.col("base", "prediction").mean())
    )
    assert by_group["prediction"].var() < 0.3 * by_group["base"].var()
    assert (by_group["prediction"] <= by_group["base"] * 1.01).all()


@pytest.mark.parametrize("method", ["calibrated", "perturb"])
@pytest.mark.parametrize("group", ["team", "80-20", "clusters:2"])
def test_held_out_ratings_choose_nothing(group, method):
    held_out = held_out_mask(DATA.ratings, 0.2, "random", 0)
    values = np.where(held_out, 9 - DATA.ratings.values, DATA.ratings.values)
    changed = replace(
        DATA, ratings=replace(DATA.ratings, values=values), scale=replace(DATA.scale, high=8)
    )
    first, second = (
        FairRecommender(group=group, method=method).fit(data) for data in (DATA, changed)
    )
    np.testing.assert_array_equal(first.groupings.codes, second.groupings.codes)
    assert first.report["in_sample"] == second.report["in_sample"]
    for choice in ("weights", "steps", "bound"):
        assert first.report["method"].get(choice) == second.report["method"].get(choice)
    assert first.report["held_out"] != second.report["held_out"]


@pytest.mark.parametrize("method", ["calibrated", "perturb"])
def test_a_seed_fixes_the_model_at_any_thread_count_and_row_order(method, monkeypatch):
    given, saved = tables(n_users=2000, n_items=300), []
    for threads in (1, 3):
        monkeypatch.setenv("EQUIREC_THREADS", str(threads))
        shuffled = {
            key: table.sample(fraction=1, shuffle=True, seed=threads)
            for key, table in given.items()
        }
        model = FairRecommender(group="team", method=method, seed=4).fit(equirec.load(**shuffled))
        saved.append(model.to_bytes())
    assert saved[0] == saved[1]


def test_another_seed_holds_out_other_ratings():
    first, second = (FairRecommender(group="team", seed=seed).fit(DATA) for seed in (0, 1))
    assert first.report["held_out"] != second.report["held_out"]


def test_rescaled_ratings_give_the_same_result_rescaled():
    given = tables()
    given["ratings"] = given["ratings"].with_columns((pl.col("rating") - 3) * 5)
    plain, wide = (
        FairRecommender(group="team").fit(data) for data in (DATA, equirec.load(**given))
    )
    assert wide.report["method"]["steps"] == plain.report["method"]["steps"]
    np.testing.assert_allclose(
        wide.predict(PAIRS)["prediction"] / 5 + 3, plain.predict(PAIRS)["prediction"], atol=2e-3
    )


@pytest.mark.parametrize("method", ["calibrated", "perturb"])
@pytest.mark.parametrize("base", [*RECOMMENDERS, ItemMeans()])
def test_every_base_works_with_both_methods(base, method):
    model = FairRecommender(base, group="team", method=method, k=7, folds=2).fit(DATA)
    predicted = model.predict(PAIRS)
    assert predicted["prediction"].is_between(1, 5).all()
    assert (predicted["prediction"] != predicted["base"]).any()
    assert ("best" in model.report["held_out"]) == (method == "calibrated")
    for rank_by in ("relevance", "rating"):
        lists = model.recommend(n=4, rank_by=rank_by)
        assert_frame_equal(model.predict(lists).select("prediction"), lists.select("prediction"))
    own = None if isinstance(base, str) else base
    loaded = FairRecommender.from_bytes(model.to_bytes(), recommender=own)
    assert_frame_equal(loaded.predict(PAIRS), predicted, check_exact=True)
    assert_frame_equal(loaded.recommend(), model.recommend(), check_exact=True)


def test_the_base_is_the_recommender_trained_on_everything():
    fair = FairRecommender(equirec.ALS(factors=5), group="team").fit(DATA)
    alone = equirec.ALS(factors=5).fit(DATA)
    assert_frame_equal(fair.predict(PAIRS).select("base"), alone.predict(PAIRS).select("base"))
    by_rating = {"rank_by": "rating", "n": 3}
    assert_frame_equal(fair.recommend(fair=False, **by_rating), alone.recommend(**by_rating))


def test_objective_accuracy_treats_nobody_by_group(sample):
    report = FairRecommender(group="gender", objective="accuracy", folds=2).fit(sample).report
    assert losses(report, "fair") == pytest.approx(losses(report, "best"))
    assert not report["method"]["by_group"]


def test_a_harm_budget_closes_a_gap_that_is_only_noise():
    data = dataset(n_users=1500)
    free, spent = (
        FairRecommender("bayes", group="team", max_harm=harm, folds=3).fit(data).report
        for harm in (0, 10)
    )
    assert spent["held_out"]["fair"]["r_grp"] < 0.95 * free["held_out"]["fair"]["r_grp"]
    assert losses(spent, "fair")["a"] <= losses(spent, "base")["a"] * 1.1**2


def test_feedback_is_halved_and_never_learnt_from_or_listed():
    given = tables()
    feedback = given["ratings"].gather_every(4)
    model = FairRecommender(group="team").fit(equirec.load(**given, feedback=feedback))
    halves = [
        sum(group["ratings"] for group in model.report[part]["base"]["groups"].values())
        for part in ("in_sample", "held_out")
    ]
    assert sum(halves) == len(feedback)
    assert abs(halves[0] - halves[1]) <= 1
    rest = given["ratings"].join(feedback, ["user", "item"], "anti")
    assert_frame_equal(
        model.predict(PAIRS).select("base"), equirec.ALS().fit(rest).predict(PAIRS).select("base")
    )
    assert model.recommend(n=100).join(feedback, ["user", "item"]).is_empty()


def test_a_time_split_holds_out_the_latest_ratings():
    given = tables()
    is_late = pl.col("timestamp").rank().over("user") > 0.9 * pl.len().over("user")
    given["ratings"] = given["ratings"].with_columns(rating=pl.when(is_late).then(1).otherwise(5))
    data = equirec.load(**given, scale=(1, 5))
    report = FairRecommender(group="team", split="time").fit(data).report
    assert report["in_sample"]["base"]["rmse"] < 0.01 < 2 < report["held_out"]["base"]["rmse"]


def test_a_user_without_a_group_gets_the_best_prediction():
    given = tables()
    given["users"] = given["users"].filter(pl.col("user") != "u001")
    data, pairs = equirec.load(**given), PAIRS.filter(user="u001")
    fair, best = (
        FairRecommender(group="team", objective=objective).fit(data)
        for objective in ("fairness", "accuracy")
    )
    assert fair.report["method"]["steps"]["a"] < 1
    assert_frame_equal(fair.predict(pairs), best.predict(pairs))


def test_the_adjusted_matrix_keeps_known_ratings():
    model = FairRecommender(group="user", method="perturb", k=5).fit(DATA)
    expected = model.predict(PAIRS)["prediction"].to_numpy().reshape(120, 50).copy()
    expected[DATA.ratings.users, DATA.ratings.items] = DATA.ratings.values
    matrix = model.adjusted_matrix()
    assert matrix.columns == ["user", *DATA.item_ids]
    np.testing.assert_allclose(matrix.drop("user"), expected)
    assert model.report["method"]["r_pol"]["fair"] == pytest.approx(expected.var(axis=0).mean())


def test_a_gap_between_single_users_is_detected():
    report = FairRecommender(group="user", method="perturb", k=5).fit(DATA).report
    assert report["gap_p_value"] < 0.01
    assert report.verdict != "no_detectable_gap"


def test_progress_only_grows_and_can_cancel():
    shares = []
    FairRecommender(group="team").fit(DATA, progress=lambda stage, done: shares.append(done))
    assert shares == sorted(shares)

    def cancel(stage, done):
        if done > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        FairRecommender(group="team").fit(DATA, progress=cancel)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "user"}, "perturb"),
        ({"group": "nation"}, "team"),
        ({"recommender": "svd"}, "Choose from als"),
        ({"recommender": "no_such_module:Model"}, "cannot be imported"),
        ({"recommender": object()}, "has no method fit"),
        ({"as_published": True}, "book's five"),
        ({"k": 0}, "`k` must"),
        ({"seed": -1}, "`seed` must"),
        ({"tolerance": float("nan")}, "`tolerance` must"),
        ({"method": "perturb", "max_harm": 1}, "harm budget"),
        ({"solver": "highs"}, "perturb"),
    ],
)
def test_bad_options_name_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        FairRecommender(**{"group": "team"} | options).fit(DATA)


@pytest.mark.parametrize("method", ["calibrated", "perturb"])
def test_numpy_numbers_are_as_good_as_pythons(method):
    def answers(whole):
        base, options = equirec.ALS(factors=whole(127)), {"k": whole(99), "folds": whole(2)}
        model = FairRecommender(base, group="team", method=method, **options).fit(DATA)
        return model.to_bytes(), model.recommend(n=whole(20)).rows()

    assert answers(np.int8) == answers(int)


def test_too_few_ratings_are_refused():
    with pytest.raises(InputError, match="too few"):
        FairRecommender(group="50-50").fit(tables()["ratings"].gather_every(400))


def test_a_run_on_ratings_imports_nothing_that_only_other_jobs_need():
    script = (
        "import sys, equirec\n"
        "model = equirec.FairRecommender(group='gender', folds=2).fit(equirec.sample())\n"
        "model.report.to_html(), model.to_bytes()\n"
        "print(*(name for name in sys.modules if name.startswith('equirec.')))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    parts = {part for name in done.stdout.split() for part in name.split(".")}
    assert "calibrated" in parts
    assert not parts & {"top_n", "study", "perturb", "assign", "blend", "audit_page"}


def test_cached_kernels_import_neither_the_compiler_nor_scipy():
    script = (
        "import runpy, sys\n"
        "runpy.run_module('tests.warm_up', run_name='__main__')\n"
        "print(*sys.modules)"
    )
    for _ in range(2):  # The first may have to compile.
        done = subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        )
    loaded = set(done.stdout.split())
    assert "equirec.compute.ranking.softmax" in loaded
    assert not loaded & {"scipy.linalg", "numba.np.arraymath", "numba.cpython.unicode"}
