"""Floors, visits, several columns of providers and a kept order, judged from the saved lists."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import equirec
from equirec import InputError
from equirec.data.sample import play_tables
from equirec.fairness.lists.options import parse_floors
from tests.model.rerank_cases import ITEMS, USERS, dataset, tables, uneven_tables

WORTH = 1 / (pl.col("rank") + 1).log(2) * pl.col("trips")


@cache
def shop(seed=0, noise=0.8):
    given, is_small = tables(seed, noise), pl.col("seller").str.slice(1).cast(int) < 10
    trips = np.random.default_rng(seed).pareto(1.5, USERS).clip(max=30).round() + 1
    size = pl.when(is_small).then(pl.lit("Small")).otherwise(pl.lit("large"))
    items = given["items"].with_columns(size=size, brand=pl.col("item") % 7)
    return given | {"users": given["users"].with_columns(trips=trips), "items": items}


def shown(lists, column, over_trips=False):
    """Each value's share of the exposure."""
    users = shop()["users"] if over_trips else shop()["users"].with_columns(trips=1)
    sums = (
        lists.join(shop()["items"], "item").join(users, "user").group_by(column).agg(w=WORTH.sum())
    )
    return dict(zip(sums[column], sums["w"] / sums["w"].sum(), strict=True))


def shortfall(lists, column, over_trips=False):
    shares = shown(lists, column, over_trips)
    due = shop()["history"].join(shop()["items"], "item")[column].value_counts(normalize=True)
    return sum(max(0, target - shares.get(name, 0)) for name, target in due.rows())


@pytest.mark.parametrize(
    "options", [{}, {"group": "team"}, {"keep_order": True}, {"feedback": None}]
)
def test_floors_hold_over_visits_in_the_saved_lists(options):
    floors = {"size=small": 35, "brand=3": 20}
    model = equirec.rerank(**shop() | options, floors=floors, visits="trips", max_harm=0)
    lists, figures = (
        equirec.Reranker.from_bytes(model.to_bytes()).recommend(),
        model.report["floors"],
    )
    for (name, asked), key in zip(floors.items(), [("size", "Small"), ("brand", 3)], strict=True):
        share = shown(lists, key[0], over_trips=True)[key[1]]
        before = shown(model.recommend(fair=False), key[0], over_trips=True).get(key[1], 0)
        assert asked / 100 <= share
        assert (figures[name]["base"], figures[name]["delivered"]) == pytest.approx((before, share))
    assert figures["size=small"]["delivered"] < 0.36
    assert 0 < figures["size=small"]["cost"] < 0.3


def test_a_floor_beyond_the_candidates_says_how_near_it_came():
    model = equirec.rerank(**shop(), floors={"seller=s8": 90})
    figures = model.report["floors"]["seller=s8"]
    assert figures["delivered"] == pytest.approx(shown(model.recommend(), "seller")["s8"])
    assert figures["delivered"] == pytest.approx(figures["reachable"])
    assert figures["reachable"] < figures["asked"] == 0.9


def test_a_run_finds_candidates_for_a_floor():
    plays = pl.concat([shop()["history"], shop()["feedback"]])
    data = equirec.load(plays, items=shop()["items"])
    model = equirec.FairRecommender(floors={"seller=s0": 15}).fit(data)
    assert shown(model.recommend(), "seller")["s0"] == pytest.approx(0.15, abs=0.005)


def test_the_floor_for_new_items_lifts_those_that_come_later():
    rare = {"user": np.arange(USERS), "item": ITEMS + np.arange(USERS) % 9, "score": 0.01}
    given = shop() | {"candidates": pl.concat([shop()["candidates"], pl.DataFrame(rare)])}
    models = equirec.rerank(**given), equirec.rerank(**given, floors={"new": 8})
    assert models[1].report["floors"]["new"]["delivered"] >= 0.08
    offered = [*shop()["candidates"].filter(user=1)["item"], "just out"]
    places = [
        [each.item for each in model.for_user(1).recommend(99, candidates=offered)].index(
            "just out"
        )
        for model in models
    ]
    assert places[1] < 10 < places[0]


def test_exposure_is_priced_and_reported_over_visits():
    options = {"providers": "size", "target": "equal", "spend": 100}
    once, counted = (equirec.rerank(**shop(), **options, visits=v) for v in ("none", "trips"))
    small = shown(counted.recommend(), "size", over_trips=True)["Small"]
    assert counted.report["reranking"]["delivered"]["shortfall"] == pytest.approx(abs(0.5 - small))
    on_paper = shown(once.recommend(), "size", over_trips=True)["Small"]
    assert abs(small - 0.5) < 0.002 < abs(on_paper - 0.5)


def test_a_user_keeps_their_visits_when_they_come_back():
    model = equirec.rerank(**shop(), providers="seller", visits="trips")
    later = model.with_interactions({"user": [USERS], "item": [1]})
    assert later.recommend(range(USERS)).drop("score").equals(model.recommend().drop("score"))


def test_several_columns_are_mended_at_once():
    model = equirec.rerank(**shop(), providers=["seller", "brand"])
    alone = equirec.rerank(**shop(), providers="seller").recommend()
    for column, figures in model.report["reranking"]["delivered"]["columns"].items():
        assert figures["shortfall"] == pytest.approx(shortfall(model.recommend(), column))
        assert figures["shortfall"] < figures["baseline"]["shortfall"] / 2
    assert shortfall(model.recommend(), "brand") < shortfall(alone, "brand")


def test_a_kept_order_follows_the_callers_scores_and_is_judged_by_the_feedback():
    backwards = shop()["candidates"].with_columns(score=1 / pl.col("score"))
    model = equirec.rerank(**shop() | {"candidates": backwards}, group="team", keep_order=True)
    fair, base = (
        model.recommend(fair=each).drop("score").join(backwards, ["user", "item"])
        for each in (True, False)
    )
    assert 0.98 <= fair["score"].sum() / base["score"].sum() < 0.99
    audit = equirec.audit_lists(model.recommend(), feedback=shop()["feedback"])
    assert model.report["held_out"]["fair"]["all"]["ndcg"] == pytest.approx(audit["all"]["ndcg"])


def test_a_kept_order_counts_its_loss_over_visits():
    model = equirec.rerank(**shop(), providers="seller", keep_order=True, visits="trips")
    lists = (model.recommend(fair=fair).drop("score") for fair in (True, False))
    scored = (
        each.join(shop()["candidates"], ["user", "item"]).join(shop()["users"], "user")
        for each in lists
    )
    fair, base = ((each["score"] * each["trips"]).sum() for each in scored)
    assert 0.98 <= fair / base < 0.99


def test_a_model_that_rescores_can_keep_the_order_of_later_candidates():
    model, offered = equirec.rerank(**shop(), spend=0), shop()["candidates"].filter(user=3)[::-1]
    kept = model.for_user(3).recommend(60, candidates=offered["item"].to_list(), keep_order=True)
    assert [each.item for each in kept] == offered["item"].to_list()
    ranked = offered.drop("score").with_row_index("rank", 1)
    assert model.recommend(n=60, candidates=ranked, keep_order=True)["item"].equals(offered["item"])


def test_the_order_is_judged_where_the_lists_hold_all_candidates():
    given = shop() | {
        "feedback": shop()["feedback"].join(shop()["candidates"], ["user", "item"], "semi")
    }
    held_out = equirec.rerank(**given, n=60).report["held_out"]
    assert held_out["fair"]["measure"] == "ndcg"
    assert held_out["fair"]["all"]["ndcg"] > 1.1 * held_out["base"]["all"]["ndcg"]


def test_other_halves_deliver_the_same_and_what_was_judged():
    reports = [
        equirec.rerank(**shop(noise=0.6), group="team", providers="seller", seed=s).report
        for s in range(5)
    ]
    found = [r["reranking"]["delivered"]["shortfall"] for r in reports]
    assert np.ptp(found + [r["held_out"]["fair"]["providers"]["shortfall"] for r in reports]) < 0.03


def test_an_attribute_is_used_only_beside_a_verdict_on_its_gap():
    for noise in (0.6, 0.7, 0.8, 0.9, 1.0):
        report = equirec.rerank(**tables(noise=noise), group="team", providers="seller").report
        has_gap = report["held_out"]["best"]["groupings"]["team"]["verdict"] == "gap"
        assert report["reranking"]["levelled"] == ["team"] * has_gap
        assert not has_gap or report.verdict in ("reduced", "not_reduced")


@pytest.mark.parametrize(("days", "split"), [(None, "random"), (1, "random"), (90, "time")])
def test_interactions_are_split_by_time_if_they_have_an_order(days, split):
    plays = pl.concat([tables()["history"], tables()["feedback"]])
    moments = 10**9 + 86_400 * np.random.default_rng(0).integers(days or 1, size=len(plays))
    model = equirec.Reranker().fit(
        dataset(plays=plays.with_columns(timestamp=moments) if days else plays)
    )
    assert model.report["reranking"]["split"] == split
    assert (model.trained.ranker.parts.clock is not None) == (split == "time")


def test_floors_as_they_are_typed():
    texts = ["size=small:25%", " time=12:30 : 7,5 ", "new:0.5%"]
    assert parse_floors(texts) == {"size=small": 25, "time=12:30": 7.5, "new": 0.5}
    for wrong in (["size=small"], ["size=small:0.25"], ["25%"], ["new:5%", "new:6%"]):
        with pytest.raises(InputError, match="floor"):
            parse_floors(wrong)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"floors": {"size=tiny": 5}}, "Its values: Small, large|Its values: large, Small"),
        ({"floors": {"small": 5}}, "COLUMN=VALUE"),
        ({"floors": {"size=small": 60, "Size=large": 50}}, "more than 100%"),
        ({"floors": {"size=small": float("nan")}}, "from 0 to 100"),
        ({"floors": ["size=small"]}, "mapping"),
        ({"visits": "team"}, "as a number"),
        ({"keep_order": True, "spend": 10}, "share of the gain"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(InputError, match=message):
        equirec.rerank(**shop(), **options)


def gaps(report, variant):
    return {k: v["gap"]["percent"] for k, v in report["held_out"][variant]["groupings"].items()}


def test_two_independent_gaps_are_both_closed():
    plays, members = uneven_tables(3000)
    is_late = np.arange(3000) % 2 == 0
    # Half of each team also plays some songs at random.
    strays = np.random.default_rng(0).integers(ITEMS, size=len(plays))
    is_stray = is_late[plays["user"]] & (np.arange(len(plays)) % 4 == 0)
    plays = plays.with_columns(item=np.where(is_stray, strays, plays["item"])).unique()
    members["users"]["shift"] = np.where(is_late, "late", "early")
    model = equirec.FairRecommender("popular", group=["team", "shift"], providers="seller")
    report = model.fit(equirec.load(plays, **members)).report
    assert all(gaps(report, "fair")[k] < 0.4 * gap for k, gap in gaps(report, "best").items())


def test_the_luck_of_a_few_users_does_not_set_the_level():
    given = tables(noise=0.65)
    few = pl.when(pl.col("user") % 5 > 2, pl.col("user") < 100).then(
        pl.format("c{}", pl.col("user") // 15)
    )
    users = given["users"].with_columns(team=few.otherwise("team"))
    plain, split = (
        equirec.rerank(**given | {"users": each}, group="team", target="equal").report
        for each in (given["users"], users)
    )
    quality = [each["held_out"]["fair"]["all"]["ndcg"] for each in (plain, split)]
    assert quality[1] > 0.98 * quality[0]


def test_halves_try_the_policy_that_all_users_choose():
    reports = [equirec.rerank(**tables(noise=0.85), group="team", seed=s).report for s in range(6)]
    halves = [bool(half["levelled"]) for each in reports for half in each["reranking"]["halves"]]
    assert all(each["reranking"]["levelled"] for each in reports)
    assert sum(halves) >= 10


def test_by_default_the_shortfall_of_a_base_that_is_kind_to_rare_items_is_held():
    offered = equirec.rerank(**tables(), providers="item", spend=30).recommend(n=60)
    model = equirec.rerank(
        **tables() | {"candidates": offered["user", "item", "rank"]}, max_harm=20
    )
    held_out, saved = model.report["held_out"], model.report["reranking"]["delivered"]
    assert held_out["best"]["providers"]["shortfall"] > saved["baseline"]["shortfall"] + 0.05
    assert saved["shortfall"] == pytest.approx(saved["baseline"]["shortfall"], abs=0.015)


def test_active_users_do_not_pay_for_all_of_the_exposure():
    plays = play_tables()
    offered = equirec.Popular().fit(plays["history"]).recommend(n=100)
    options = {"group": "plan", "objective": "accuracy", "providers": "artist"}
    held_out = equirec.rerank(offered, **plays, **options).report["held_out"]
    fair, best = (held_out[v]["groupings"]["plan"]["groups"] for v in ("fair", "best"))
    lost = {plan: best[plan]["ndcg"] - fair[plan]["ndcg"] for plan in fair}
    assert lost["premium"] < 3.6 * lost["free"]
