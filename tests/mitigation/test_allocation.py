"""The price solver, against a linear program and against plain NumPy."""

from dataclasses import replace
from itertools import pairwise, permutations, product

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog

from equirec.compute.ranking.priced import mark_contenders
from equirec.data.ranked import RankedLists
from equirec.fairness.lists.allocation import Allocation, ItemSets
from equirec.groups.providers import ExposureTargets, Floor, Providers

ITEMS = 600


def problem(seed, users=30, width=12, providers=(5,), n=3, ragged=False, visits=False, floors=()):
    random, columns = np.random.default_rng(seed), []
    lengths = random.integers(0, width + 1, users) if ragged else np.full(users, width)
    for count in providers:
        codes, targets = random.integers(-ragged, count, ITEMS), random.dirichlet([4.0] * count)
        columns.append(Providers("", "demand", pl.Series(range(count)), codes, targets))
    items = np.concatenate([random.permutation(ITEMS)[:size] for size in lengths]).astype(np.int32)
    fame = random.lognormal(0, 0.6, providers[0] + 1)[columns[0].codes[items]]
    lists = RankedLists(np.append(0, lengths.cumsum()), items, random.random(len(items)) * fame)
    floors = [Floor("", np.arange(ITEMS + 1) % every == 0, share) for every, share in floors]
    weights = random.choice([0.5, 1.0, 1.5], users) if visits else None
    sets = ItemSets.of(ExposureTargets(tuple(columns), tuple(floors), weights))
    return Allocation.of(lists, lists.top(n), sets, np.ones(users))


def visits_of(case):
    visits = case.sets.targets.visits
    return np.ones(len(case.base)) if visits is None else visits


def plain_lists(case, strengths, prices):
    lists, offered = np.full(case.base.shape, -1), case.candidates
    columns = zip(case.sets.targets.columns, case.sets.starts, strict=False)
    by_item = sum(prices[at : at + len(c.targets) + 1][c.codes] for c, at in columns)
    for row, (first, last) in enumerate(pairwise(offered.starts)):
        pull = strengths[row] * visits_of(case)[row] ** 0.5
        keys = offered.scores[first:last] + pull * by_item[offered.items[first:last]]
        best = np.argsort(-keys, kind="stable")[: lists.shape[1]]
        lists[row, : len(best)] = best
    return lists


def objective(case, strengths, lists):
    entries, worths = (
        case.candidates.starts[:-1, None] + lists,
        np.outer(visits_of(case), case.discounts),
    )
    weights = visits_of(case) ** 0.5 / strengths
    value = (case.discounts * case.candidates.scores[entries] * weights[:, None]).sum()
    for column in case.sets.targets.columns:
        owners = column.codes[case.candidates.items[entries]].ravel()
        shown = np.bincount(owners, worths.ravel(), len(column.targets))
        value -= np.maximum(column.targets * worths.sum() - shown, 0).sum()
    return value / worths.sum()


def linear_optimum(case, strengths):
    """A share of each (candidate, place), and a slack for each provider."""
    offered, n, columns = case.candidates, len(case.discounts), case.sets.targets.columns
    rows = np.repeat(np.arange(len(strengths)), offered.lengths)
    total, targets = (
        visits_of(case).sum() * case.discounts.sum(),
        np.hstack([c.targets for c in columns]),
    )
    gains = np.outer(
        offered.scores * (visits_of(case) ** 0.5 / strengths)[rows], case.discounts
    ).ravel()
    filled = np.kron(rows == np.arange(len(strengths))[:, None], np.eye(n))
    once = np.kron(np.eye(len(offered)), np.ones(n))
    owns = np.vstack(
        [c.codes[offered.items] == np.arange(len(c.targets))[:, None] for c in columns]
    )
    shown, slacks = np.kron(owns * visits_of(case)[rows], case.discounts), np.eye(len(targets))
    found = linprog(
        np.append(-gains, np.ones(len(targets))),
        np.block([[once, np.zeros((len(offered), len(targets)))], [-shown, -slacks]]),
        np.append(np.ones(len(offered)), -targets * total),
        np.hstack((filled, np.zeros((len(filled), len(targets))))),
        np.ones(len(filled)),
    )
    return -found.fun / total


def share(case, solution, floor):
    members = case.sets.targets.floors[floor].members[case.lists(solution.entries)]
    worths = np.outer(visits_of(case), case.discounts)
    return (members * worths).sum() / worths.sum()


@pytest.mark.parametrize("settings", [{}, {"visits": True}, {"providers": (5, 3)}])
@pytest.mark.parametrize("seed", range(6))
def test_the_linear_optimum_is_within_the_small_duality_gap(seed, settings):
    case = problem(seed, **settings)
    strengths = np.random.default_rng(seed).choice([0.1, 0.4, 1.5], 30)
    found, optimum = case.solve(strengths), linear_optimum(case, strengths)
    value = objective(case, strengths, found.entries)
    assert value - 1e-7 <= optimum <= value + found.duality_gap + 1e-7
    assert found.duality_gap < 0.02


@pytest.mark.parametrize("seed", range(6))
def test_the_bounds_hold_for_all_lists_where_providers_are_due_less_than_a_place(seed):
    case, strengths = problem(seed, users=3, width=4, providers=(9,), n=2), np.full(3, 2.0)
    every = [np.array(lists) for lists in product(permutations(range(4), 2), repeat=3)]
    found = case.solve(strengths)
    bound = objective(case, strengths, found.entries) + found.duality_gap
    assert bound >= max(objective(case, strengths, x) for x in every) - 1e-7
    least = min(-objective(case, np.full(3, np.inf), lists) for lists in every)
    assert case.least_shortfall() <= least + 1e-7


def test_a_provider_without_candidates_cannot_be_mended():
    case = problem(0, providers=(3,))
    absent = replace(case.sets.targets.columns[0], targets=np.full(4, 0.25))
    case = Allocation.of(case.candidates, case.base, ItemSets.of(ExposureTargets((absent,))))
    assert case.least_shortfall() == pytest.approx(0.25)


@pytest.mark.parametrize("seed", range(6))
def test_lists_are_the_top_by_score_and_the_sum_of_prices(seed):
    case = problem(seed, ragged=True, visits=True, providers=(5, 2))
    case.candidates.scores[:] = case.candidates.scores.round(1)
    strengths = np.random.default_rng(seed).choice([0.0, 0.5], 30)
    found = case.solve(strengths)
    assert 0 <= found.prices.min() <= found.prices.max() <= 1
    assert np.array_equal(found.entries, plain_lists(case, strengths, found.prices))


@pytest.mark.parametrize("strength", [0.0, 0.3, 3.0])
@pytest.mark.parametrize("seed", range(4))
def test_floors_are_just_met_at_any_strength(seed, strength):
    case = problem(seed, users=400, width=40, visits=True, floors=[(7, 0.4), (5, 0.3), (2, 0.1)])
    found = case.solve(strength)
    assert 0.4 <= share(case, found, 0) < 0.405
    assert 0.3 <= share(case, found, 1) < 0.305
    assert found.prices[case.sets.floors[2]] == 0


@pytest.mark.parametrize("seed", range(4))
def test_providers_prices_do_not_push_a_floor_onto_users_without_strength(seed):
    case = problem(seed, users=400, width=40, providers=(6,))
    (column,) = case.sets.targets.columns
    floor = Floor("", np.append(column.codes == 0, False), column.targets[0] + 0.2)
    sets = ItemSets.of(ExposureTargets((column,), (floor,)))
    case = Allocation.of(case.candidates, case.base, sets, case.eases)
    is_spared = np.arange(400) < 80
    found = case.solve(np.where(is_spared, 0.0, 3.0))
    assert share(case, found, 0) >= floor.share
    added = floor.members[case.lists(found.entries)].mean(1) - floor.members[case.base].mean(1)
    assert added[is_spared].mean() <= max(added[~is_spared].mean(), 0) + 0.05


def test_a_floor_beyond_the_candidates_gets_all_that_they_hold():
    case = problem(0, users=200, floors=[(20, 0.9)])
    held = (case.candidates.items.reshape(200, 12) % 20 == 0).sum(axis=1).clip(max=3)
    most = np.append(0, case.discounts.cumsum())[held].mean() / case.discounts.sum()
    assert share(case, case.solve(1.0), 0) == pytest.approx(most)
    assert case.reachable(0) == pytest.approx(most)


def test_the_same_at_any_thread_count(monkeypatch):
    case, found = problem(0, users=7_000, width=100, providers=(300,), n=10), []
    for threads in ("1", "3"):
        monkeypatch.setenv("EQUIREC_THREADS", threads)
        found.append(case.solve(0.5, rounds=15))
    assert all(map(np.array_equal, *found))


@pytest.mark.parametrize("seed", range(4))
def test_no_prices_list_a_candidate_that_is_no_contender(seed):
    case = problem(seed, width=150, providers=(3,), ragged=True)
    starts, scores = case.candidates.starts, case.candidates.scores
    scores[:], is_kept = scores.round(1), np.zeros(len(scores), bool)
    mark_contenders(starts, scores, case.classes, np.empty(0, np.int32), 3, is_kept)
    assert is_kept.mean() < 0.5
    for prices in np.random.default_rng(seed).random((20, 4)):
        lists = plain_lists(case, np.full(30, 3.0), prices)
        assert is_kept[(starts[:-1, None] + lists)[lists >= 0]].all()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("step", [0, 0.02, 0.5, 1])
def test_nor_does_any_step(seed, step):
    case = problem(seed, width=150, providers=(3,), ragged=True)
    random, offered = np.random.default_rng(seed), case.candidates
    places = np.concatenate([random.permutation(size) for size in offered.lengths])
    places, is_kept = (
        np.where(places < 12, places, -1).astype(np.int32),
        np.zeros(len(places), bool),
    )
    mark_contenders(offered.starts, offered.scores, case.classes, places, 3, is_kept)
    assert is_kept.mean() < 0.6
    mixed = step * offered.scores + (1 - step) * np.where(places < 0, 0, 1 / (places + 2))
    for prices in random.random((20, 4)):
        lists = plain_lists(case.rescored(mixed), np.full(30, 3.0), prices)
        assert is_kept[(offered.starts[:-1, None] + lists)[lists >= 0]].all()
