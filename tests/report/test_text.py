import re
from dataclasses import replace

import pytest

from equirec.report import words
from equirec.report.layout import Page, Section, Table
from equirec.report.result import Report
from equirec.report.text import to_text
from tests.report.support import outcome, run_report

TEAMS = ["a"] * 40 + ["b"] * 60


def prose(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize(
    ("verdict", "opening"),
    [
        ("reduced", "The gap in error between groups was reduced"),
        ("not_reduced", "There is a gap in error between groups, and it was not"),
        (
            "no_detectable_gap",
            "No gap in error between groups was detected, which does not rule one out",
        ),
    ],
)
def test_the_verdict_comes_first_with_the_gap_and_its_interval(verdict, opening):
    report = Report(run_report(outcome(TEAMS)).document | {"verdict": verdict})
    gap = report["held_out"]["base"]["gap"]
    low, high = gap["interval"]
    first = prose(report).split(". ")[0]
    assert first.startswith(opening)
    assert f"{gap['percent']:.1f}% (95% interval {low:.1f}% to {high:.1f}%)" in first


def test_a_verdict_does_not_hide_what_the_adjustment_did():
    run = outcome(TEAMS)
    predictions = run.held_out.predictions
    predictions["base"], predictions["fair"] = predictions["fair"], predictions["base"]
    found = run_report(run).document
    made = "The adjustment leaves a gap where none was detected before: by team"
    assert found["verdict"] == "not_reduced"
    assert Report(found).page().verdict.startswith(made)
    # As earlier versions stored it.
    undetected = Report(found | {"verdict": "no_detectable_gap", "command": "adjust"})
    assert (undetected.page().verdict.startswith(made), undetected.page().tone) == (True, "warning")
    assert "only if the model was not trained on them" in prose(undetected)
    del found["held_out"]["base"]["verdict"]
    assert "between the two extremes, the gap grew" in prose(Report(found | {"verdict": "reduced"}))


def test_the_price_of_equality_and_any_harm_are_stated():
    run = outcome(TEAMS)
    said = prose(run_report(run))
    assert "the price of equality is 12.5% more error. 2 groups pay it, most of all" in said
    assert "No group's error rose." in said
    predictions = run.held_out.predictions
    predictions["base"], predictions["fair"] = predictions["fair"], predictions["base"]
    assert 'The error rose for 2 groups, most for "a": +122.2%' in prose(run_report(run))
    assert "worse than before, with up to 122.2% more error" in run_report(run).page().verdict


def test_a_gap_that_widens_elsewhere_is_stated():
    run = outcome(TEAMS)
    assert "widens" not in prose(run_report(run))
    ratings = run.held_out.ratings
    by_night = (run.data.user_attributes["shift"] == "night").to_numpy()[ratings.users]
    run.held_out.predictions["fair"] += by_night
    assert "The adjustment widens the gap by shift, from" in run_report(run).page().verdict


def test_method_and_formulas_come_last():
    page = run_report(outcome(TEAMS, method="perturb")).page()
    assert not re.search(
        "R_grp|R_indv|n-sample", repr((page.verdict, page.summary, page.headlines))
    )
    assert [section.title for section in page.sections[-5:-3]] == ["Limits", "Method"]


def test_a_harm_budget_and_a_missed_tolerance_are_stated():
    run = outcome(TEAMS)
    run.method.figures |= {"steps": {"a": 1.0, "b": -0.25}, "tolerance_met": False}
    options = replace(run.options, max_harm=2, tolerance=0.001)
    text = prose(run_report(run._replace(options=options)))
    assert 'budget of 2%, predictions for "b" were made less personal' in text
    assert "The tolerance of 0.001 on R_grp could not be met" in text


def test_of_many_groups_the_extremes_are_shown():
    report = run_report(outcome([f"t{user % 60:02}" for user in range(360)]))
    assert len(report["held_out"]["base"]["groups"]) == 60
    assert "Of 60 groups, these 40 are the worst and the best served" in prose(report)
    assert f"\n{report['held_out']['base']['gap']['best']} " in str(report)


def test_names_cannot_steer_the_terminal_and_wide_ones_line_up():
    table = Table(["Group", "Users"], [["\x1b[2J\nx", "1"], ["日本語", "22"]])
    text = to_text(Page(title="", verdict="v", sections=[Section("s", [table])]))
    assert text.splitlines()[-2:] == [" [2J x      1", "日本語     22"]


def test_figures_keep_their_meaning_at_any_size():
    values = (0.85, 1.65e-05, 0.0622, 1234.56, 0, None)
    assert list(map(words.number, values)) == [
        "0.850",
        "0.0000165",
        "0.0622",
        "1,234.6",
        "0.000",
        "n/a",
    ]
    assert list(map(words.change, (-0.01, 2.26))) == ["0.0%", "+2.3%"]
    assert words.movement(0, 1) == "could not be compared"


def test_measures_of_lists_keep_their_capitals():
    assert {"NDCG", "MAP", "MRR", "AUC"} <= set(prose(run_report(outcome(TEAMS))).split())
