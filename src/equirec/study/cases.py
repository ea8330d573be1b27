"""What an experiment starts from: ratings to judge by, a recommender's predictions, and groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from equirec.api.ratings.repair import repairable_groups
from equirec.api.ratings.training import Job
from equirec.arrays import Floats, Mask
from equirec.data.dataset import Dataset, Scale
from equirec.data.ratings import Ratings
from equirec.data.splits import held_out_mask, split_for_judging
from equirec.fairness.ratings.perturb import BOOK_SCALE, perturbed_scale
from equirec.groups.forming import Groups
from equirec.models.ratings import create
from equirec.models.ratings.predictor import Training, learn_rater
from equirec.options import RunOptions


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


def book_case(data: Dataset, specs: Sequence[str], options: RunOptions) -> Case:
    """As the book does it: all of the feedback both chooses and judges."""
    assert data.feedback is not None
    groupings = [repairable_groups(spec, data, data.ratings, options) for spec in specs]
    recommender = create(options.recommender, as_published=options.as_published)
    rater = learn_rater(recommender, Training(data.ratings, data.tags, data.scale, options.seed))
    seen = Predicted(data.feedback, rater.predict(data.feedback.users, data.feedback.items))
    return Case(options.recommender, groupings, BOOK_SCALE, seen)


def held_out_case(data: Dataset, specs: Sequence[str], options: RunOptions) -> Case:
    """As a run does it: half of the feedback is held out, or else a fifth of the ratings."""
    parts = split_for_judging(data, options)
    groupings = [repairable_groups(spec, data, parts.visible, options) for spec in specs]
    recommender = create(options.recommender, as_published=options.as_published)
    job = replace(Job.of(recommender, data, parts, options), with_ranker=False)
    samples, _ = job.samples(parts, job.train("tested"), job.train)
    seen, unseen = (Predicted(ratings, predictions.base) for ratings, predictions in samples)
    scale = perturbed_scale(job.visible_scale, options.as_published)
    return Case(options.recommender, groupings, scale, seen, unseen)
