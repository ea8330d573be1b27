import numpy as np
import pytest

from equirec.evaluation.comparison import Comparison
from equirec.evaluation.controls import activity_controls
from equirec.evaluation.gap import QUALITY
from equirec.evaluation.lists.judge import quality_columns
from equirec.groups.forming import Groups


def drawn(random, counts, rate):
    """Rare hits of uneven size, which more feedback makes likelier; and each user's expectation."""
    chances = 1 - (1 - rate) ** counts
    return (random.random(len(counts)) < chances) * random.beta(2, 6, len(counts)), chances / 4


@pytest.mark.parametrize(("size", "rate"), [(8, 0.02), (40, 0.02), (40, 0.2)])
def test_intervals_cover_even_where_hits_are_rare(size, rate):
    random, codes = np.random.default_rng(0), np.arange(400 * size) % 400
    counts = 1 + random.poisson(np.where(codes % 2, 3, 8))
    values, expected = drawn(random, counts, rate)
    groups, weights = Groups("g", tuple(map(str, range(400))), codes), np.ones(len(codes))
    comparison = Comparison(groups, weights, 0, 400, activity_controls(counts, weights > 0))
    columns = quality_columns(comparison, {"ndcg": values}, "ndcg")
    for name, truth in (("like_for_like", expected.mean()), ("ndcg", comparison.means(expected))):
        low, high = np.array([*columns[f"{name}_interval"]]).T
        assert np.mean((low <= truth) & (truth <= high)) >= 0.93
        assert np.median(high - low) < 1 / np.sqrt(size)


def test_groups_that_differ_only_in_activity_raise_few_alarms():
    codes = np.arange(2000) % 2
    groups, weights, alarms = Groups("g", ("a", "b"), codes), np.ones(2000), []
    for seed in range(200):
        random = np.random.default_rng(seed)
        counts = 1 + random.poisson(np.where(codes, 3, 6) * random.lognormal(0, 0.5, 2000))
        values, _ = drawn(random, counts, 0.1)
        controls = None, activity_controls(counts, weights > 0)
        tests = (Comparison(groups, weights, controls=c).test(values, QUALITY) for c in controls)
        alarms.append([tested["verdict"] == "gap" for tested in tests])
    raw, like_for_like = np.mean(alarms, axis=0)
    assert like_for_like <= 0.04 < 0.9 < raw
