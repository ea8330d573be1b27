"""The best prediction available, q: the base one plus a weighted sum of corrections."""

import numpy as np

from equirec.arrays import Floats
from equirec.data.dataset import Scale
from equirec.mitigation.auxiliary import Predictions
from equirec.storable import storable

# In units of the ratings' variance. Plain least squares blows up on small data.
_RIDGE = 20.0


@storable("Blend")
class BestPrediction:
    """q = clip(p + w · [deviation, p − centre, each correction])"""

    weights: dict[str, float]
    deviation: float
    centre: float
    scale: Scale

    def best(self, predictions: Predictions) -> Floats:
        base, stretch = predictions.base, self.weights["stretch"]
        best = (1 + stretch) * base + (
            self.weights["shift"] * self.deviation - stretch * self.centre
        )
        for name, correction in predictions.corrections.items():
            best += self.weights[name] * correction
        return self.scale.clip(best)


def fit_best(ratings: Floats, predictions: Predictions, scale: Scale) -> BestPrediction:
    """Ridge regression on r − p. The models that predicted must never have seen `ratings`."""
    base = predictions.base
    deviation, centre = float(ratings.std()) or scale.span or 1.0, float(base.mean())
    features = {
        "shift": np.broadcast_to(deviation, base.shape),
        "stretch": base - centre,
        **predictions.corrections,
    }
    # einsum rather than BLAS, whose sums depend on the number of threads.
    columns = [*features.values(), ratings - base]
    products = np.array(
        [[np.einsum("r,r", row, other) for other in columns] for row in columns[:-1]]
    )
    penalty = _RIDGE * deviation**2 * np.eye(len(features))
    weights = np.linalg.solve(products[:, :-1] + penalty, products[:, -1])
    return BestPrediction(
        dict(zip(features, weights.tolist(), strict=True)), deviation, centre, scale
    )
