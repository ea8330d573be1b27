"""A run: train without the held-out ratings, choose and judge the repair, then train on all."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from equirec.api.ratings.list_trial import try_lists
from equirec.api.ratings.matrix import MAX_REPORTED_CELLS, polarisation
from equirec.api.ratings.repair import method_of, repairable_groupings, visible_scale
from equirec.arrays import Ints, Mask
from equirec.compute.workers import Workers
from equirec.data.dataset import Dataset, Scale
from equirec.data.ratings import Ratings
from equirec.data.splits import Parts, fold_numbers, split_for_judging
from equirec.evaluation.figures import plain
from equirec.fairness.ratings.best import (
    AuxiliaryModels,
    Predictions,
    learn_auxiliary,
    out_of_fold,
)
from equirec.fairness.ratings.extrapolation import draw_probes
from equirec.fairness.ratings.method import Fitted, Folds, MethodFigures, Probes, Sample
from equirec.groups.combinations import Groupings
from equirec.models.ranking.als import Affinities, learn_affinities
from equirec.models.ratings.own import Own, OwnPredictor
from equirec.models.ratings.predictor import Rater, Training, learn_rater
from equirec.models.ratings.recommender import Recommender
from equirec.options import RunOptions
from equirec.pipeline.catalogue import Catalogue
from equirec.pipeline.ratings.scorer import Scorer
from equirec.pipeline.ratings.trained import Trained
from equirec.progress import Progress
from equirec.report.documents import by_grouping
from equirec.report.ratings.run_document import run_document
from equirec.report.result import Report

# Trainings run side by side while their copies of the ratings stay under about four gigabytes.
_RATINGS_AT_ONCE = 100_000_000
# With this many out-of-fold predictions, the other folds are estimated: see `with_other_folds`.
_ENOUGH_OUT_OF_FOLD = 100_000
_TRAINING_SHARE_OF_TIME = 0.8

Task = Literal["delivered", "tested"] | int
"""A training on all ratings, on all but the held-out ones, or on those less one fold."""


class _Models(NamedTuple):
    rater: Rater
    auxiliary: AuxiliaryModels | None
    ranker: Affinities | None

    def predict(self, *tables: Ratings) -> Predictions:
        """For the pairs of all the tables, in one call, since a call can have a high fixed cost."""
        users = np.concatenate([table.users for table in tables])
        items = np.concatenate([table.items for table in tables])
        base = self.rater.predict(users, items)
        if self.auxiliary is None:
            return Predictions(base, self.rater.baseline.item_means[items], {})
        return self.auxiliary.predict(users, items, base)


@dataclass(frozen=True)
class Job:
    """What a run's trainings share. `folds` is -1 for a held-out rating, and None with feedback.

    Only the first `trained_folds` are predicted out of fold.
    """

    recommender: Recommender
    everything: Training
    visible_scale: Scale
    with_auxiliary: bool
    folds: Ints | None = None
    trained_folds: int = 0
    with_ranker: bool = True
    probes: Ratings | None = None

    @classmethod
    def of(
        cls, recommender: Recommender, data: Dataset, parts: Parts, options: RunOptions
    ) -> "Job":
        scale, folds = visible_scale(data.scale, parts.visible), None
        if data.feedback is None:
            folds = np.full(len(data.ratings), -1, np.int8)
            folds[~parts.is_held_out] = fold_numbers(parts.seen, options.folds, options.seed)
        whole_scale = scale if folds is None else data.scale
        everything = Training(data.ratings, data.tags, whole_scale, options.seed)
        with_auxiliary = method_of(options).needs_auxiliary_models
        needs_probes = with_auxiliary and folds is not None and options.objective == "fairness"
        probes = draw_probes(parts.seen, options.seed) if needs_probes else None
        trained = 0 if folds is None else options.folds
        if with_auxiliary and recommender.fitted_errors_track:
            trained = min(trained, math.ceil(trained * _ENOUGH_OUT_OF_FOLD / len(parts.seen)))
        return cls(
            recommender, everything, scale, with_auxiliary, folds, trained, probes=probes or None
        )

    def train(self, task: Task) -> Any:
        """The task's models or, for a fold, their predictions of it."""
        if task == "delivered" or self.folds is None:
            return self._learn(None, self.with_ranker)
        if task == "tested":
            return self._learn(self.folds >= 0, self.with_ranker)
        models = self._learn((self.folds >= 0) & (self.folds != task), with_ranker=False)
        ratings = self.everything.ratings.take(self.folds == task)
        if self.probes is None:
            return models.predict(ratings)
        return models.predict(ratings, self.probes.take(self._probe_folds == task))

    def samples(
        self, parts: Parts, tested: _Models, of_fold: Callable[[int], Predictions]
    ) -> tuple[tuple[Sample, Sample], Folds]:
        """The ratings that choose and the held-out ones, predicted by models that saw neither."""
        unseen = Sample(parts.unseen, tested.predict(parts.unseen))
        if self.folds is None:
            return (Sample(parts.seen, tested.predict(parts.seen)), unseen), Folds()
        ratings, folds, fitted, probes = parts.seen, self.folds[self.folds >= 0], None, None
        if not (is_predicted := folds < self.trained_folds).all():
            fitted = Fitted(Sample(ratings, tested.predict(ratings)), is_predicted)
            ratings, folds = ratings.take(is_predicted), folds[is_predicted]
        if self.probes is None:
            seen = out_of_fold(folds, of_fold)
        else:
            both = out_of_fold(np.append(folds, self._probe_folds), of_fold)
            seen, less = both.take(slice(len(ratings))), both.take(slice(len(ratings), None))
            probes = Probes(self.probes, less, tested.predict(self.probes))
        return (Sample(ratings, seen), unseen), Folds(probes, fitted)

    @property
    def _probe_folds(self) -> Ints:
        """The fold whose models predict each probe."""
        assert self.probes is not None
        return (np.arange(len(self.probes)) % self.trained_folds).astype(np.int8)

    def _learn(self, chosen: Mask | None, with_ranker: bool) -> _Models:
        # A copy, so that the tables that training derives from the ratings are freed with it.
        training = replace(self.everything, ratings=replace(self.everything.ratings))
        if chosen is not None:
            ratings = training.ratings.take(chosen)
            training = replace(training, ratings=ratings, scale=self.visible_scale)
        rater = learn_rater(self.recommender, training)
        return _Models(
            rater,
            learn_auxiliary(training, rater.baseline) if self.with_auxiliary else None,
            learn_affinities(training.ratings, training.seed) if with_ranker else None,
        )


def train_fairly(
    recommender: Recommender,
    data: Dataset,
    options: RunOptions,
    workers: Workers,
    progress: Progress,
    title: str | None = None,
) -> tuple[Trained, Groupings, Report]:
    """The model to deliver, its groups, and the evidence for it."""
    parts = split_for_judging(data, options)
    job, is_own = Job.of(recommender, data, parts, options), isinstance(recommender, Own)
    recommender.check(job.everything)
    groupings, scale = repairable_groupings(data, parts.visible, options), job.visible_scale
    # The delivered model comes last, so that it trains while the report is being made.
    before: list[Task] = [] if job.folds is None else ["tested", *range(job.trained_folds)]
    tasks = [*before, "delivered"]
    at_once = 0 if is_own else max(1, _RATINGS_AT_ONCE // len(data.ratings))

    with closing(workers.map(Job.train, job, tasks, at_once)) as results:

        def wait_for(number: int) -> Any:
            progress("Training", _TRAINING_SHARE_OF_TIME * number / len(tasks))
            return next(results)

        tested = wait_for(0)
        if isinstance(tested.rater.model, OwnPredictor):
            tested.rater.model.require_ratings(parts.unseen)
        samples, folds = job.samples(parts, tested, lambda fold: wait_for(1 + fold))
        progress("Closing the gap", _TRAINING_SHARE_OF_TIME)
        method = method_of(options)(samples[0], groupings, scale, options, folds)

        progress("Judging on held-out ratings", 0.85)
        scorer = Scorer(tested.rater, method.adjustment(tested.auxiliary, scale), tested.ranker)
        lists = try_lists(scorer, parts.visible, parts.unseen, options.seed, workers)
        document = run_document(
            "run", data, groupings, options, method, samples, parts.visible, lists, (), title
        )
        delivered = next(results, tested)

    adjustment = method.adjustment(delivered.auxiliary, data.scale)
    catalogue = Catalogue.of(data)
    trained = Trained(catalogue, delivered.rater, adjustment, delivered.ranker, options.seed)
    figures = MethodFigures(recommender={} if is_own else asdict(recommender))
    if len(data.user_ids) * len(data.item_ids) <= MAX_REPORTED_CELLS:
        figures["r_pol"] = polarisation(trained)
    for part in by_grouping(document).values():
        part["method"] |= plain(figures)
    return trained, groupings, Report(document)
