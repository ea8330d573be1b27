import numpy as np
import pandas as pd
import pytest

from equirec.measures.unfairness import yao_huang


def test_matches_the_papers_formulas_in_pandas():
    random = np.random.default_rng(0)
    items, sides = random.integers(60, size=300), random.integers(3, size=300)
    ratings, predictions = random.uniform(1, 5, (2, 300))
    rows = pd.DataFrame({"item": items, "side": sides, "error": predictions - ratings})
    errors = rows.pivot_table("error", "item", "side")[[0, 1]].dropna()
    a, b = errors[0], errors[1]

    assert len(errors) < 60
    assert yao_huang(items, ratings, predictions, sides, 60) == pytest.approx(
        {
            "value": (a - b).abs().mean(),
            "absolute": (a.abs() - b.abs()).abs().mean(),
            "under": ((-a).clip(lower=0) - (-b).clip(lower=0)).abs().mean(),
            "over": (a.clip(lower=0) - b.clip(lower=0)).abs().mean(),
            "non_parity": abs(predictions[sides == 0].mean() - predictions[sides == 1].mean()),
            "shared_items": len(errors),
        }
    )


def test_without_a_shared_item_only_non_parity_is_defined():
    both = np.array([0, 1])
    measured = yao_huang(both, np.array([3.0, 3.0]), np.array([2.0, 5.0]), both, 2)
    assert measured["non_parity"] == 3
    assert np.isnan([measured[name] for name in ("value", "absolute", "under", "over")]).all()
