"""Method `calibrated`: each group gets as much of the best prediction as keeps losses level."""

from dataclasses import replace
from functools import cached_property
from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.dataset import Scale
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.fairness.ratings.best import AuxiliaryModels, BestPrediction, Predictions, fit_best
from equirec.fairness.ratings.extrapolation import with_all_folds, with_other_folds
from equirec.fairness.ratings.joint import JointProblem
from equirec.fairness.ratings.method import Alternative, Folds, Method, MethodFigures, Sample
from equirec.fairness.ratings.steps import Curves, Steps, choose_steps, user_steps, weigh_evidence
from equirec.groups.combinations import Groupings, renumbered
from equirec.groups.forming import Groups
from equirec.options import RunOptions
from equirec.storable import storable

_SHOWN_PATH = np.linspace(0, 1, 11).tolist()
_SHOWN_BUDGETS = (1.0, 2.0, 5.0, 10.0, 20.0)


@storable("Calibration")
class Calibration:
    """`codes` gives each user's place in `steps`. The code -1 gets the best prediction.

    Model files know the auxiliary models as `advisers`, and the best prediction as `blend`.
    """

    advisers: AuxiliaryModels
    blend: BestPrediction
    steps: Annotated[Floats, "f8[groups]"]
    codes: Annotated[Ints, "i4[users]"]

    def apply(self, users: Ints, items: Ints, base: Floats) -> Floats:
        predictions = self.advisers.predict(users, items, base)
        return take_steps(self._user_steps[users], predictions, self.blend.best(predictions))

    def fold_in(self, newcomers: Ratings, codes: Ints) -> "Calibration":
        return replace(self, advisers=self.advisers.fold_in(newcomers), codes=codes)

    def keep_users(self, kept: Mask) -> "Calibration":
        codes, used = renumbered(self.codes[kept])
        return Calibration(self.advisers.keep_users(kept), self.blend, self.steps[used], codes)

    @cached_property
    def _user_steps(self) -> Floats:
        return user_steps(self.steps, np.append(self.codes, -1))


class Calibrated(Method):
    """Builds the best prediction, and chooses each group's step towards it."""

    needs_auxiliary_models = True

    def __init__(
        self,
        seen: Sample,
        groupings: Groupings,
        scale: Scale,
        options: RunOptions,
        folds: Folds | None = None,
    ) -> None:
        self._best = fit_best(seen.ratings.values, seen.predictions, scale)
        self._groupings, self._options, self._seen = groupings, options, self._curves(seen)
        probes, fitted = folds or Folds()
        if fitted:
            self._seen = with_other_folds(self._seen, seen, fitted, self._best)
        # Whether groups differ is judged on measured losses alone.
        self._evidence = weigh_evidence(self._seen, groupings, options.group_loss)
        if probes:
            self._seen = with_all_folds(self._seen, seen, probes, self._best, groupings)
        self._chosen = self._choose(options.max_harm)
        self.figures = MethodFigures(
            weights=self._best.weights,
            by_group=any(self._chosen.levelled),
            tolerance_met=self._chosen.tolerance_met,
        )
        if fitted:
            self.figures["ratings"] = len(fitted.sample.ratings)

    @staticmethod
    def check(groups: Groups, options: RunOptions) -> None:
        if groups.individual:
            raise InputError(
                "Method 'calibrated' needs real groups: a step for each user would fit noise. "
                "The grouping 'user' works in an audit, and with ",
                Option("method", "perturb"),
                ".",
            )

    def figures_for(self, number: int) -> MethodFigures:
        groups, steps = self._groupings.each[number], self._chosen.steps
        if len(self._groupings) == 1:
            return self.figures | {"steps": dict(zip(groups.names, steps.tolist(), strict=True))}
        of_users = groups.split(self._user_steps(steps))
        return self.figures | {
            "by_group": self._chosen.levelled[number],
            "steps": dict(zip(groups.names, (each.mean() for each in of_users), strict=True)),
            "step_ranges": {
                name: [each.min(), each.max()]
                for name, each in zip(groups.names, of_users, strict=True)
            },
        }

    def predict(self, sample: Sample) -> dict[str, Floats]:
        ratings, predictions = sample
        steps, best = self._user_steps(self._chosen.steps), self._best.best(predictions)
        fair = take_steps(steps[ratings.users], predictions, best)
        return {"base": predictions.base, "fair": fair, "best": best}

    def adjustment(self, auxiliary: AuxiliaryModels | None, scale: Scale) -> Calibration:
        assert auxiliary is not None
        best = replace(self._best, scale=scale)
        return Calibration(auxiliary, best, self._chosen.steps, self._groupings.codes)

    def alternatives(self, sample: Sample) -> list[Alternative]:
        if not self.figures["by_group"]:
            return []
        curves, steps = self._curves(sample), self._chosen.steps

        def losses(of_combinations: Floats) -> Floats:
            return curves.at(self._user_steps(of_combinations))

        path = [Alternative("path", x, losses(steps + x * (1 - steps))) for x in _SHOWN_PATH]
        return path + [
            Alternative("budget", x, losses(self._choose(x).steps)) for x in _SHOWN_BUDGETS
        ]

    def _curves(self, sample: Sample) -> Curves:
        return Curves.of(*sample, self._best.best(sample.predictions))

    def _user_steps(self, steps: Floats) -> Floats:
        return user_steps(steps, self._groupings.codes)

    def _choose(self, max_harm: float) -> Steps:
        groupings, options = self._groupings, self._options
        if options.objective == "accuracy":
            return Steps(np.ones(groupings.count), (False,) * len(groupings))
        if len(groupings) > 1:
            return self._joint.choose(options.tolerated, max_harm)
        problem = self._seen, groupings.codes, self._evidence[0], options.group_loss
        return choose_steps(*problem, options.tolerated, max_harm)

    @cached_property
    def _joint(self) -> JointProblem:
        return JointProblem(self._seen, self._groupings, self._evidence, self._options.group_loss)


def take_steps(steps: Floats, predictions: Predictions, best: Floats) -> Floats:
    """The fair prediction of each pair, given its step."""
    goal = np.where(steps < 0, predictions.item_means, best)
    return predictions.base + np.abs(steps) * (goal - predictions.base)
