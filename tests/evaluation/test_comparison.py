import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import equirec
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.controls import Controls
from equirec.groups.forming import Groups
from equirec.measures.accuracy import ERROR_MEASURES
from equirec.measures.lists import LIST_MEASURES
from tests.report.support import outcome, run_report


@given(st.integers(0, 1000), st.integers(2, 6))
def test_like_for_like_means_are_a_regressions_coefficients(seed, count):
    random = np.random.default_rng(seed)
    codes = random.permutation(np.arange(90) % (count + 1)) - 1
    weights = random.integers(1, 5, 90).astype(float)
    controls = random.normal(size=(2, 90)) + codes
    controls = np.vstack((controls, controls[0]))  # Tied deciles give repeated controls.
    values = controls[0] - 2 * controls[1] + codes + random.normal(size=90)
    groups = Groups("g", tuple(map(str, range(count))), codes)
    comparison = Comparison(groups, weights, controls=Controls(np.arange(90), controls.T))

    kept = codes >= 0
    centred = controls[:2, kept].T - np.average(controls[:2, kept].T, 0, weights[kept])
    design, roots = np.hstack((np.eye(count)[codes[kept]], centred)), np.sqrt(weights[kept])
    expected = np.linalg.lstsq(design * roots[:, None], values[kept] * roots)[0][:count]
    assert comparison.means(comparison.like_for_like(values)[0]) == pytest.approx(expected)


def test_a_value_that_is_unknown_counts_for_its_own_measure_alone():
    comparison = Comparison(Groups("g", ("a", "b"), np.arange(40) % 2), np.ones(40))
    whole = np.arange(40.0)
    columns = comparison.columns({"whole": whole, "part": np.where(whole < 20, whole, np.nan)})
    assert (columns["whole"], columns["part"]) == ([19, 20], [9, 10])
    assert all(low < 9 < 10 < high < 16 for low, high in columns["part_interval"])


def test_a_new_measure_shows_by_group_with_intervals(monkeypatch):
    monkeypatch.setitem(ERROR_MEASURES, "blunders", lambda paired: np.abs(paired.errors) > 1)
    monkeypatch.setitem(LIST_MEASURES, "first_hit", lambda found, relevant: 1.0 * found[:, 0])
    run = outcome(["a"] * 80 + ["b"] * 120)
    ratings, predictions = run.held_out
    table = {"user": ratings.users, "item": ratings.items, "rating": ratings.values}
    audit = equirec.audit(table | {"prediction": predictions["base"]}, group="50-50")
    report = run_report(run)

    # Errors are normal, with deviations of 1 and 0.5.
    for name, truth in (("a", 0.317), ("b", 0.0455)):
        low, high = report["held_out"]["base"]["groups"][name]["blunders_interval"]
        assert low < truth < high < low + 0.1
    assert report["lists"]["groups"]["a"]["base"]["first_hit_interval"]
    assert "blunders_interval" in audit.groups.columns
    assert all("blunders" in str(each) for each in (report, audit))
    assert "First hit" in str(report)
