"""The audit of lists, against plain Python and planted truths."""

import json
import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equirec
from equirec.data.sample import play_tables
from tests.model.list_cases import case, pairs, planted


def by_user(rows):
    found = {}
    for user, item in rows.select("user", "item").rows():
        found.setdefault(user, []).append(item)
    return found


def scores(listed, chosen, n):
    ranks = [rank for rank, item in enumerate(listed[:n], 1) if item in chosen]
    ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(n, len(chosen)) + 1))
    return {
        "ndcg": sum(1 / math.log2(rank + 1) for rank in ranks) / ideal,
        "precision": len(ranks) / n,
        "recall": len(ranks) / len(chosen),
        "hit_rate": float(bool(ranks)),
    }


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 7))
def test_every_figure_of_quality_equals_plain_pythons(seed, n):
    tables = case(seed, 60)
    report = equirec.audit_lists(**tables, n=n, group="team", click_rate=False)
    lists, later, past = (by_user(tables[name]) for name in ("lists", "feedback", "history"))
    expected = {user: scores(lists.get(user, []), set(items), n) for user, items in later.items()}

    rows = {row["user"]: row for row in report.by_user().iter_rows(named=True)}
    assert rows.keys() == lists.keys() | later.keys()
    for user, row in rows.items():
        values = expected.get(user, dict.fromkeys(("ndcg", "precision", "recall", "hit_rate")))
        assert {name: row[name] for name in values} == pytest.approx(values, abs=1e-12)

    counts = Counter(item for items in past.values() for item in items)
    ranking = sorted(counts, key=lambda item: (-counts[item], item))
    teams = dict(tables["users"].rows())
    for team, group in report["groupings"]["team"]["groups"].items():
        judged, listed = ([u for u in users if teams[u] == team] for users in (later, lists))
        popular = [[i for i in ranking if i not in past.get(u, ())] for u in judged]
        both = [u for u in listed if u in past]
        own, shown = (
            np.mean([np.mean([counts[i] for i in items[u][:most]]) for u in both])
            for items, most in ((past, None), (lists, n))
        )
        figures = {
            "users": len(judged),
            "ndcg": np.mean([expected[u]["ndcg"] for u in judged]),
            "without_list": len(set(judged) - set(listed)),
            "without_feedback": np.mean([u not in later for u in listed]),
            "popular": np.mean(
                [scores(p, later[u], n)["ndcg"] for u, p in zip(judged, popular, strict=True)]
            ),
            "popularity_lift": 100 * (shown / own - 1),
        }
        assert {name: group[name] for name in figures} == pytest.approx(figures)


@pytest.mark.parametrize("target", ["demand", "catalogue", "equal"])
def test_exposure_equals_plain_pythons(target):
    tables = case(1, 60)
    report = equirec.audit_lists(**tables | {"feedback": None}, providers="seller", target=target)
    sellers = {item: seller for item, seller in tables["items"].rows() if seller}
    shown = dict.fromkeys(sellers.values(), 0.0)
    for item, rank in tables["lists"].select("item", "rank").rows():
        if item in sellers:
            shown[sellers[item]] += 1 / math.log2(rank + 1)
    counted = {"demand": tables["history"]["item"], "catalogue": sellers}.get(target)
    due = Counter([*shown] if counted is None else (sellers[i] for i in counted if i in sellers))
    gaps = {s: due[s] / due.total() - shown[s] / sum(shown.values()) for s in shown}
    amounts = np.array([*shown.values()])

    figures, table = report["providers"], report.by_provider()
    assert figures["shortfall"] == pytest.approx(sum(max(0, gap) for gap in gaps.values()))
    distances = np.abs(amounts[:, None] - amounts).mean()
    assert figures["gini"] == pytest.approx(distances / 2 / amounts.mean())
    assert figures["never_shown"] == np.count_nonzero(amounts == 0) > 0
    assert gaps[figures["below"][0]["provider"]] == pytest.approx(max(gaps.values()))
    assert gaps[figures["above"][0]["provider"]] == pytest.approx(min(gaps.values()))
    assert dict(table.select("provider", "exposure").rows()) == pytest.approx(shown)
    assert report.verdict == "too_little_data"


def test_80_20_sets_the_most_popular_fifth_against_the_rest():
    history = [{"user": u, "item": i} for i in range(10) for u in range(10 - i)]
    lists = [{"user": u, "item": 1, "rank": 1} for u in range(10)]
    table = equirec.audit_lists(lists, history=history, providers="80-20").by_provider()
    assert table.select("provider", "items", "share", "target").rows() == [
        ("other 80%", 8, 0, pytest.approx(36 / 55)),
        ("most popular 20%", 2, 1, pytest.approx(19 / 55)),
    ]


def test_like_for_like_is_a_regression_on_deciles_and_the_log():
    report = equirec.audit_lists(**planted(1000, activity=(4, 12)), group="team")
    rows = report.by_user().drop_nulls("ndcg")
    counts, is_a = rows["feedback"].to_numpy(), (rows["group:team"] == "a").to_numpy()
    edges = np.quantile(counts, np.arange(1, 10) / 10, method="inverted_cdf")
    controls = np.column_stack((counts[:, None] > edges, np.log(counts)))
    design = np.column_stack((is_a, ~is_a, controls - controls.mean(axis=0)))
    expected = np.linalg.lstsq(design, rows["ndcg"].to_numpy())[0][:2]
    assert report.groups["like_for_like"].to_list() == pytest.approx(expected)


def test_activity_alone_is_no_gap_and_hides_none():
    alike = equirec.audit_lists(**planted(2000, activity=(4, 12)), group=["team", "80-20"])
    team, activity = alike["groupings"].values()
    assert (team["verdict"], team["raw"]["verdict"]) == ("no_detectable_gap", "gap")
    assert (team["controlled_for"], activity["controlled_for"]) == ("feedback", None)
    assert "made from activity" in str(alike)

    # Team b chooses more, which lifts its raw mean above a's, and is served worse.
    tables = planted(2000, activity=(4, 12), chances=(0.3, 0.22))
    team = equirec.audit_lists(**tables, group="team")["groupings"]["team"]
    assert (team["verdict"], team["gap"]["worst"], team["raw"]["gap"]["worst"]) == ("gap", "b", "a")


def test_groups_with_no_activity_in_common_get_no_verdict():
    lists = [{"user": u, "item": i, "rank": i + 1} for u in range(200) for i in range(10)]
    later = [{"user": u, "item": 5 * i} for u in range(200) for i in range(3 + 9 * (u % 2))]
    report = equirec.audit_lists(lists, feedback=later, group="50-50")
    assert (report.verdict, report["groupings"]["50-50"]["comparable"]) == (
        "too_little_data",
        False,
    )
    assert "cannot be compared like for like" in report.page().verdict


def test_clicks_on_the_lists_are_a_click_rate():
    tables = planted(1500, chances=(0.1, 0.2))
    clicks = tables["feedback"].join(tables["lists"], ["user", "item"]).select("user", "item")
    report = equirec.audit_lists(**tables | {"feedback": clicks}, group="team")
    team = report["groupings"]["team"]
    assert (team["measure"], team["controlled_for"]) == ("precision", "history")
    assert report["all"]["users"] == 1500 > clicks["user"].n_unique()
    assert report["all"]["precision"] == pytest.approx(len(clicks) / 15_000)
    assert team["gap"]["worst"] == "a"
    assert 0 < team["gap"]["interval"][0] < 100 < team["gap"]["interval"][1]
    assert "clicks on the lists themselves" in " ".join(report.page().summary)


def test_a_ranking_of_the_whole_catalogue_is_not_taken_for_what_was_shown():
    lists = [{"user": u, "item": i, "score": -i} for u in range(30) for i in range(60)]
    later = [{"user": u, "item": (7 * u + i) % 60} for u in range(30) for i in range(3)]
    assert not equirec.audit_lists(lists, feedback=later)["click_rate"]


def test_a_baseline_is_paired_and_gated():
    tables = planted(1000)
    is_a = pl.col("user") % 2 == 0
    halved = tables["lists"].filter(~is_a | (pl.col("rank") <= 5))
    arguments = tables | {"lists": halved, "baseline": tables["lists"], "measure": "recall"}
    report = equirec.audit_lists(**arguments, group="team")
    change = report["groupings"]["team"]["baseline"]
    low, high = change["groups"]["a"]["change_interval"]
    assert low < -50 < high < -40
    assert change["groups"]["b"]["change"] == 0 < change["gap_change"]["interval"][0]
    assert (report.worse(40), report.worse(60)) == (["team"], [])
    worse = equirec.audit_lists(**arguments)
    assert worse.failures(worse=10)
    reopened, limits = equirec.Report(worse.to_dict()), {"worse": 10, "shortfall": 0}
    assert reopened.failures(**limits) == worse.failures(**limits)
    assert report["providers"]["baseline"]["shortfall"] != report["providers"]["shortfall"]


def test_a_group_without_a_hit_has_an_interval_above_zero():
    tables = planted(24, chances=(0, 0.4))
    group = equirec.audit_lists(**tables, group="team")["groupings"]["team"]["groups"]["a"]
    assert group["hit_rate_interval"] == pytest.approx([0, 1.96**2 / (12 + 1.96**2)])


def test_the_order_of_rows_and_the_threads_change_nothing(monkeypatch):
    tables = case(3, 80)
    first = equirec.audit_lists(**tables, group="team", providers="seller")
    monkeypatch.setenv("EQUIREC_THREADS", "1")
    shuffled = {name: t.sample(fraction=1, shuffle=True, seed=0) for name, t in tables.items()}
    second = equirec.audit_lists(**shuffled, group="team", providers="seller")
    assert first.to_json() == second.to_json()
    assert equirec.Report(json.loads(first.to_json())).to_html() == first.to_html()


def test_users_with_only_a_list_are_grouped():
    tables = case(0, 40)
    report = equirec.audit_lists(
        tables["lists"], users=tables["users"], group="team", target="equal"
    )
    assert report.groups["users"].sum() == tables["lists"]["user"].n_unique()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"group": "user"}, "no grouping 'user'"),
        ({"group": "item:seller"}, "providers='seller'"),
        ({"providers": "shop"}, "The items have the columns: seller"),
        ({"providers": "70-20"}, "add up to 100"),
        ({"history": None, "feedback": None}, "Give `history`"),
        ({"history": None, "feedback": None, "group": "95-5"}, "give `history`"),
        ({"measure": "auc"}, "ndcg, precision, recall, hit_rate"),
        ({"target": "sales"}, "demand, catalogue, equal"),
        ({"n": 0}, "from 1 to 1,000"),
        ({"feedback": case(0, 40)["history"]}, "also in the history"),
    ],
)
def test_what_cannot_be_audited_is_refused(changes, message):
    with pytest.raises(equirec.InputError, match=message):
        equirec.audit_lists(**case(0, 40) | changes)


def test_the_sample_has_one_real_gap_and_one_of_activity():
    tables = play_tables()
    top = tables["history"]["item"].value_counts().top_k(10, by=["count", "item"])
    lists = tables["users"].select("user").join(top.rename({"count": "score"}), how="cross")
    groupings = equirec.audit_lists(lists, **tables, group=["gender", "plan"])["groupings"]
    assert (groupings["gender"]["verdict"], groupings["gender"]["gap"]["worst"]) == ("gap", "F")
    assert groupings["plan"]["verdict"] == "no_detectable_gap"
    assert groupings["plan"]["raw"]["verdict"] == "gap"


def summary(report):
    page = report.page()
    return " ".join((page.verdict, *page.summary))


def test_providers_that_are_never_shown_are_named_however_little_they_are_due():
    tables = planted(200)
    sellers = pl.DataFrame({"item": range(202), "seller": [*range(10)] * 20 + [77, 88]})
    tables["history"] = pl.concat([tables["history"], pairs([(0, 201)])])
    report = equirec.audit_lists(**tables, items=sellers, providers="seller")
    assert [each["provider"] for each in report["providers"]["unshown"]] == ["88", "77"]
    assert '2 of 12 providers are never shown: "88" and "77".' in summary(report)


def test_lists_without_a_hit_have_not_narrowed_the_gap():
    tables = planted(200, chances=(0.1, 0.4))
    missing = tables["lists"].with_columns(pl.col("item") + 200 * (pl.col("user") > 0))
    tables["feedback"] = tables["feedback"].filter(pl.col("user") > 0)
    for sides in ((missing, tables["lists"]), (tables["lists"], missing)):
        both = dict(zip(("lists", "baseline"), sides, strict=True))
        report = equirec.audit_lists(**tables | both, group="team")
        assert report["groupings"]["team"]["baseline"]["gap_change"] is None


def test_the_summary_says_who_is_missing_from_a_comparison():
    tables, user = planted(200), pl.col("user")
    assert "no feedback" not in summary(equirec.audit_lists(**tables, group="team"))
    tables["feedback"] = tables["feedback"].filter(user % 4 > 0)
    report = equirec.audit_lists(
        **tables, group="team", baseline=tables["lists"].filter(user < 160)
    )
    assert '50.0% of "a" have no feedback, against 0.0% of "b"' in summary(report)
    assert "The baseline has no list for 30 of them" in summary(report)


def test_popularity_bias_is_told_by_group_without_feedback():
    history = pairs([(user, item) for user in range(80) for item in (0, 1 + user)])
    lists = pairs([(user, 0 if user % 2 else 1, 1) for user in range(80)], "rank")
    teams = pl.DataFrame({"user": range(80), "team": ["a", "b"] * 40})
    report = equirec.audit_lists(lists, history=history, users=teams, group="team")
    assert 'runs from -97.5% for "a" to +97.5% for "b"' in summary(report)


def test_slips_in_the_tables_are_pointed_out():
    tables = planted(200)
    leaky = tables | {"history": pl.concat([tables["history"], tables["feedback"]])}
    assert "history ends before the feedback" in summary(equirec.audit_lists(**leaky))
    for table in ("history", "feedback"):
        favourite = pairs([(user, 300) for user in range(200) if user % 2 == (table == "history")])
        tables[table] = pl.concat([tables[table], favourite])
    assert "same ids" not in summary(equirec.audit_lists(**tables))
    tables["lists"] = tables["lists"].with_columns(pl.col("item") + 190)
    assert "which is more. Check that" in summary(equirec.audit_lists(**tables))
