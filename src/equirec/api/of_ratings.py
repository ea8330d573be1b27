"""The fair model of ratings: its options, its run, and its base when a file is opened."""

from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from equirec.api.fitted import Fit, require_own_class
from equirec.compute.workers import Workers
from equirec.data.dataset import Dataset
from equirec.data.splits import split_for_judging
from equirec.errors import InputError
from equirec.evaluation.figures import plain
from equirec.fairness.ratings.method import MethodFigures
from equirec.fairness.ratings.training import Job, Task, method_of, repairable_groupings, try_lists
from equirec.measures.unfairness import r_pol
from equirec.models.own import instance_of
from equirec.models.ratings import RECOMMENDERS, create
from equirec.models.ratings.own import Own, OwnPredictor, is_native, reference_to
from equirec.models.ratings.recommender import as_dataset
from equirec.models.ratings.trained import RatingScorer, TrainedRater
from equirec.options import RunOptions
from equirec.pipeline.catalogue import Catalogue
from equirec.progress import Progress
from equirec.report.documents import by_grouping
from equirec.report.ratings.run_document import run_document
from equirec.report.result import Report
from equirec.storage.archive import refusing_damage

KIND, OPTIONS = "FairRecommender", RunOptions

# Trainings run side by side while their copies of the ratings stay under about four gigabytes.
_RATINGS_AT_ONCE = 100_000_000
_TRAINING_SHARE_OF_TIME = 0.8
_MOST_CELLS_FOR_R_POL = 2_000_000


def configure(recommender: Any, *, as_published: bool, **options: Any) -> tuple[Any, RunOptions]:
    """The untrained base, and the checked options."""
    base = _resolve("als" if recommender is None else recommender, as_published)
    name = base.name if is_native(base) else reference_to(base)
    published = is_native(base) and getattr(base, "as_published", False)
    options["split"] = options["split"] or RunOptions.split
    return base, RunOptions(recommender=name, as_published=published, **options)


def fit(
    base: Any,
    data: Dataset,
    options: RunOptions,
    workers: Workers,
    progress: Progress,
    title: str | None,
) -> Fit:
    """Train without the held-out ratings, choose and judge the repair, and then train on all."""
    data, base = as_dataset(data), create(options.recommender) if base is None else base
    recommender = replace(base) if is_native(base) else Own(base, data.user_ids, data.item_ids)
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
        scorer = RatingScorer(
            tested.rater, method.adjustment(tested.auxiliary, scale), tested.ranker
        )
        lists = try_lists(scorer, parts.visible, parts.unseen, options.seed, workers)
        document = run_document(
            "run", data, groupings, options, method, samples, parts.visible, lists, (), title
        )
        delivered = next(results, tested)

    adjustment = method.adjustment(delivered.auxiliary, data.scale)
    catalogue = Catalogue.of(data)
    trained = TrainedRater(catalogue, delivered.rater, adjustment, delivered.ranker, options.seed)
    figures = MethodFigures(recommender={} if is_own else asdict(recommender))
    if len(data.user_ids) * len(data.item_ids) <= _MOST_CELLS_FOR_R_POL:
        variants = {"base": trained.scorer(fair=False), "fair": trained.scorer()}
        figures["r_pol"] = {
            k: r_pol(v.matrix_blocks(catalogue.ratings)) for k, v in variants.items()
        }
    for part in by_grouping(document).values():
        part["method"] |= plain(figures)
    return Fit(trained, groupings, Report(document), options, dict(figures["recommender"]))


def reopen(
    trained: TrainedRater, built_on: str, settings: Any, named: Any
) -> tuple[TrainedRater, Any]:
    """The stored model with its base. One's own class must be `named`, and is trained again."""
    if isinstance(own := trained.rater.model, OwnPredictor):
        base = None if named is None else _resolve(named, False)
        require_own_class(built_on, base, reference_to)
        return replace(trained, rater=replace(trained.rater, model=own.trained_by(base))), base
    if isinstance(named, str) and named != built_on:
        raise InputError(
            f"This model is built on {built_on!r}. For {named!r}, train another one with "
            "`equirec run`."
        )
    with refusing_damage("This file"):
        return trained, replace(create(built_on), **settings) if built_on in RECOMMENDERS else None


def _resolve(recommender: Any, as_published: bool) -> Any:
    recommender = instance_of(recommender)
    recommender = create(recommender) if isinstance(recommender, str) else recommender
    if not as_published:
        return recommender
    if not is_native(recommender):
        raise InputError("as_published belongs to the book's five recommenders, not to your own.")
    return recommender.published()
