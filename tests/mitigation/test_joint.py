import numpy as np
import pytest

from equirec.fairness.ratings.joint import JointProblem
from equirec.fairness.ratings.steps import Curves, evidence_of, user_steps
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups
from equirec.options import Tolerance

USERS = 6_000
RANDOM = np.random.default_rng(0)
SEX, AGE, LOT = (RANDOM.integers(count, size=USERS).astype(np.int32) for count in (2, 3, 4))
GROUPINGS = Groupings.of(
    [
        Groups(f"g{codes.max()}", tuple("abcd"[: codes.max() + 1]), codes)
        for codes in (SEX, AGE, LOT)
    ]
)
NOISE = 0.01 * RANDOM.normal(size=USERS)


def solved(base, gain=0.2, groupings=GROUPINGS, **options):
    """Losses fall in a straight line by `gain`, and rise by t² towards the mean."""
    ones = np.ones(USERS)
    curves = Curves(base + NOISE, (-gain * ones, 0 * ones), (0 * ones, ones), ones.astype(int))
    evidence = [evidence_of(curves, each.codes, len(each.names), "users") for each in groupings]
    chosen = JointProblem(curves, groupings, evidence, "users").choose(**options)
    return chosen, curves.at(user_steps(chosen.steps, groupings.codes)), curves.base


def means(losses, codes):
    return np.array([losses[codes == code].mean() for code in range(codes.max() + 1)])


def test_combinations_are_those_that_occur():
    first, second = (
        np.array([0, 0, 1, -1, -1, 1], np.int32),
        np.array([1, 1, 0, 0, -1, -1], np.int32),
    )
    both = Groupings.of([Groups("x", ("a", "b"), first), Groups("y", ("c", "d"), second)])
    assert (both.count, both.codes.tolist()) == (4, [1, 1, 3, 0, -1, 2])
    assert both.groups_of(both.each[1]).tolist() == [0, 1, -1, 0]
    kept = both.keep_users(first != 0)
    assert (kept.count, [groups.names for groups in kept]) == (3, [("b",), ("c",)])


def test_each_grouping_comes_out_level_with_the_worst_combination_at_its_best():
    chosen, fair, base = solved(1 + 0.08 * SEX + 0.04 * AGE)
    for codes in (SEX, AGE):
        assert means(fair, codes).var() < 0.01 * means(base, codes).var()
    assert chosen.levelled[:2] == (True, True)
    assert user_steps(chosen.steps, GROUPINGS.codes)[(SEX == 1) & (AGE == 2)].min() > 0.99


def test_without_a_gap_everyone_gets_the_best():
    chosen, _, _ = solved(1 - NOISE)
    assert (set(chosen.steps), any(chosen.levelled)) == ({1}, False)


def test_no_group_is_harmed_even_in_a_grouping_that_is_not_levelled():
    gain = np.where(LOT == 0, -0.1, 0.2)  # For this lot, "best" is worse than base.
    _, fair, base = solved(1 + 0.5 * SEX + gain, gain)
    for codes in (SEX, AGE, LOT):
        assert (means(fair, codes) <= means(base, codes) + 1e-4).all()
    assert means(fair, SEX).var() < 0.7 * means(base, SEX).var()


def test_a_budget_narrows_the_gap_and_is_kept():
    (_, plain, base), (_, fair, _) = (solved(1 + 0.5 * SEX, max_harm=harm) for harm in (0, 4))
    assert means(fair, SEX).var() < 0.8 * means(plain, SEX).var()
    assert 1.03 < (means(fair, SEX) / means(base, SEX)).max() <= 1.04**2


@pytest.mark.parametrize("tolerance", [Tolerance(0.0003), Tolerance(2, is_gap=True)])
def test_a_tolerance_buys_accuracy(tolerance):
    losses = 1 + 0.08 * SEX + 0.04 * AGE
    (_, plain, _), (chosen, fair, _) = solved(losses), solved(losses, tolerance=tolerance)
    assert chosen.tolerance_met
    assert fair.mean() < plain.mean() - 0.01
    for level in (means(fair, SEX), means(fair, AGE)):
        gap = 100 * (level.max() / level.min()) ** 0.5 - 100
        assert (gap if tolerance.is_gap else level.var()) <= 1.01 * tolerance.value
