import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from equirec.evaluation.comparison import Comparison
from equirec.groups.forming import Groups
from equirec.report.result import Report
from tests.report.support import outcome, run_report

TEAMS = ["a"] * 80 + ["b"] * 120


@pytest.fixture(scope="module")
def run():
    return outcome(TEAMS)


@pytest.fixture(scope="module")
def report(run):
    return run_report(run)


def squared_errors(scored, variant):
    errors = scored.predictions[variant] - scored.ratings.values
    users = scored.ratings.users
    return pd.DataFrame({"user": users, "team": np.array(TEAMS)[users], "loss": errors**2})


def team_losses(scored, variant):
    per_user = squared_errors(scored, variant).groupby(["team", "user"]).loss.mean()
    return per_user.groupby("team").mean()


@pytest.mark.parametrize("sample", ["held_out", "in_sample"])
def test_every_block_matches_pandas(run, report, sample):
    scored = getattr(run, sample)
    assert list(report[sample]) == list(scored.predictions)
    for variant, block in report[sample].items():
        rows, losses = squared_errors(scored, variant), team_losses(scored, variant)
        assert block.keys() == report["held_out"]["base"].keys()
        assert block["rmse"] == pytest.approx(rows.loss.mean() ** 0.5)
        assert block["r_grp"] == pytest.approx(losses.var(ddof=0))
        assert block["r_indv"] == pytest.approx(rows.groupby("user").loss.mean().var(ddof=0))
        assert block["gap"]["percent"] == pytest.approx(
            100 * (losses.max() / losses.min()) ** 0.5 - 100
        )
        assert block["gap"]["worst"] == losses.idxmax()
        for team, members in rows.groupby("team"):
            group = block["groups"][team]
            assert (group["users"], group["ratings"]) == (members.user.nunique(), len(members))
            assert group["loss"] == pytest.approx(losses[team])
            assert group["loss_interval"][0] < group["loss"] < group["loss_interval"][1]


def test_group_losses_can_pool_ratings(run):
    pooled = run_report(run._replace(options=replace(run.options, group_loss="ratings")))
    expected = squared_errors(run.held_out, "fair").groupby("team").loss.mean()
    assert pooled["held_out"]["fair"]["groups"]["a"]["loss"] == pytest.approx(expected["a"])


def test_gains_and_denials(report):
    a, b = report["effects"].values()
    assert (a["against_base"], b["against_base"]) == pytest.approx((-55, -10))
    assert (a["against_best"], b["against_best"]) == pytest.approx((12.5, 12.5))
    # Every user gains the same share, so there is no doubt about it.
    assert a["against_base_interval"] == pytest.approx([-55, -55])


def test_the_interval_of_a_change_covers_the_truth():
    trials, random = 1000, np.random.default_rng(0)
    users = np.arange(200 * trials, dtype=np.int32)
    before = random.lognormal(0, 0.7, len(users))
    after = before * random.gamma(10, 0.064, len(users))  # On average 0.8²: RMSE −20%.
    groups = Groups("trial", tuple(map(str, range(trials))), users % trials)
    panel = Comparison(groups, np.ones(len(users)))
    low, high = panel.change(before, after)[1].T
    assert 0.93 <= np.mean((low <= -20) & (high >= -20)) <= 0.97


def test_alternatives_are_measured_like_the_choice(run, report):
    harm = 100 * (0.36 / team_losses(run.held_out, "base")["b"]) ** 0.5 - 100
    assert report["trade_off"][1] == pytest.approx(
        {"kind": "budget", "setting": 2, "rmse": 0.6, "r_grp": 0, "worst_change": harm}
    )


def test_other_attributes_are_cut_or_skipped_as_their_values_need(report):
    shift, height = report["attributes"]
    assert shift == "shift"
    assert height.startswith("height:")
    assert len(report["attributes"][height]["fair"]["groups"]) == 4


def test_list_quality_by_group(run, report):
    liked = pd.DataFrame({"user": run.lists.relevant.users, "item": run.lists.relevant.items})
    recall = (liked.item < 10)[liked.user < 80].groupby(liked.user).mean()
    group = report["lists"]["groups"]["a"]
    assert group["judged_users"] == len(recall)
    assert group["base"]["recall"] == pytest.approx(recall.mean())
    assert (group["changed"], group["fair"]["coverage"], group["fair"]["auc"]) == pytest.approx(
        (0.2, 0.5, 1)
    )


def test_the_json_alone_gives_every_form(report):
    again = Report(json.loads(report.to_json()))
    assert again == report
    assert (str(again), again.to_html()) == (str(report), report.to_html())


def test_threads_do_not_change_the_document(run, report, monkeypatch):
    monkeypatch.setenv("EQUIREC_THREADS", "1")
    assert run_report(run).to_json() == report.to_json()


def test_small_groups_stay_and_are_marked():
    report = run_report(outcome(["pair"] * 2 + TEAMS + ["unseen"] * 9, unjudged=["unseen"]))
    block = report["held_out"]["base"]
    pair, unseen = block["groups"]["pair"], block["groups"]["unseen"]
    assert pair["loss"] > block["groups"]["a"]["loss"]
    assert (pair["enough_data"], pair["loss_interval"]) == (False, None)
    assert (unseen["enough_data"], unseen["users"], unseen["loss"]) == (False, 0, None)
    assert (block["gap"]["worst"], block["gap"]["small"]) == ("pair", ["pair"])
    assert '"pair" is served worst' in report.page().verdict
    for name in ("pair", "unseen"):
        line = next(line for line in str(report).splitlines() if line.startswith(name))
        assert "too little data" in line


def test_one_judged_group_is_not_equality():
    report = run_report(outcome(TEAMS, unjudged=["b"]))
    assert report["held_out"]["fair"]["r_grp"] is None
    assert str(report).startswith("There is too little data")
    assert "too little data" in report.to_html()


def test_an_erased_user_leaves_no_trace(report):
    individual = run_report(outcome(TEAMS, "user", "perturb"))
    block = individual["held_out"]["fair"]
    assert block["r_grp"] == pytest.approx(block["r_indv"])

    erased = individual.without_users(["u00007", "day"])

    assert "u00007" in individual.to_json()
    assert "u00007" not in erased.to_json() + erased.to_html()
    assert len(erased["held_out"]["fair"]["groups"]) == len(TEAMS) - 1
    assert erased["attributes"] == individual["attributes"]
    assert report.without_users(["a"]) == report
