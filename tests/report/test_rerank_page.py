"""The summary of a re-ranking follows from its figures, whatever they are."""

import copy
import re

import numpy as np
import polars as pl
import pytest

import equirec
from equirec.report import words
from equirec.report.layout import PlotChart
from tests.model.rerank_cases import reranked, tables


def drawn(seed):
    """A report on a few users, with a base of any strength and any options."""
    random, given = np.random.default_rng(seed), dict(tables(noise=[0.4, 1][seed % 2]))
    users = pl.col("user") < random.choice([12, 40, 200])
    given |= {name: given[name].filter(users) for name in ("candidates", "history", "feedback")}
    offered = given["candidates"].join(
        given["feedback"].with_columns(hit=1), ["user", "item"], "left"
    )
    score = pl.col("score") + random.choice([0, 0.5, 9]) * pl.col("hit").fill_null(0)
    depth = pl.int_range(pl.len()).over("user") < random.choice([4, 12, 60])
    given["candidates"] = (
        offered.sort("user", "score", descending=True).filter(depth).select("user", "item", score)
    )
    options = {
        "group": [None, "team", ["team", "coin"], "50-50"][random.integers(4)],
        "providers": random.choice([None, "seller", "80-20"]),
        "max_harm": random.choice([None, 0, 40]),
        "spend": random.choice([None, 0, 100]),
    }
    if seed % 6 == 5:
        given["feedback"] = options["spend"] = None
    return equirec.rerank(**given, **options).report


@pytest.mark.parametrize("seed", range(24))
def test_the_summary_follows_from_the_figures(seed):
    report = drawn(seed)
    page, chosen, (base, fair, best) = (
        report.page(),
        report["reranking"],
        report["held_out"].values(),
    )
    said = " ".join([page.verdict, *page.summary])
    assert not re.search(r"\b(nan|None|inf)\b", str(report) + said)
    assert "A/B test" in report.to_html()

    delivered = chosen["delivered"]
    before, left = delivered["baseline"]["shortfall"], delivered["shortfall"]
    sizes = f"from {words.share(before)} to {words.share(left)}"
    differ = words.share(before) != words.share(left)
    assert (f" fell {sizes}" in page.verdict) == (differ and left < before)
    assert (f" rose {sizes}" in page.verdict) == (left >= before + 0.005) == ("Remedy:" in said)
    assert " rose from " not in said or page.tone == "warning"
    counts = f"{delivered['baseline']['below_target']} → {delivered['below_target']}"
    assert counts in [tile.value for tile in page.headlines]
    for most in delivered["change"]["most_gained"][:1] + delivered["change"]["most_lost"][:1]:
        assert f'"{most["provider"]}"' in said
    assert not re.search("NDCG|spent|price", said.partition("Terms:")[0])
    assert chosen["least_shortfall"] <= left + 1e-9
    assert ("cannot mend" in said) == (
        chosen["least_shortfall"] >= max(0.01, left / 4, chosen["delivered"]["random_shortfall"])
    )
    assert ("no feedback" in said) == ("ndcg" not in base["all"])
    if "ndcg" not in base["all"]:
        return

    for spec, verdict in report["verdicts"].items():
        gaps = [block["groupings"][spec]["gap"] for block in (base, fair)]
        had_gap = base["groupings"][spec]["verdict"] == "gap"
        is_said = re.search(f'By "{spec}", (the gap was reduced|nearly all of)', page.verdict)
        assert bool(is_said) == (verdict == "reduced" and had_gap)
        assert verdict != "reduced" or gaps[1]["percent"] < gaps[0]["percent"]
    changes = [
        group["after"] / group["before"]
        for grouping in fair["groupings"].values()
        for group in grouping["baseline"]["groups"].values()
        if group["before"]
    ]
    assert ("No group's lists measure worse" in said) == (
        bool(fair["groupings"]) and min(changes, default=1) > 0.9995
    )
    popular, least = base["all"].get("popular", 0), min(b["all"]["ndcg"] for b in (base, fair))
    if abs(popular - least) > 0.01 * least:
        assert ("most popular items scores" in said) == (popular > least)
    is_little = not chosen["blend"] or best["all"]["ndcg"] < 1.03 * base["all"]["ndcg"]
    assert ("little gain to share" in said) == is_little
    assert ("treat users by" in said) == bool(chosen["levelled"])
    assert "gives up most" not in said or chosen["levelled"]
    overall = fair["all"]["baseline"]["groups"]["all"]
    is_clear = overall["change_interval"] and overall["change_interval"][1] < 0
    is_harm = bool(is_clear) or (overall["change"] or 0) <= -5
    assert ("users as a whole" in page.verdict) == is_harm
    assert not is_harm or page.tone != "good"


def edited():
    """A document to change, with two columns of providers."""
    document = reranked(group="team").report.to_dict()
    delivered = document["reranking"]["delivered"]
    other = copy.deepcopy(delivered) | {"spec": "brand"}
    delivered["columns"] = {"seller": dict(delivered), "brand": other}
    return document, other


def test_the_top_of_the_page_and_its_limit_go_by_every_column_of_the_delivered_lists():
    document, brand = edited()
    brand["shortfall"] = 0.987
    for block in document["held_out"].values():
        block["providers"]["shortfall"] = 0.999
    report = equirec.Report(document)
    page = report.page()
    assert re.match(r"Some providers move further .* by brand rose from \S+ to 98.7%", page.verdict)
    assert page.tone == "warning"
    assert " 99.9%" not in repr((page.verdict, page.summary, page.headlines))
    assert {"Exposure by seller", "Exposure by brand"} <= {each.title for each in page.sections}
    assert report.failures(shortfall=98) == [
        "the shortfall by brand is 98.7%, above the limit of 98%"
    ]
    assert not report.failures(shortfall=99)


def test_harm_comes_before_a_gap_that_was_reduced():
    document, _ = edited()
    document["verdict"] = document["verdicts"]["team"] = "reduced"
    groups = document["held_out"]["fair"]["groupings"]["team"]["baseline"]["groups"]
    groups["b"] |= {"change": -18.0, "change_interval": [-22.0, -14.0]}
    page = equirec.Report(document).page()
    assert page.verdict.startswith('The lists got worse for "b" (-18.0%). By "team", ')
    assert page.tone == "warning"


@pytest.mark.parametrize(
    ("delivered", "reachable", "why"),
    [
        (0.2499, 0.6, None),
        (0.2, 0.2, "5.0 points short. The candidates hold too few such items"),
        (0.2, 0.6, "5.0 points short. The candidates would allow 60.0%, but other floors pushed"),
    ],
)
def test_a_floor_says_how_near_it_came_and_why(delivered, reachable, why):
    document, _ = edited()
    met = {"asked": 0.25, "base": 0.1, "delivered": 0.25, "cost": 0.03, "items": 9, "reachable": 1}
    small = met | {"delivered": delivered, "reachable": reachable}
    document["floors"] = {"size=<small>": small, "new": met}
    report = equirec.Report(document)
    page = report.page()
    said = " ".join(page.summary)
    assert page.verdict.startswith('The floor "size=<small>" was missed') == bool(why)
    assert why in said if why else "points short" not in said
    assert "10.0% under the base. Meeting this floor alone costs an estimated 3.0%" in said
    assert "<small>" not in report.to_html()


def test_what_a_floor_takes_beyond_the_budget_leads_the_page_without_feedback():
    given = tables() | {"feedback": None}
    seller = given["items"]["seller"][-1]
    report = equirec.rerank(**given, floors={f"seller={seller}": 60}).report
    lost = report["reranking"]["score_lost"]
    assert lost > 0.05
    assert f"the lists lose {lost:.1%} of their given score" in report.page().verdict
    assert report.page().tone == "warning"


def test_a_report_of_an_earlier_version_still_renders():
    document = reranked(group="team").report.to_dict()
    chosen = document["reranking"]
    document.pop("floors", None)
    chosen.pop("steps", None)
    chosen |= {"levelled": ["team"], "anchors": {"team": {"a": 0.0, "b": 110.6}}}
    for figures in (chosen["delivered"], *(b["providers"] for b in document["held_out"].values())):
        for key in ("baseline", "change", "below_target", "over_visits"):
            figures.pop(key, None)
    report = equirec.Report(document)
    before, after = document["held_out"]["base"]["providers"], chosen["delivered"]
    sizes = f"from {words.share(before['shortfall'])} to {words.share(after['shortfall'])}"
    assert sizes in report.page().verdict
    assert all(each in report.to_html() for each in ("An earlier version", "110.6"))


def test_the_chart_marks_the_chosen_point_and_its_line_starts_at_best():
    report = reranked().report
    (check,) = (each for each in report.page().sections if each.title == "The held-out check")
    (chart,) = (part for part in check.parts if isinstance(part, PlotChart))
    line, *marks = chart.panels[0].series
    fair = report["held_out"]["fair"]
    assert [each.name for each in marks] == ["base", "fair", "best"]
    assert marks[1].points == [(100 * fair["providers"]["shortfall"], fair["all"]["ndcg"])]
    assert marks[2].points[0] == pytest.approx(line.points[0])
