"""How to read a measure: which way is better, and on which scale percentages are given."""

from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats


class Sense(NamedTuple):
    """How a measure's means are compared."""

    higher_is_better: bool
    power: float = 1.0
    """Means are compared at this power: a half turns a mean squared error into an RMSE."""
    unit: float | None = None
    """For a measure with a sign, whose means have no ratio: what a difference is a percent of."""

    def percent(self, before: Floats | float, after: Floats | float) -> Floats:
        """The percent by which the measure moves when its mean goes from `before` to `after`."""
        if self.unit is not None:
            return 100 * np.subtract(after, before) / (self.unit or 1)
        before, after = np.maximum(before, 0), np.maximum(after, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.where(before == after, 1, np.divide(after, before))
        return 100 * (ratio**self.power - 1)


LOSS = Sense(higher_is_better=False, power=0.5)
QUALITY = Sense(higher_is_better=True)
