"""The price solver, against a linear program and against plain NumPy."""

from dataclasses import replace
from itertools import pairwise, permutations, product

import numpy as np
import pytest
from scipy.optimize import linprog

from equirec.compute.ranking.priced import mark_contenders
from equirec.measures.exposure import slot_worths
from equirec.mitigation.reranking.market import Market


def market(seed, users=30, width=12, providers=5, n=3, ragged=False, unowned=False):
    random = np.random.default_rng(seed)
    lengths = random.integers(0, width + 1, users) if ragged else np.full(users, width)
    owners = random.integers(0, providers + unowned, lengths.sum()).astype(np.int32)
    scores = random.random(len(owners)) * random.lognormal(0, 0.6, providers + 1)[owners]
    targets = random.dirichlet(np.full(providers, 4.0))
    starts = np.append(0, lengths.cumsum())
    return Market(starts, scores.astype(np.float32), owners, targets, slot_worths(n))


def plain_lists(case, strengths, prices):
    lists = np.full((len(strengths), len(case.worths)), -1)
    for row, (first, last) in enumerate(pairwise(case.starts)):
        keys = case.scores[first:last] + strengths[row] * prices[case.owners[first:last]]
        best = np.argsort(-keys, kind="stable")[: lists.shape[1]]
        lists[row, : len(best)] = best
    return lists


def objective(case, strengths, lists):
    entries = case.starts[:-1, None] + lists
    worths = np.broadcast_to(case.worths, lists.shape)
    shown = np.bincount(case.owners[entries].ravel(), worths.ravel(), len(case.targets))
    gained = (worths * case.scores[entries] / strengths[:, None]).sum()
    return (gained - np.maximum(case.targets * worths.sum() - shown, 0).sum()) / worths.sum()


def linear_optimum(case, strengths):
    """A share of each (candidate, slot), and a slack for each provider."""
    n, count, providers = len(case.worths), len(case.scores), len(case.targets)
    rows = np.repeat(np.arange(len(strengths)), np.diff(case.starts))
    total = len(strengths) * case.worths.sum()
    gains = np.outer(case.scores / strengths[rows], case.worths).ravel()
    filled = np.kron(rows == np.arange(len(strengths))[:, None], np.eye(n))
    once = np.kron(np.eye(count), np.ones(n))
    shown = np.kron(case.owners == np.arange(providers)[:, None], case.worths)
    found = linprog(
        np.append(-gains, np.ones(providers)),
        np.block([[once, np.zeros((count, providers))], [-shown, -np.eye(providers)]]),
        np.append(np.ones(count), -case.targets * total),
        np.hstack((filled, np.zeros((len(filled), providers)))),
        np.ones(len(filled)),
    )
    return -found.fun / total


@pytest.mark.parametrize("seed", range(8))
def test_the_linear_optimum_lies_between_the_value_and_its_close_bound(seed):
    case = market(seed)
    strengths = np.random.default_rng(seed).choice([0.1, 0.4, 1.5], 30)
    found, optimum = case.solve(strengths), linear_optimum(case, strengths)
    assert found.value == pytest.approx(objective(case, strengths, found.entries))
    assert found.value - 1e-7 <= optimum <= found.bound + 1e-7
    assert found.bound - found.value < 0.01


@pytest.mark.parametrize("seed", range(6))
def test_the_bounds_hold_for_all_lists_where_providers_are_due_less_than_a_slot(seed):
    case, strengths = market(seed, users=3, width=4, providers=9, n=2), np.full(3, 2.0)
    every = [np.array(lists) for lists in product(permutations(range(4), 2), repeat=3)]
    assert case.solve(strengths).bound >= max(objective(case, strengths, x) for x in every) - 1e-7
    least = min(-objective(case, np.full(3, np.inf), lists) for lists in every)
    assert case.least_shortfall() <= least + 1e-7


def test_a_provider_without_candidates_cannot_be_mended():
    case = market(0, providers=3)
    absent = replace(case, targets=np.array([0.25, 0.25, 0.25, 0.25]))
    assert absent.least_shortfall() == pytest.approx(0.25)
    elsewhere = np.array([0, 0, 0, 30 * absent.worths.sum() / 9])
    assert absent.least_shortfall(elsewhere) == pytest.approx(0.15)


@pytest.mark.parametrize("seed", range(6))
def test_lists_are_the_top_by_score_and_price(seed):
    case = market(seed, ragged=True, unowned=True)
    case.scores[:] = case.scores.round(1)
    strengths = np.random.default_rng(seed).choice([0.0, 0.5], 30)
    found = case.solve(strengths)
    assert 0 <= found.prices.min() <= found.prices.max() <= 1
    assert np.array_equal(found.entries, plain_lists(case, strengths, found.prices))
    assert np.array_equal(found.entries, case.choose(strengths, found.prices))


@pytest.mark.parametrize("providers", [2, 20, 400])
@pytest.mark.parametrize("seed", range(4))
def test_more_strength_never_gives_more_shortfall(seed, providers):
    case = market(seed, users=60, width=20, providers=providers, ragged=True, unowned=True)
    levels = np.append(0, np.geomspace(0.01, 30, 25))
    path = list(case.path(levels))
    shortfalls = [each.shortfall for each in path]
    assert shortfalls == sorted(shortfalls, reverse=True)
    assert shortfalls[-1] < shortfalls[0]
    for level, each in zip(levels, path, strict=True):
        assert np.array_equal(each.entries, plain_lists(case, np.full(60, level), each.prices))


def test_the_same_at_any_thread_count(monkeypatch):
    case, found = market(0, users=7_000, width=100, providers=300, n=10), []
    for threads in ("1", "3"):
        monkeypatch.setenv("EQUIREC_THREADS", threads)
        found.append(case.solve(np.full(7_000, 0.5), rounds=15))
    assert all(map(np.array_equal, *found))


@pytest.mark.parametrize("seed", range(4))
def test_no_prices_list_a_candidate_that_is_no_contender(seed):
    case = market(seed, width=150, providers=3, ragged=True, unowned=True)
    case.scores[:] = case.scores.round(1)
    is_kept = np.zeros(len(case.scores), bool)
    mark_contenders(case.starts, case.scores, case.owners, 3, is_kept)
    assert is_kept.mean() < 0.5
    for prices in np.random.default_rng(seed).random((20, 4)):
        lists = case.choose(np.full(30, 3.0), prices)
        assert np.array_equal(lists, plain_lists(case, np.full(30, 3.0), prices))
        assert is_kept[(case.starts[:-1, None] + lists)[lists >= 0]].all()
