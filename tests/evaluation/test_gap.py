from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from equirec.evaluation.comparison import Comparison
from equirec.evaluation.controls import Controls, activity_controls
from equirec.evaluation.gap import LOSS, QUALITY, GapTest, Sense, widest_distances
from equirec.evaluation.verdict import side_by_side
from equirec.groups.forming import Groups
from tests.evaluation.test_intervals import simulate_losses

SIGNED = Sense(higher_is_better=False, unit=1.0)


def comparison(sizes, weights=None, **options):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    groups = Groups("lot", tuple(map(str, range(len(sizes)))), codes)
    return Comparison(groups, np.ones(len(codes)) if weights is None else weights, **options)


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([0, 1, 2, 5, 8, 40]), min_size=2, max_size=6).filter(sum),
    st.integers(0, 10_000),
    st.sampled_from([LOSS, QUALITY, SIGNED]),
    st.sampled_from([0, 0.3, 1.5]),
    st.integers(1, 3),
)
def test_verdict_gap_interval_and_p_value_agree(sizes, seed, sense, spread, groupings):
    random = np.random.default_rng(seed)
    values, counts = simulate_losses(random, sum(sizes))
    values = np.round(values * random.lognormal(0, spread, len(sizes)).repeat(sizes), seed % 3)
    compared = comparison(sizes, counts if seed % 2 else None, resamples=200, groupings=groupings)

    found = compared.test(values, sense)

    gap = found["gap"]
    if found["verdict"] == "too_little_data":
        assert sum(size >= 5 for size in sizes) < 2
        assert found["gap_p_value"] is None
        assert gap is None or gap["interval"] is None
        return
    low, high = gap["interval"]
    assert (found["verdict"] == "gap") == (low > 0) == (found["gap_p_value"] <= 0.025)
    assert (low > 0) == bool(gap["clearest"])
    assert 0 <= low <= gap["percent"] <= high
    means = compared.means(values)
    ends = sorted(means[int(gap[end])] for end in ("worst", "best"))
    assert gap["percent"] == pytest.approx(sense.percent(*ends))
    assert all(ends[0] <= mean <= ends[1] for mean in means[np.array(sizes) >= 5])


@pytest.mark.parametrize("sizes", [[60, 60], [8] * 30, [100, 100] + [1] * 20], ids=len)
@pytest.mark.parametrize("weighted", [False, True], ids=["users", "ratings"])
def test_shuffled_users_seldom_raise_an_alarm(sizes, weighted):
    random, alarms = np.random.default_rng(0), []
    for seed in range(500):
        losses, counts = simulate_losses(random, sum(sizes))
        shuffled = comparison(sizes, counts if weighted else None, seed=seed, resamples=100)
        alarms.append(shuffled.test(losses)["verdict"] == "gap")
    assert 0.005 <= np.mean(alarms) <= 0.04


def test_several_groupings_share_the_chance_of_an_alarm():
    values = np.random.default_rng(0).normal(5, 1, 8000) + np.repeat([0.11, 0], 4000)
    one, five = (comparison([4000] * 2, groupings=n).test(values, SIGNED) for n in (1, 5))
    assert one["gap_p_value"] == pytest.approx(stats.ttest_ind(*values.reshape(2, -1))[1], rel=0.1)
    assert five["gap_p_value"] == pytest.approx(5 * one["gap_p_value"], rel=0.1)
    assert five["gap"]["interval"][0] < one["gap"]["interval"][0]


def test_a_noisier_group_with_the_same_mean_raises_alarms_as_welchs_test_does():
    draws = np.random.default_rng(0).normal(20, np.repeat([4, 1], [40, 400]), (400, 440))
    compared = comparison([40, 400], resamples=100)
    alarms = sum(compared.test(values)["verdict"] == "gap" for values in draws)
    welch = stats.ttest_ind(draws[:, :40], draws[:, 40:], axis=1, equal_var=False)
    assert alarms == pytest.approx(np.sum(welch.pvalue <= 0.025), abs=3)


def test_the_p_value_is_that_of_all_shuffles():
    values = np.array([9, 7, 8, 3, 6, 2, 5, 1, 4, 0.0])
    sums = np.array([values[list(chosen)].sum() for chosen in combinations(range(10), 5)])
    exact = np.mean(abs(sums - sums.mean()) >= values[:5].sum() - sums.mean())
    found = comparison([5, 5], resamples=20_000).test(values, SIGNED)
    assert found["gap_p_value"] == pytest.approx(exact, abs=0.004)


@pytest.mark.parametrize("means", [(1, 1.3), (1, 1), (1, 1, 1, 1.3), (1, 4)])
def test_the_interval_of_the_gap_covers_the_truth(means):
    random, covered = np.random.default_rng(0), []
    for seed in range(400):
        losses = simulate_losses(random, 100 * len(means))[0] * np.repeat(means, 100)
        found = comparison([100] * len(means), seed=seed, resamples=100).test(losses)
        low, high = found["gap"]["interval"]
        covered.append(low <= 100 * (max(means) ** 0.5 - 1) <= high)
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize(("sense", "level"), [(LOSS, 12), (QUALITY, 0.01)])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_a_tiny_group_is_named_only_if_it_is_served_far_worse(sense, level, size):
    values = np.random.default_rng(0).gamma(30, 1 / 30, 200 + size)
    compared = comparison([100, 100, size])
    assert compared.test(values, sense)["gap"]["small"] == []

    values[200:] *= level
    found = compared.test(values, sense)
    assert (found["verdict"], found["gap"]["worst"], found["gap"]["small"]) == ("gap", "2", ["2"])

    values[200:] = 1 / level
    assert compared.test(values, sense)["gap"]["percent"] < 10


def test_controls_remove_a_gap_that_is_only_activity():
    random, raw, controlled = np.random.default_rng(0), [], []
    for seed in range(300):
        activity = random.normal(np.repeat([0, 2], 150))
        values = 10 + activity + random.normal(size=300)
        for verdicts, controls in (
            (raw, None),
            (controlled, Controls(np.arange(300), activity[:, None])),
        ):
            compared = comparison([150, 150], seed=seed, resamples=100, controls=controls)
            verdicts.append(compared.test(values, QUALITY)["verdict"] == "gap")
    assert all(raw)
    assert np.mean(controlled) <= 0.04


@pytest.mark.parametrize(("old", "new"), [(1.5, 1.2), (1, 1), (1, 1.2)])
def test_the_interval_of_the_change_in_the_gap_covers_the_truth(old, new):
    random, covered, truth = np.random.default_rng(0), [], 100 * (new**0.5 - old**0.5)
    for seed in range(200):
        losses = simulate_losses(random, 300)[0]
        before, after = (
            losses * np.repeat([level, 1], 150) * random.gamma(20, 0.05, 300)
            for level in (old, new)
        )
        compared = comparison([150, 150], seed=seed, resamples=400)
        low, high = side_by_side(compared, before, after, LOSS)["gap_change"]["interval"]
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.92


def test_the_change_in_the_gap_allows_for_the_error_of_the_controls():
    random, alarms, is_active = np.random.default_rng(0), 0, np.repeat([0, 1], 200)
    for seed in range(60):
        counts = 1 + random.lognormal(1.3 + 1.5 * is_active, 0.5).astype(int)
        controls = activity_controls(counts, counts > 0)
        compared = comparison([200, 200], seed=seed, resamples=200, controls=controls)
        before, after = random.binomial(10, 0.05 * np.log(counts) + 0.2 + is_active / 10, (2, 400))
        change = side_by_side(compared, before / 10, after / 10, QUALITY)["gap_change"]
        alarms += bool(change) and np.prod(change["interval"]) > 0
    assert alarms <= 4


def test_the_widest_distance_is_that_of_all_pairs():
    random = np.random.default_rng(0)
    sizes = random.integers(1, 9, 60)
    means, up, down = random.normal(size=(50, 60)) / sizes, 1.5 / sizes, 1 / np.sqrt(sizes)
    may_be_high, may_be_low = sizes > 1, sizes >= 5
    distances = (means[:, :, None] - means[:, None]) / np.hypot(up[:, None], down)
    expected = distances.max(axis=(1, 2), initial=0, where=np.outer(may_be_high, may_be_low))
    found = widest_distances(means, sizes, up, down, may_be_high, may_be_low)
    np.testing.assert_allclose(found, expected, 1e-12)


def test_a_gap_to_a_mean_below_zero_still_has_a_lower_end():
    codes = np.arange(400) % 2
    values = np.random.default_rng(0).normal(0.4 * codes - 0.1, 0.05)
    found = GapTest(values, np.ones(400), codes, QUALITY, 0.025, 100, 0, np.zeros((2, 0))).finding()
    assert 1000 < found.bounds[0] < found.percent == np.inf
