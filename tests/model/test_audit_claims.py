"""An audit's sentences and gates, against tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import equirec
from equirec.cli import main
from equirec.report.words import percent


def tables(sizes, noise=0.5, lean=0.0, seed=0):
    """Predictions and users. `noise` and `lean` are one number, or one for each team."""
    random, count = np.random.default_rng(seed), sum(sizes.values())
    teams = np.repeat(np.arange(len(sizes)), list(sizes.values()))
    user, item = np.arange(count).repeat(10), np.tile(np.arange(10), count)
    rating = np.random.default_rng(0).integers(1, 6, len(user))
    lean, noise = (np.broadcast_to(each, len(sizes))[teams[user]] for each in (lean, noise))
    table = {"user": user, "item": item, "rating": rating}
    predictions = pd.DataFrame(table | {"prediction": rating + random.normal(lean, noise)})
    return predictions, pd.DataFrame({"user": range(count), "team": np.array([*sizes])[teams]})


def audit(predictions, users, **options):
    return equirec.audit(predictions, users=users, group="team", **options)


def test_a_small_group_that_is_served_far_worse_leads_and_fails_the_gate():
    report = audit(*tables({"a": 30, "b": 30, "x": 2}, noise=[0.5, 0.5, 2]))
    assert '"x" is served worst' in report.page().verdict
    assert report.above(100) == ["team"]


def test_a_small_group_within_chance_leaves_the_gate_open():
    assert audit(*tables({"a": 200, "b": 200, "x": 1}, noise=[0.5, 0.5, 0.65])).above(10) == []


def test_opposite_leans_are_a_finding_although_the_errors_are_of_one_size():
    report = audit(*tables({"f": 100, "m": 100}, lean=[-0.4, 0.4]))
    block = report["groupings"]["team"]
    means = [group["mean_error"] for group in block["groups"].values()]
    assert (report.verdict, block["bias"]["verdict"]) == ("no_detectable_gap", "gap")
    assert block["bias"]["gap"]["percent"] == pytest.approx(100 * np.ptp(means) / block["rmse"])
    assert f'{means[1]:.2f} too high for "m" and {-means[0]:.2f} too low for "f"' in " ".join(
        report.page().summary
    )
    assert "mean errors" in report.failures(above=10)[0]
    assert report.above(200) == []


@given(
    st.lists(st.sampled_from([1, 3, 6, 40]), min_size=2, max_size=4),
    st.sampled_from([0, 0.1, 0.6]),
    st.sampled_from([0, 0.3]),
    st.integers(0, 100),
)
def test_no_sentence_contradicts_the_json(sizes, spread, lean, seed):
    random, teams = np.random.default_rng(seed), dict(zip("pqrs", sizes, strict=False))
    noise, leans = 0.3 * random.lognormal(0, spread, len(sizes)), random.normal(0, lean, len(sizes))
    earlier = tables(teams, 0.3, seed=seed + 1)[0]
    report = audit(*tables(teams, noise, leans, seed), baseline=earlier, scale=(0, 6))
    block, page = report["groupings"]["team"], report.page()
    gap, said = block["gap"], " ".join((page.verdict, *page.summary))

    assert ("too little data for a verdict" in said) == (report.verdict == "too_little_data")
    assert ("No gap" in said) == (report.verdict == "no_detectable_gap")
    assert ("served worst" in said) == ("unequally" in said) == (report.verdict == "gap")
    assert ("systematically" in said or "on average" in said) == (block["bias"]["verdict"] == "gap")
    if report.verdict == "gap":
        assert f'"{gap["worst"]}" is served worst' in page.verdict
        assert percent(gap["percent"]) in page.verdict
    bounds = [group["change_interval"] for group in block["baseline"]["groups"].values()]
    assert ("got worse" in said) == any(ends and ends[0] > 0 for ends in bounds)
    assert ("improved" in said) == any(ends and ends[1] < 0 for ends in bounds)
    ends = (block["baseline"]["gap_change"] or {}).get("interval") or (0, 0)
    assert ("widened" in said, "narrowed" in said) == (ends[0] > 0, ends[1] < 0)


def test_two_models_side_by_side(tmp_path, monkeypatch):
    old, users = tables({"a": 80, "b": 80})
    errors = (old.prediction - old.rating) * np.where(old.user < 80, 1.1, 0.9)
    new = old.assign(prediction=old.rating + errors)
    report = audit(new, users, baseline=old[5:].sample(frac=1, random_state=0))
    baseline = report["groupings"]["team"]["baseline"]
    assert [group["change"] for group in baseline["groups"].values()] == pytest.approx([10, -10])
    assert baseline["gap_change"]["interval"][0] > 10
    assert [report.worse(limit) for limit in (9.9, 10.1)] == [["team"], []]

    monkeypatch.chdir(tmp_path)
    for name, table in {"old": old, "new": new, "users": users}.items():
        table.to_csv(f"{name}.csv", index=False)
    command = "audit new.csv --users users.csv --group team --fail-worse 5"
    failed = CliRunner().invoke(main, f"{command} --baseline old.csv")
    assert (failed.exit_code, '"a" got worse by 10.0%' in failed.stderr) == (1, True)
    assert "--fail-worse needs a --baseline" in CliRunner().invoke(main, command).stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda old: old[:50], "only 50 pairs"),
        (lambda old: old.assign(rating=6 - old.rating), "another"),
    ],
)
def test_a_baseline_for_other_ratings_is_refused(change, message):
    predictions, users = tables({"a": 10, "b": 10})
    with pytest.raises(equirec.InputError, match=message):
        audit(predictions, users, baseline=change(predictions))


@pytest.mark.parametrize("scale", [None, (0, 5)])
@pytest.mark.parametrize(
    "numbers",
    [np.linspace(0, 1, 200), 1.6e9 + np.linspace(0, 1e7, 200), np.linspace(-3, 40, 200)],
    ids=["chances", "timestamps", "scores"],
)
def test_numbers_that_cannot_be_predicted_ratings_are_refused(numbers, scale):
    predictions, users = tables({"a": 10, "b": 10})
    with pytest.raises(equirec.InputError, match="not ranking scores"):
        audit(predictions.assign(prediction=numbers), users, scale=scale)


def test_combinations_whose_values_hold_a_plus_stay_apart():
    predictions, users = tables({"p+q": 4, "p": 4, "k": 4})
    users["other"] = np.repeat(["r", "q+r", "k"], 4)
    report = equirec.audit(predictions, users=users, group="team+other")
    assert dict(report.groups["group", "users"].rows()) == {"k+k": 4, 'p+"q+r"': 4, '"p+q"+r': 4}
    assert report.verdict == "too_little_data"


def test_missing_predictions_are_counted_by_group():
    predictions, users = tables({"a": 20, "b": 20, "c": 6})
    predictions.loc[(predictions.user >= 40) | (predictions.index < 3), "prediction"] = np.nan
    report = audit(predictions, users)
    assert dict(report.groups["group", "unpredicted"].rows()) == {"a": 3, "b": 0, "c": 60}
    assert '60 for "c", 3 for "a", 0 for "b"' in " ".join(report.page().summary)
    assert "no prediction for 63 of" in report.page().verdict


def test_a_model_that_serves_everyone_alike_but_worse_is_no_good_news():
    old, users = tables({"a": 80, "b": 80}, noise=[0.3, 0.5])
    page = audit(tables({"a": 80, "b": 80}, noise=0.6)[0], users, baseline=old).page()
    assert page.verdict.startswith("No gap")
    assert page.verdict.endswith('the error rose for 2 groups, most for "a": +100.0%.')
    assert page.tone == "warning"
    assert "but no group clearly gained" in " ".join(page.summary)


def test_the_title_names_the_predictions_first(tmp_path):
    paths = tmp_path / "model.csv", tmp_path / "people.csv"
    for path, table in zip(paths, tables({"a": 6, "b": 6}), strict=True):
        table.to_csv(path, index=False)
    assert audit(*paths).page().title == "Fairness audit: model.csv, people.csv"


def test_too_little_data_gives_no_change_in_the_gap():
    old, users = tables({"a": 3, "b": 3}, noise=[0.3, 0.6])
    report = audit(tables({"a": 3, "b": 3}, noise=[0.6, 0.3])[0], users, baseline=old)
    assert "%" not in " ".join([report.page().verdict, *report.page().summary])
    assert "too little data" in report.failures(above=10)[0]


def test_options_that_are_meant_for_the_other_tables_do_not_trouble_the_baseline():
    predictions, users = tables({"a": 10, "b": 10})
    reading = {"columns": {"user": ["user", "login"]}, "missing": {"team": "x"}}
    report = audit(
        predictions, users.rename(columns={"user": "login"}), baseline=predictions, **reading
    )
    assert report["groupings"]["team"]["baseline"]["groups"]["a"]["change"] == 0
