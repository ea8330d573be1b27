"""Confidence sequences, against GrowthBook's and against experiments whose truth is known."""

import numpy as np
import pytest

from equirec.evaluation.experiment import effect, gap_effect, is_lopsided

# From gbstats 0.8.0: SequentialTwoSidedTTest on SampleMeanStatistic, with its defaults.
GROWTHBOOK = [
    (400, 7, 0.05, 15.50697447, [-52.46403302, 83.47798196]),
    (5000, 11, 0.05, 9.87362473, [-11.72419788, 31.47144733]),
    (90000, 13, 0.025, -45.84055459, [-48.96968178, -42.7114274]),
]


def rates(random, users, mean):
    """Each user's share of 10 to 50 places, where users differ widely and many never click."""
    places = 10 * random.integers(1, 6, users)
    return random.binomial(places, (mean * random.exponential(1, users)).clip(0, 1)) / places


@pytest.mark.parametrize(("users", "every", "alpha", "percent", "interval"), GROWTHBOOK)
def test_the_interval_is_growthbooks(users, every, alpha, percent, interval):
    few, more = np.arange(users), np.arange(users + users // 3)
    control = (few % every == 0) * (1 + few % 3) / 10
    arm = (more % (every - 1) == 0) * (1 + more % 4) / 10
    found = effect(control, arm, alpha)
    assert [found["percent"], *found["interval"]] == pytest.approx([percent, *interval])


@pytest.mark.parametrize("sizes", [(3000, 3000), (5400, 600)])
def test_looking_often_at_equal_arms_seldom_decides(sizes):
    random, decided = np.random.default_rng(0), 0
    for _ in range(100):
        arms = [rates(random, size, 0.03) for size in sizes]
        looks = ([arm[: len(arm) * look // 30] for arm in arms] for look in range(1, 31))
        decided += any(effect(*look)["verdict"] != "undecided" for look in looks)
    assert decided <= 5


def test_the_users_that_are_said_to_be_needed_just_decide():
    random = np.random.default_rng(1)
    control = rates(random, 500, 0.03)
    found = effect(control, 1.1 * control)
    times = (1000 + found["users_needed"]) / 1000
    verdicts = [
        effect(more := np.tile(control, int(share * times)), 1.1 * more)["verdict"]
        for share in (0.9, 1.1)
    ]
    assert (found["verdict"], verdicts) == ("undecided", ["undecided", "better"])


def test_few_clicks_decide_nothing_and_none_against_many_does():
    few, many, none = np.arange(100) < 9, np.arange(1000) < 90, np.zeros(1000)
    assert effect(1.0 * few, none[:100])["verdict"] == "undecided"
    assert effect(none[:0], none[:0])["percent"] is None
    assert [effect(*pair)["verdict"] for pair in ((1.0 * many, none), (none, 1.0 * many))] == [
        "worse",
        "better",
    ]


@pytest.mark.parametrize(
    ("after", "verdict"),
    [(0.04, "narrowed"), (0.02, "undecided"), (0.01, "widened"), (0.16, "undecided")],
)
def test_the_gap_goes_by_the_ratio_of_two_groups(after, verdict):
    random = np.random.default_rng(2)
    means = {"a": (0.04, 0.04), "b": (0.02, after)}
    groups = {name: tuple(rates(random, 8000, m) for m in pair) for name, pair in means.items()}
    found = gap_effect(groups, 0.05)
    assert (found["best"], found["worst"], found["verdict"]) == ("a", "b", verdict)
    assert found["interval"][0] < 100 * (0.02 / after - 1) < found["interval"][1]


def test_a_split_is_lopsided_only_beyond_chance():
    random = np.random.default_rng(3)
    counts = (random.random((200, 20_000)) < 0.3).cumsum(axis=1)[:, 399::400]
    looks = ((k, 400 * at - k) for run in counts for at, k in enumerate(run.tolist(), 1))
    assert sum(is_lopsided(look, [30, 70]) for look in looks) == 0
    assert is_lopsided([5300, 4700], [50, 50])
