"""Method `calibrated`: each group gets as much of the best prediction as keeps losses level."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ratings import Ratings
from equirec.mitigation.auxiliary import Advisers, Opinions
from equirec.mitigation.best import Blend
from equirec.storable import storable


@storable("Calibration")
class Calibration:
    """`codes` gives each user's place in `steps`. The code -1, and a stranger, get the best."""

    advisers: Advisers
    blend: Blend
    steps: Floats
    codes: Ints

    def apply(self, users: Ints, items: Ints, base: Floats) -> Floats:
        opinions = self.advisers.opinions(users, items, base)
        return take_steps(self._user_steps[users], opinions, self.blend.best(opinions))

    def fold_in(self, newcomers: Ratings, codes: Ints) -> "Calibration":
        return replace(self, advisers=self.advisers.fold_in(newcomers), codes=codes)

    def keep_users(self, kept: Mask) -> "Calibration":
        return replace(self, advisers=self.advisers.keep_users(kept), codes=self.codes[kept])

    @cached_property
    def _user_steps(self) -> Floats:
        return user_steps(self.steps, np.append(self.codes, -1))


def user_steps(steps: Floats, codes: Ints) -> Floats:
    """Each user's step: their group's, or 1 for a user with no group."""
    return np.append(steps, 1.0)[codes]


def take_steps(steps: Floats, opinions: Opinions, best: Floats) -> Floats:
    """The fair prediction of each pair, given its step."""
    goal = np.where(steps < 0, opinions.item_means, best)
    return opinions.base + np.abs(steps) * (goal - opinions.base)
