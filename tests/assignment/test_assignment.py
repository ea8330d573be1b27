import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from equirec import InputError, assign
from equirec.fairness.ratings.assignment import level
from tests.assignment.brute_force import best_choice, every_choice, measure, small_problems


def table(rows, k, groups, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(rows) % groups
    return random.gamma(2, 0.5, (rows, k)) + 0.3 * labels[:, None] / groups, labels


def test_the_books_figure_5():
    before, after, labels = [3, 2, 0.3, 0.8], [1.2, 0.8, 0.4, 0.6], [1, 1, 2, 2]
    assert assign(np.c_[before], labels).r_grp == pytest.approx(0.950625)
    assert assign(np.c_[after], labels).r_grp == pytest.approx(0.0625)
    assert assign(np.c_[before, after], labels).group_losses == pytest.approx([1, 0.6])


@settings(max_examples=300)
@given(small_problems(), st.sampled_from([None, None, 0, 0.01, 0.25, 1]))
def test_small_cases_match_brute_force(problem, tolerance):
    losses, labels, weights = problem
    result = assign(losses, labels, weights=weights, tolerance=tolerance)
    r_grp, mean_loss = best_choice(losses, labels, weights, tolerance)
    assert result.optimal
    assert result.mean_loss == pytest.approx(mean_loss, abs=1e-12)
    assert result.r_grp <= max(r_grp, tolerance or 0) + 1e-12
    assert result.tolerance_met == (tolerance is None or r_grp <= tolerance + 1e-13)
    assert result.bound <= every_choice(losses, labels, weights)[0].min() + 1e-12
    stated = (result.r_grp, result.mean_loss, result.group_losses)
    for figure, true in zip(stated, measure(losses, labels, result.choice, weights), strict=True):
        assert figure == pytest.approx(true, abs=1e-12)


@given(small_problems())
def test_accuracy_takes_each_rows_least_loss(problem):
    losses, labels, weights = problem
    result = assign(losses, labels, weights=weights, objective="accuracy")
    assert np.array_equal(result.choice, losses.argmin(axis=1))


@pytest.mark.parametrize(("rows", "k", "groups"), [(59, 10, 2), (1000, 25, 2), (3000, 2, 7)])
def test_large_groups_level_at_the_lowest_common_loss(rows, k, groups):
    losses, labels = table(rows, k, groups)
    result = assign(losses, labels)
    floor = measure(losses, labels, losses.argmin(axis=1))[2].max()
    assert result.optimal
    assert result.group_losses == pytest.approx(floor, abs=1e-6)


def test_groups_that_cannot_meet_come_as_near_as_they_can():
    losses, labels = table(200, 5, 2)
    losses[labels == 1] += 100
    result = assign(losses, labels)
    assert np.array_equal(result.choice, np.where(labels, losses.argmin(1), losses.argmax(1)))
    assert result.bound == pytest.approx(result.r_grp)


def test_a_large_group_follows_a_lone_row_to_its_lowest_reachable_loss():
    losses, _ = table(201, 3, 1)
    losses[0] = [1.4, 0.01, 1.1]
    result = assign(losses, np.arange(201) > 0)
    assert result.group_losses == pytest.approx([1.1, 1.1], abs=1e-7)


@pytest.mark.parametrize("binned", [False, True])
def test_every_row_its_own_group_finds_the_far_valley(binned, monkeypatch):
    """Nearby losses level well near 1, but better near 9, where no local search would go."""
    if binned:
        monkeypatch.setattr(level, "MOST_LISTED", 100)
    losses = np.random.default_rng(1).normal([1, 1, 5, 9], [0.3, 0.3, 2, 0.1], (2000, 4))
    result = assign(losses, np.arange(2000))
    by_level = [
        losses[np.arange(2000), np.abs(losses - aim).argmin(axis=1)].var()
        for aim in np.linspace(0, 10, 501)
    ]
    assert result.r_grp <= min(by_level) + 1e-12
    assert result.r_grp - 1e-7 < result.bound <= result.r_grp


@pytest.mark.parametrize("groups", [2, 5, 1500])
def test_a_tolerance_buys_accuracy_and_is_kept(groups):
    losses, labels = table(1500, 20, groups)
    fairest, cheapest = assign(losses, labels), assign(losses, labels, objective="accuracy")
    tolerance = (fairest.r_grp + cheapest.r_grp) / 2
    result = assign(losses, labels, tolerance=tolerance)
    assert result.tolerance_met
    assert result.r_grp == pytest.approx(tolerance, rel=0.01)
    assert result.r_grp <= tolerance
    assert cheapest.mean_loss < result.mean_loss < fairest.mean_loss


def test_a_row_of_no_weight_takes_its_least_loss():
    result = assign([[1, 2], [9, 0], [2, 3]], ["a", "a", "b"], weights=[1, 0, 1])
    assert result.choice.tolist() == [1, 1, 0]


def test_a_huge_loss_that_bars_a_candidate_costs_no_precision():
    losses, labels = table(6, 4, 3)
    losses[[0, 4], [1, 2]] = 1e12
    assert assign(losses, labels).r_grp == pytest.approx(best_choice(losses, labels)[0])


@pytest.mark.parametrize("groups", [3, 60_000])
def test_the_thread_count_changes_nothing(groups, monkeypatch):
    losses, labels = table(60_000, 20, groups)
    choices = []
    for threads in ("1", "3"):
        monkeypatch.setenv("EQUIREC_THREADS", threads)
        choices.append(assign(losses, labels).choice)
    assert np.array_equal(*choices)


@pytest.mark.parametrize(
    "groups",
    [
        ["F", "M", "F", "M"],
        pd.Series(["F", "M", "F", "M"], dtype="category"),
        pl.Series(["F", "M", "F", "M"]),
        [False, True, False, True],
        [-7, 10**12, -7, 10**12],
        [[0, 2], [1, 3]],
        {"F": {0, 2}, "M": range(1, 4, 2)},
    ],
)
def test_every_form_of_groups_gives_the_same(groups):
    losses, labels = table(4, 3, 2)
    result = assign(pd.DataFrame(losses), groups)
    assert np.array_equal(result.group_losses, assign(losses, labels).group_losses)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"groups": {"a": [0, 1], "b": [1, 2]}}, "'a' and 'b' overlap: both hold row 1"),
        ({"groups": [[0, 1], [2, 3]]}, "Group 1 names the unknown row 3"),
        ({"groups": [[0, 1], [-1]]}, "unknown row -1"),
        ({"groups": {"a": [0, 1], "b": ["ana"]}}, "unknown row 'ana'"),
        ({"groups": {"a": [0, 1, 2], "b": []}}, "'b' is empty"),
        ({"groups": [[0], [1]]}, "Row 2 is in no group"),
        ({"groups": {0: "a", 1: "b", 2: "a"}}, "must be a list of row numbers"),
        ({"groups": ["a", "b"]}, "one label for each row"),
        ({"groups": []}, "one label for each row"),
        ({"groups": "gender"}, "one label for each row"),
        ({"groups": ["a", [1], "b"]}, "needs a group label"),
        ({"groups": ["a", None, "b"]}, "needs a group label"),
        ({"groups": ["a", np.nan, "b"]}, "needs a group label"),
        ({"groups": [1.0, np.nan, 2.0]}, "needs a group label"),
        ({"groups": pd.array(["a", None, "b"], "string")}, "needs a group label"),
        ({"losses": np.ones((3, 0))}, "k, the number of candidates, must be 1 or more"),
        ({"losses": [[1, 2], [1, np.nan], [1, 2]]}, "row 1, column 1 is NaN"),
        ({"losses": [[1, 2], [1, 2], [np.nan, 2]]}, "row 2, column 0 is NaN"),
        ({"losses": [[1, -np.inf], [1, 2], [1, 2]]}, "row 0, column 1 is -inf"),
        ({"losses": [[1, 2], [1], [1, 2]]}, "array of numbers"),
        ({"losses": [["a"], ["b"], ["c"]]}, "array of numbers"),
        ({"losses": [1, 2, 3]}, "must be a table"),
        ({"weights": [1, 1]}, "one weight for each"),
        ({"weights": [1, -1, 1]}, "Row 1 has the weight -1"),
        ({"weights": [1, 1, 0]}, "'b' is empty"),
        ({"tolerance": -1}, "`tolerance` must be a number"),
        ({"tolerance": 1, "objective": "accuracy"}, "needs objective 'fairness'"),
        ({"solver": "cplex"}, "auto, highs, gurobi"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        assign(**{"losses": np.ones((3, 2)), "groups": ["a", "a", "b"], **change})


@pytest.mark.parametrize("seed", range(12))
def test_groups_too_large_to_list_steer_round_their_holes(seed, monkeypatch):
    """Heavy tails leave wide stretches that a group of four rows cannot reach."""
    random = np.random.default_rng(seed)
    losses, labels = (
        random.gamma(0.5, 1, (12, 12)) ** 3 + 9 * random.random((12, 1)),
        np.arange(12) % 3,
    )
    exact = assign(losses, labels)
    monkeypatch.setattr(level, "MOST_LISTED", 1)
    monkeypatch.setattr(level, "_MOST_LISTED_IN_PART", 1)
    result = assign(losses, labels)
    assert exact.optimal
    assert result.bound - 1e-12 <= exact.r_grp
    assert result.r_grp <= exact.r_grp + 1e-6 * exact.mean_loss**2
