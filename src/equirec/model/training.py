"""A run: train without the held-out ratings, choose and judge the repair, then train on all."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from equirec.arrays import Ints, Mask
from equirec.compute.workers import Workers
from equirec.data.dataset import Dataset, Scale
from equirec.data.ratings import Ratings
from equirec.data.splits import fold_numbers, split_for_judging
from equirec.groups.forming import Groups
from equirec.mitigation.auxiliary import Advisers, Opinions, gather_folds, learn_advisers
from equirec.mitigation.perturb import require_table_fits
from equirec.model.list_trial import try_lists
from equirec.model.repair import Sample, repair, repairable_groups, visible_scale
from equirec.options import RunOptions
from equirec.predictors.predictor import Training
from equirec.predictors.ranker import Ranker, learn_ranker
from equirec.predictors.rater import Rater, learn_rater
from equirec.progress import Progress
from equirec.recommenders.base import Recommender
from equirec.recommenders.own import Own
from equirec.report.result import Report
from equirec.report.run import run_report
from equirec.serving.catalogue import Catalogue
from equirec.serving.scorer import Scorer
from equirec.serving.trained import Trained

# Trainings run side by side while their copies of the ratings stay under about a gigabyte.
_RATINGS_AT_ONCE = 25_000_000
_TRAINING_SHARE_OF_TIME = 0.8

_Task = Literal["delivered", "judged"] | int


class _Models(NamedTuple):
    rater: Rater
    advisers: Advisers | None
    ranker: Ranker | None

    def opinions(self, ratings: Ratings) -> Opinions:
        base = self.rater.predict(ratings.users, ratings.items)
        if self.advisers is None:
            return Opinions(base, self.rater.baseline.item_means[ratings.items], {})
        return self.advisers.opinions(ratings.users, ratings.items, base)


@dataclass(frozen=True)
class _Job:
    """What every training shares. `folds` is -1 for a held-out rating."""

    recommender: Recommender
    everything: Training
    visible_scale: Scale
    calibrated: bool
    folds: Ints | None = None

    def learn(self, chosen: Mask | None, with_ranker: bool) -> _Models:
        # A copy, so that the tables that training derives from the ratings are freed with it.
        training = replace(self.everything, ratings=replace(self.everything.ratings))
        if chosen is not None:
            ratings = training.ratings.take(chosen)
            training = replace(training, ratings=ratings, scale=self.visible_scale)
        rater = learn_rater(self.recommender, training)
        return _Models(
            rater,
            learn_advisers(training, rater.baseline) if self.calibrated else None,
            learn_ranker(training.ratings, training.seed) if with_ranker else None,
        )


def _train(job: _Job, task: _Task) -> _Models | Opinions:
    if task == "delivered" or job.folds is None:
        return job.learn(None, with_ranker=True)
    if task == "judged":
        return job.learn(job.folds >= 0, with_ranker=True)
    models = job.learn((job.folds >= 0) & (job.folds != task), with_ranker=False)
    return models.opinions(job.everything.ratings.take(job.folds == task))


def train_fairly(
    recommender: Recommender,
    data: Dataset,
    options: RunOptions,
    workers: Workers,
    progress: Progress,
) -> tuple[Trained, Groups, Report]:
    """The model to deliver, its groups, and the evidence for it."""
    everything = Training(data.ratings, data.tags, data.scale, options.seed)
    recommender.check(everything)
    if options.method == "perturb":
        require_table_fits(len(data.user_ids), options.k)
    parts = split_for_judging(data, options)
    groups = repairable_groups(data, parts.visible, options)
    scale = visible_scale(data.scale, parts.visible)

    job = _Job(recommender, everything, scale, options.method == "calibrated")
    tasks: list[_Task] = ["delivered"]
    if data.feedback is None:
        seen_folds = fold_numbers(parts.seen, options.folds, options.seed)
        folds = np.full(len(data.ratings), -1, np.int8)
        folds[~parts.is_held_out] = seen_folds
        # The delivered model comes last, so that it trains while the report is being made.
        job, tasks = replace(job, folds=folds), ["judged", *range(options.folds), "delivered"]
    else:
        job = replace(job, everything=replace(everything, scale=scale))

    at_once = 1 if isinstance(recommender, Own) else _RATINGS_AT_ONCE // len(data.ratings)
    with closing(workers.map(_train, job, tasks, at_once)) as results:

        def wait_for(number: int) -> Any:
            progress("Training", _TRAINING_SHARE_OF_TIME * number / len(tasks))
            return next(results)

        tested = wait_for(0)
        if data.feedback is None:
            opinions = gather_folds(seen_folds, [wait_for(1 + n) for n in range(options.folds)])
        else:
            opinions = tested.opinions(parts.seen)
        progress("Closing the gap", _TRAINING_SHARE_OF_TIME)
        samples = Sample(parts.seen, opinions), Sample(parts.unseen, tested.opinions(parts.unseen))
        result = repair("run", data, groups, scale, options, *samples)

        progress("Judging on held-out ratings", 0.85)
        scorer = Scorer(tested.rater, result.adjustment(tested.advisers, scale), tested.ranker)
        lists = try_lists(scorer, parts.visible, parts.unseen, options.seed, workers)
        report = run_report(replace(result.outcome, lists=lists))
        delivered: Any = next(results, tested)

    adjustment = result.adjustment(delivered.advisers, data.scale)
    catalogue = Catalogue.of(data)
    trained = Trained(catalogue, delivered.rater, adjustment, delivered.ranker, options.seed)
    return trained, groups, report
