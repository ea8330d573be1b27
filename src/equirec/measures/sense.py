"""How to read a measure: which way is better, and on which scale percentages are given."""

from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats


class Sense(NamedTuple):
    higher_is_better: bool
    power: float = 1.0
    """Means are compared at this power: a half turns a mean squared error into an RMSE."""

    def percent(self, before: Floats | float, after: Floats | float) -> Floats:
        """The percent by which the measure moves when its mean goes from `before` to `after`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.where(before == after, 1, np.divide(np.maximum(after, 0), before))
        return 100 * (ratio**self.power - 1)


LOSS = Sense(higher_is_better=False, power=0.5)
QUALITY = Sense(higher_is_better=True)
