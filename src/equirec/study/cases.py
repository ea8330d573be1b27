"""What an experiment starts from: ratings to judge by, a recommender's predictions, and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Mask
from equirec.data.dataset import Dataset, Scale
from equirec.data.ratings import Ratings
from equirec.data.splits import fold_numbers, held_out_mask, split_for_judging
from equirec.groups.forming import Groups
from equirec.mitigation.perturb import BOOK_SCALE, perturbed_scale
from equirec.model.repair import repairable_groups, visible_scale
from equirec.options import RunOptions
from equirec.predictors.predictor import Training
from equirec.predictors.rater import learn_rater
from equirec.recommenders import create


class Predicted(NamedTuple):
    ratings: Ratings
    base: Floats

    def take(self, chosen: Mask) -> "Predicted":
        return Predicted(self.ratings.take(chosen), self.base[chosen])


@dataclass(frozen=True, eq=False)
class Case:
    """`seen` chooses the candidates. `unseen`, if any, only judges them."""

    recommender: str
    groupings: Sequence[Groups]
    scale: Scale
    seen: Predicted
    unseen: Predicted | None = None

    def halved(self, seed: int) -> "Case":
        """The same, with a random half of `seen` held out."""
        held_out = held_out_mask(self.seen.ratings, 0.5, "random", seed)
        return replace(self, seen=self.seen.take(~held_out), unseen=self.seen.take(held_out))


def predict(data: Dataset, known: Ratings, asked: Ratings, options: RunOptions) -> Predicted:
    """Train on `known`, and predict `asked`."""
    recommender = create(options.recommender, as_published=options.as_published)
    rater = learn_rater(recommender, Training(known, data.tags, data.scale, options.seed))
    return Predicted(asked, rater.predict(asked.users, asked.items))


def book_case(data: Dataset, specs: Sequence[str], options: RunOptions) -> Case:
    """As the book does it: all of the feedback both chooses and judges."""
    assert data.feedback is not None
    groupings = [
        repairable_groups(data, data.ratings, replace(options, group=spec)) for spec in specs
    ]
    seen = predict(data, data.ratings, data.feedback, options)
    return Case(options.recommender, groupings, BOOK_SCALE, seen)


def held_out_case(data: Dataset, specs: Sequence[str], options: RunOptions) -> Case:
    """As a run does it: half of the feedback is held out, or else a fifth of the ratings."""
    seen, _, visible, held_out = split_for_judging(data, options)
    judged = data.ratings if data.feedback is None else data.feedback
    groupings = [repairable_groups(data, visible, replace(options, group=spec)) for spec in specs]
    data = replace(data, scale=visible_scale(data.scale, visible))

    predicted = predict(data, seen if data.feedback is None else data.ratings, judged, options)
    choosing = predicted.take(~held_out)
    if data.feedback is None:
        folds = fold_numbers(seen, options.folds, options.seed)
        for inside in (folds == fold for fold in np.arange(options.folds)):
            choosing.base[inside] = predict(
                data, seen.take(~inside), seen.take(inside), options
            ).base
    scale = perturbed_scale(data.scale, options.as_published)
    return Case(options.recommender, groupings, scale, choosing, predicted.take(held_out))
