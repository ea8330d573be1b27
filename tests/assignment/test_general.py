import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from equirec import EquirecError, assign
from tests.assignment.brute_force import best_choice, every_choice, small_problems

both_solvers = pytest.mark.parametrize("solver", ["highs", "gurobi"])


@both_solvers
@settings(max_examples=30)
@given(small_problems(most_rows=6), st.sampled_from([None, None, 0.01, 0.25]))
def test_small_cases_match_brute_force(solver, problem, tolerance):
    losses, labels, weights = problem
    labels = labels % 2 if solver == "highs" else labels
    result = assign(losses, labels, weights=weights, tolerance=tolerance, solver=solver)
    r_grp, mean_loss = best_choice(losses, labels, weights, tolerance)
    assert (result.optimal, result.gap) == (True, "r_grp")
    assert result.r_grp <= max(r_grp, tolerance or 0) + 1e-9
    assert result.mean_loss == pytest.approx(mean_loss, abs=1e-9)


def test_past_two_groups_highs_levels_the_range_and_says_so():
    losses, labels = np.random.default_rng(0).random((8, 3)), np.arange(8) % 4
    result = assign(losses, labels, solver="highs")
    assert (result.optimal, result.gap) == (True, "range")
    ranges = np.ptp(every_choice(losses, labels)[2], axis=1)
    assert np.ptp(result.group_losses) == pytest.approx(ranges.min())


@both_solvers
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_unit_of_the_losses_does_not_matter(solver, unit):
    losses, labels = np.random.default_rng(0).random((6, 3)), np.arange(6) % 2
    result = assign(losses * unit, labels, solver=solver)
    assert np.array_equal(result.choice, assign(losses, labels).choice)


@both_solvers
def test_accuracy_is_solved_in_silence(solver, capfd):
    losses = np.random.default_rng(0).random((30, 5))
    result = assign(losses, np.arange(30) % 3, objective="accuracy", solver=solver)
    assert np.array_equal(result.choice, losses.argmin(axis=1))
    assert capfd.readouterr().out == ""


@both_solvers
def test_a_search_cut_short_claims_no_proof(solver):
    losses, labels = np.random.default_rng(0).random((60, 3)), np.arange(60) % 10
    result = assign(losses, labels, solver=solver, time_limit=1)
    assert not result.optimal
    assert result.bound <= result.r_grp


@pytest.mark.parametrize(("rows", "groups"), [(250, 2), (30, 3)])
def test_past_the_pip_licence_gurobi_names_the_limit(rows, groups):
    losses = np.random.default_rng(0).random((rows, 10))
    with pytest.raises(EquirecError, match=r"stops at 2,000, or at 200 .* solver 'auto'"):
        assign(losses, np.arange(rows) % groups, solver="gurobi")


def test_without_gurobi_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gurobipy", None)
    with pytest.raises(EquirecError, match="'gurobi' extra"):
        assign([[1, 2]], [0], solver="gurobi")


def test_a_table_too_large_for_a_general_solver_is_refused():
    with pytest.raises(EquirecError, match="at most 2,000,000"):
        assign(np.zeros((3, 700_000)), [0, 1, 1], solver="highs")
