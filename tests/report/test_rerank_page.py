"""The summary of a re-ranking follows from its figures, whatever they are."""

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

    before, after = (block["providers"]["shortfall"] for block in (base, fair))
    left = chosen["delivered"]["shortfall"]
    differ = words.share(before) != words.share(after) and left <= after + 0.02
    assert (" fell from " in said) == (differ and after < before)
    assert (" rose from " in said) == (differ and after > before)
    assert not (" rose from " in said and page.tone == "good")
    assert chosen["least_shortfall"] <= left + 1e-9
    assert ("cannot mend" in said) == (
        chosen["least_shortfall"] >= max(0.01, left / 4, chosen["delivered"]["random_shortfall"])
    )
    assert ("no feedback" in said) == ("ndcg" not in base["all"])
    if "ndcg" not in base["all"]:
        return

    for spec, verdict in report["verdicts"].items():
        gaps = [block["groupings"][spec]["gap"] for block in (base, fair)]
        assert (f"The gap by {spec} was reduced" in said) == (verdict == "reduced")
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
    assert ("little gain to spend" in said) == is_little
    is_anchored = "anchors" in chosen
    assert ("treat users by" in said) == bool(
        chosen["levelled"] and (chosen["strength"] or is_anchored)
    )
    assert ("anchors hold some" in said) == is_anchored
    assert not (is_anchored and "which buys exposure" in said)


def test_a_gain_that_the_delivered_lists_lack_is_not_the_news_and_passes_no_limit():
    """On noise, half of the users can favour a blend that all of them together do not."""
    random = np.random.default_rng(0)
    clicks = {"user": random.integers(0, 1000, 20_000), "item": random.integers(0, 300, 20_000)}
    report = equirec.FairRecommender().fit(equirec.load(clicks)).report
    before, after = (report["held_out"][v]["providers"]["shortfall"] for v in ("base", "fair"))
    left = report["reranking"]["delivered"]["shortfall"]
    assert after + 0.05 < before <= left
    page, shown = report.page(), words.share(left)
    assert (report.verdict, page.tone) == ("not_reduced", "warning")
    assert f"is {shown} in the delivered lists" in page.verdict
    assert any(tile.value.endswith(f"→ {shown}") for tile in page.headlines)
    assert shown in report.failures(shortfall=100 * after + 1)[0]


def test_the_chart_marks_the_chosen_point_and_its_line_starts_at_best():
    report = reranked().report
    (chart,) = (part for part in report.page().sections[0].parts if isinstance(part, PlotChart))
    line, *marks = chart.panels[0].series
    fair = report["held_out"]["fair"]
    assert [each.name for each in marks] == ["base", "fair", "best"]
    assert marks[1].points == [(100 * fair["providers"]["shortfall"], fair["all"]["ndcg"])]
    assert marks[2].points[0] == pytest.approx(line.points[0])
