import numpy as np
import pytest

from equirec.measures import exposure


@pytest.mark.parametrize(("users", "providers"), [(5, 3), (300, 40), (200, 5_000)])
def test_the_random_shortfall_is_that_of_lists_drawn_from_the_targets(users, providers):
    random = np.random.default_rng(0)
    targets = random.dirichlet(np.full(providers, 0.5))
    drawn = [random.choice(providers, (users, 4), p=targets) for _ in range(10_000 // users)]
    shown = (exposure.exposure(lists, np.arange(providers), providers) for lists in drawn)
    expected = np.mean([exposure.shortfall(each, targets) for each in shown])
    estimates = [exposure.random_shortfall(np.full(4, users), targets, seed) for seed in range(10)]
    assert np.mean(estimates) == pytest.approx(expected, rel=0.04)
    assert np.std(estimates) < 0.008


def test_the_lorenz_curve_and_gini_of_known_shares():
    amounts = np.array([6.0, 0, 3, 1])
    assert exposure.lorenz(amounts, np.linspace(0, 1, 5)) == pytest.approx([0, 0, 0.1, 0.4, 1])
    assert exposure.gini(amounts) == pytest.approx(0.5)
    assert exposure.gini(np.ones(7)) == pytest.approx(0)
