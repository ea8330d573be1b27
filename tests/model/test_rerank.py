"""What `rerank` and a run on interactions choose, and how they judge it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import equirec
from equirec import InputError
from equirec.fairness.lists.cross_fitting import halves_of
from equirec.fairness.lists.options import RerankOptions
from equirec.fairness.lists.training import rerank_candidates
from equirec.progress import silent
from equirec.reading.loading import load_lists
from tests.model.rerank_cases import (
    USERS,
    dataset,
    figures,
    plain_shortfall,
    reranked,
    stepped,
    tables,
    trained,
    uneven_tables,
    uneven_tastes,
)

TABLES = tables()


def test_base_is_what_an_audit_finds_and_the_delivered_shortfall_is_that_of_the_lists():
    model, given = reranked(group="team"), dict(TABLES)
    audit = equirec.audit_lists(given.pop("candidates"), **given, group="team", providers="seller")
    assert all(audit[key] == value for key, value in model.report["held_out"]["base"].items())
    lists = model.recommend()
    assert lists.columns == ["user", "rank", "item", "score", "source"]
    assert len(lists.join(TABLES["candidates"], ["user", "item"])) == len(lists) == 10 * USERS
    found = plain_shortfall(lists, TABLES["history"], TABLES["items"])
    assert model.report["reranking"]["delivered"]["shortfall"] == pytest.approx(found)


def test_the_worst_served_group_keeps_its_gain_and_the_other_pays_for_exposure():
    report = equirec.rerank(**tables(noise=0.65), group="team", target="equal").report
    fair, best = (report["held_out"][v]["groupings"]["team"] for v in ("fair", "best"))
    assert report["reranking"]["strengths"]["team"]["a"] == 0
    assert report["reranking"]["strengths"]["team"]["b"] > 0
    assert fair["groups"]["a"]["ndcg"] == best["groups"]["a"]["ndcg"]
    assert fair["gap"]["percent"] < best["gap"]["percent"] * 0.7
    assert all(group["change"] > 0 for group in fair["baseline"]["groups"].values())
    assert report.groups["variant"].to_list() == ["base", "base", "fair", "fair", "best", "best"]
    assert (report.above(1_000), report.worse(0)) == ([], [])


@pytest.mark.parametrize("options", [{"group": "coin"}, {"group": "team", "objective": "accuracy"}])
def test_without_a_gap_to_level_no_attribute_changes_a_list(options):
    assert reranked(**options).report["reranking"]["levelled"] == []
    assert reranked(**options).recommend().equals(reranked().recommend())


def test_spend_is_the_share_of_the_gain_that_is_used_up():
    models = [reranked(spend=spend, providers="item", target="equal") for spend in (0, 4, 10)]
    (base, _), (best, _) = (figures(models[0], variant) for variant in ("base", "best"))
    found = [figures(model, "fair") for model in models]
    assert found[0] == figures(models[0], "best")
    assert found[0][1] > found[1][1] > found[2][1]
    for (quality, _), share in zip(found[1:], (0.04, 0.1), strict=True):
        assert (best - quality) / (best - base) == pytest.approx(share, abs=0.03)


def test_without_providers_only_enough_is_spent_to_hold_the_shortfall():
    model = equirec.FairRecommender("item-knn").fit(dataset())
    chosen = model.report["reranking"]
    assert (chosen["rule"], chosen["delivered"]["spec"]) == ("hold", "item")
    assert figures(model, "fair")[1] <= figures(model, "base")[1] + 0.01


@pytest.mark.parametrize("group", [["team"], ["team", "50-50"], []])
def test_the_feedback_of_the_judged_users_has_no_say_in_their_lists(group):
    given = dict(tables(noise=0.4))
    data = load_lists(given.pop("candidates"), as_candidates=True, **given)
    options, judged = (
        RerankOptions(group=group, providers="seller"),
        halves_of(np.ones(USERS, bool), 0),
    )
    feedback, random = data.feedback, np.random.default_rng(0)
    thinned = feedback.take(~judged[feedback.users] | (random.random(len(feedback)) < 0.3))
    first, second = (
        rerank_candidates(replace(data, feedback=each), options, silent).evidence.outcome.lists
        for each in (feedback, thinned)
    )
    for variant in ("fair", "best"):
        assert np.array_equal(first[variant][judged], second[variant][judged])
        assert not np.array_equal(first[variant][~judged], second[variant][~judged])


def test_large_data_is_chosen_on_a_sample_and_judged_on_everyone(monkeypatch):
    whole = reranked()
    monkeypatch.setattr("equirec.fairness.lists.cross_fitting.USERS_TO_CHOOSE_ON", 200)
    model = equirec.rerank(**TABLES, providers="seller")
    assert figures(model, "best") == figures(whole, "best")
    assert figures(model, "fair") == pytest.approx(figures(whole, "fair"), abs=0.015)
    found = plain_shortfall(model.recommend(), TABLES["history"], TABLES["items"])
    assert model.report["reranking"]["delivered"]["shortfall"] == pytest.approx(found)


def test_what_is_chosen_keeps_the_floor_where_one_group_pays_for_all_exposure():
    given = dict(tables(noise=0.3))
    given["candidates"] = equirec.ItemKNN().fit(given["history"]).recommend(n=100)
    model = equirec.rerank(**given, group="team", target="equal")
    base, fair = (
        equirec.audit_lists(lists, feedback=given["feedback"], users=given["users"], group="team")
        for lists in (model.recommend(fair=False), model.recommend())
    )
    assert model.report["reranking"]["strength"] > 0
    assert (fair.groups["ndcg"] > base.groups["ndcg"]).all()


def test_several_groupings_are_levelled_at_once():
    given = tables(noise=0.65)
    half = pl.when(pl.col("user") % 5 < 3).then(pl.lit("low")).otherwise(pl.lit("high"))
    given = given | {"users": given["users"].with_columns(half=half)}
    report = equirec.rerank(**given, group=["team", "half"], target="equal").report
    assert report["reranking"]["levelled"] == ["team", "half"]
    for spec in ("team", "half"):
        fair, best = (report["held_out"][v]["groupings"][spec] for v in ("fair", "best"))
        assert fair["gap"]["percent"] < 0.8 * best["gap"]["percent"]
    assert report.worse(0) == []


def test_a_base_that_the_blend_cannot_beat_keeps_its_order():
    offered = TABLES["candidates"].join(
        TABLES["feedback"].with_columns(hit=9), ["user", "item"], "left"
    )
    oracle = offered.select("user", "item", score=pl.col("score") + pl.col("hit").fill_null(0))
    model = equirec.rerank(**TABLES | {"candidates": oracle}, providers="seller")
    assert figures(model, "fair")[0] >= figures(model, "base")[0] - 0.002


@pytest.mark.parametrize("max_harm", [0, None, 10])
def test_without_feedback_the_lost_score_keeps_to_its_budget(max_harm):
    model, budget = reranked("feedback", max_harm=max_harm), 2 if max_harm is None else max_harm
    fair, base = (
        model.recommend(fair=fair).drop("score").join(TABLES["candidates"], ["user", "item"])
        for fair in (True, False)
    )
    best = TABLES["candidates"].group_by("user").agg(pl.col("score").top_k(10).sum())["score"].sum()
    assert base["score"].sum() == pytest.approx(best)
    lost = 100 * (1 - fair["score"].sum() / best)
    assert 0.6 * budget - 1e-9 <= lost <= 100 * model.report["reranking"]["score_lost"] + 1e-9
    assert 100 * model.report["reranking"]["score_lost"] <= budget
    assert model.report.verdict == ("reduced" if budget else "not_reduced")


def test_own_items_are_left_out_unless_repeats_are_allowed():
    again = TABLES["history"].unique("user", keep="first").with_columns(score=99.0)
    given = {"candidates": pl.concat([TABLES["candidates"], again]), "history": TABLES["history"]}
    without, allowed = (equirec.rerank(**given, repeats=each) for each in (False, True))
    assert without.report["reranking"]["repeats"] == {
        "candidates": USERS,
        "places": 0.1,
        "hits": None,
    }
    assert without.recommend().join(again, ["user", "item"]).is_empty()
    assert len(allowed.recommend().join(again, ["user", "item"])) == USERS


def test_a_run_delivers_what_its_report_says_and_reaches_beyond_its_base():
    model = trained(recommender="popular", group="coin")
    lists, plays = model.recommend(), pl.concat([TABLES["history"], TABLES["feedback"]])
    assert lists.join(plays, ["user", "item"]).is_empty()
    found = plain_shortfall(lists, plays, TABLES["items"])
    assert model.report["reranking"]["delivered"]["shortfall"] == pytest.approx(found)
    (base, before), (fair, after) = (figures(model, variant) for variant in ("base", "fair"))
    assert (fair > 1.3 * base, after < before / 4) == (True, True)
    popular = equirec.Popular().fit(plays).recommend()
    assert model.recommend(fair=False)["item"].equals(popular["item"])


@pytest.mark.parametrize(("timed", "split"), [(True, "time"), (True, "random"), (False, "random")])
def test_a_run_with_repeats_learns_that_users_come_back(timed, split):
    plays = pl.concat([TABLES["history"].gather_every(3)] * 3)
    moments = np.random.default_rng(0).integers(10**9, 2 * 10**9, len(plays))
    data = dataset(plays=plays.with_columns(timestamp=moments) if timed else plays)
    model = equirec.FairRecommender(repeats=True, split=split, n=3).fit(data)
    assert len(model.recommend().join(plays.unique(), ["user", "item"])) > 0.9 * 3 * USERS
    assert model.report["reranking"]["split"] == split


def test_the_same_at_any_thread_count(monkeypatch):
    monkeypatch.setenv("EQUIREC_THREADS", "3")
    again = equirec.rerank(**TABLES, group="team", providers="seller")
    monkeypatch.setenv("EQUIREC_THREADS", "1")
    assert again.to_bytes() == equirec.rerank(**TABLES, group="team", providers="seller").to_bytes()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 201}, "from 1 to 200"),
        ({"spend": 101}, "spend"),
        ({"feedback": None, "spend": 50}, "share of the gain"),
        ({"feedback": TABLES["feedback"].head(20)}, "at least 10"),
        ({"history": None}, "needs `history`"),
        ({"history": TABLES["candidates"].drop("score")}, "Every candidate is already"),
        ({"history": pl.concat([TABLES["history"], TABLES["feedback"]])}, "could have a hit"),
        ({"group": "user"}, "no grouping 'user'"),
        ({"providers": "maker"}, "no column 'maker'"),
    ],
)
def test_mistakes(changes, message):
    with pytest.raises(InputError, match=message):
        equirec.rerank(**TABLES | changes)


@pytest.mark.parametrize(
    ("options", "is_ratings", "message"),
    [
        ({"group": "team", "folds": 3}, False, "`folds` belongs to ratings"),
        ({"group": "team", "recommender": "als"}, False, "recommenders are blend"),
        ({"method": "perturb", "spend": 5}, False, "`spend` belongs to interactions"),
        ({"group": "gender", "providers": "item"}, True, "`providers` belongs to interactions"),
        ({"group": "gender", "recommender": equirec.Blend()}, True, "implicit=True"),
        ({}, True, "On ratings, `group` must say"),
    ],
)
def test_an_option_of_the_other_kind_of_data_is_refused(options, is_ratings, message):
    with pytest.raises(InputError, match=message):
        equirec.FairRecommender(**options).fit(equirec.sample() if is_ratings else dataset())


@pytest.mark.parametrize("job", ["run", "rerank"])
def test_steps_close_a_gap_that_the_blend_would_widen(job):
    fair, accurate = (stepped(job, objective=each).report for each in ("fairness", "accuracy"))
    assert gap(accurate, "fair") > gap(accurate, "base") + 15
    assert gap(fair, "fair") < gap(fair, "base") / 3
    changes = fair["held_out"]["fair"]["groupings"]["team"]["baseline"]["groups"]
    assert min(group["change"] for group in changes.values()) > 10
    steps = fair["reranking"]["steps"]["team"]
    assert steps["b"] < steps["a"] == 1
    assert accurate["reranking"]["steps"]["team"] == {"a": 1, "b": 1}


def test_a_group_that_the_blend_serves_worse_keeps_the_base():
    model = equirec.FairRecommender(group="team", providers="seller").fit(uneven_tastes(3000, 11))
    assert model.report["reranking"]["steps"]["team"]["a"] == 0
    lists = (model.recommend(range(0, 3000, 3), fair=fair)["item"] for fair in (True, False))
    assert next(lists).equals(next(lists))


def test_large_data_is_judged_with_its_steps(monkeypatch):
    monkeypatch.setattr("equirec.fairness.lists.cross_fitting.USERS_TO_CHOOSE_ON", 500)
    report = stepped.__wrapped__("run").report
    assert gap(report, "fair") < gap(report, "base") / 2 < gap(report, "best") / 3


def gap(report, variant):
    return report["held_out"][variant]["groupings"]["team"]["gap"]["percent"]


def test_a_grouping_of_many_small_and_equal_groups_changes_no_step():
    plays, members = uneven_tables()
    members["users"]["city"] = np.random.default_rng(0).integers(40, size=600).astype(str)
    model = equirec.FairRecommender("popular", group=["city", "team"], providers="seller")
    report = model.fit(equirec.load(plays, **members)).report
    assert report["reranking"]["levelled"] == ["team"]
    assert gap(report, "fair") < gap(report, "base") / 2


def test_users_in_no_group_are_treated_as_the_average_user():
    plays, members = uneven_tables(3000)
    members["users"] = pl.DataFrame(members["users"])[900:]
    model = equirec.FairRecommender("popular", group="team").fit(equirec.load(plays, **members))
    a, b, none = model.trained.adjustment.steps
    assert b < none < a
    assert model.report["reranking"]["ungrouped"] == 900


def test_a_gap_that_clearly_widened_is_called_so():
    report = stepped("run", objective="accuracy").report
    assert report.verdict == "not_reduced"
    assert report.page().verdict.startswith('By "team", the gap widened')
