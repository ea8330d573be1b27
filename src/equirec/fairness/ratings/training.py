"""The trainings of a run on ratings, and the samples and lists by which its repair is judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from equirec.arrays import Ints, Mask
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.workers import Workers
from equirec.data.dataset import Dataset, Scale
from equirec.data.ratings import Ratings
from equirec.data.splits import Parts, fold_numbers
from equirec.errors import InputError
from equirec.evaluation.ratings.lists import HeldOutLists
from equirec.fairness.ratings.best import (
    AuxiliaryModels,
    Predictions,
    learn_auxiliary,
    out_of_fold,
)
from equirec.fairness.ratings.calibrated import Calibrated
from equirec.fairness.ratings.extrapolation import draw_probes
from equirec.fairness.ratings.method import Fitted, Folds, Method, Probes, Sample
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups, form_groups
from equirec.measures.lists import popular_lists, user_auc
from equirec.models.ranking.als import Affinities, learn_affinities
from equirec.models.ratings.predictor import Rater, Training, learn_rater
from equirec.models.ratings.recommender import Recommender
from equirec.models.ratings.trained import RatingScorer
from equirec.options import RunOptions
from equirec.pipeline.request import Allowed, Query, Request
from equirec.pipeline.stages import Pipeline

# With this many out-of-fold predictions, the other folds are estimated: see `with_other_folds`.
_ENOUGH_OUT_OF_FOLD = 100_000
RELEVANT_FROM = 0.75
"""How far up the scale a held-out rating must be for its item to count as a hit."""
MAX_USERS = 20_000
_RIVALS_PER_USER = 30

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


def method_of(options: RunOptions) -> type[Method]:
    if options.method == "calibrated":
        return Calibrated
    from equirec.fairness.ratings.perturb import Perturb  # With its solvers, it is slow to import.

    return Perturb


def repairable_groups(spec: str, data: Dataset, seen: Ratings, options: RunOptions) -> Groups:
    groups = form_groups(spec, data, seen, options.seed)
    if groups.of_items:
        raise InputError(f"'{spec}' groups items, which only `audit` can compare.")
    method_of(options).check(groups, options)
    return groups


def repairable_groupings(data: Dataset, seen: Ratings, options: RunOptions) -> Groupings:
    return Groupings.of([repairable_groups(spec, data, seen, options) for spec in options.specs])


def visible_scale(scale: Scale, visible: Ratings) -> Scale:
    """The declared scale, or that of the `visible` ratings, so held-out ones cannot move it."""
    if scale.declared:
        return scale
    return Scale(float(visible.values.min()), float(visible.values.max()), False)


def try_lists(
    scorer: RatingScorer, seen: Ratings, unseen: Ratings, seed: int, workers: Workers
) -> HeldOutLists | None:
    """Base, fair and popular top 10s for the users who have a relevant held-out item, or some."""
    random, scale = np.random.default_rng([seed, 3]), scorer.rater.baseline.scale
    relevant = unseen.take(unseen.values >= scale.low + (RELEVANT_FROM - 1e-9) * scale.span)
    users = np.flatnonzero(relevant.user_counts).astype(np.int32)
    if not len(users):
        return None
    if len(users) > MAX_USERS:
        users = np.sort(random.choice(users, MAX_USERS, replace=False))
        relevant = relevant.take(np.isin(relevant.users, users))
    allowed = Allowed(Barred.of(users, seen.by_user), np.ones(seen.n_items, np.bool_))
    request = Request(Query(), users, allowed)
    scorers = {"base": replace(scorer, adjustment=None), "fair": scorer}
    lists = {
        variant: Pipeline(each).run(request, workers).lists.top(request.n)
        for variant, each in scorers.items()
    }
    lists["popular"] = popular_lists(seen, request.n, repeats=False)[users]

    # An item that nobody rated is too easy to outrank.
    rated = np.flatnonzero(seen.item_counts + unseen.item_counts).astype(np.int32)
    rival_users = users.repeat(_RIVALS_PER_USER)
    rivals = rated[random.integers(len(rated), size=len(rival_users), dtype=np.int32)]
    unrated = ~(seen.holds(rival_users, rivals) | unseen.holds(rival_users, rivals))
    pair_users = np.concatenate((relevant.users, rival_users[unrated]))
    pair_items = np.concatenate((relevant.items, rivals[unrated]))
    base, fair, _ = scorer.predict(pair_users, pair_items)
    scores = {
        "base": scorer.relevance(pair_users, pair_items, base),
        "fair": scorer.relevance(pair_users, pair_items, fair),
        "popular": seen.item_counts[pair_items].astype(float),
    }
    is_relevant = np.arange(len(pair_users)) < len(relevant)
    auc = {
        variant: user_auc(pair_users, is_relevant, each, seen.n_users)[users]
        for variant, each in scores.items()
    }
    return HeldOutLists(users, lists, relevant, auc)
