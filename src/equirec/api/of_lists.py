"""The fair model of interactions: its options, its run, and its base when a file is opened."""

from dataclasses import asdict, replace
from typing import Any

from equirec.api.fitted import Fit, require_own_class
from equirec.compute.workers import Workers
from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option
from equirec.fairness.lists.options import USUAL_BASE, RerankOptions
from equirec.fairness.lists.training import rerank_candidates, run_on_interactions
from equirec.models.own import instance_of
from equirec.models.ranking.own import OwnRanker, ranker_reference
from equirec.models.ranking.recommenders import RANKERS, ListRecommender, create_ranker
from equirec.models.ranking.trained import TrainedRanker
from equirec.progress import Progress
from equirec.report.lists.rerank_document import rerank_document
from equirec.report.result import Report
from equirec.storage.archive import refusing_damage

KIND, OPTIONS = "Reranker", RerankOptions


def configure(recommender: Any, *, repeats: bool, **options: Any) -> tuple[Any, RerankOptions]:
    """The untrained base, if one is named, and the checked options."""
    base = None if recommender is None else _resolve(recommender, repeats)
    repeats = base.repeats if isinstance(base, ListRecommender) else repeats
    name = None if base is None else _name(base)
    return base, RerankOptions(recommender=name, repeats=repeats, **options)


def fit(
    base: Any,
    data: Dataset,
    options: RerankOptions,
    workers: Workers,
    progress: Progress,
    title: str | None,
) -> Fit:
    if data.history is None:
        raise InputError(
            "These are ratings, and lists are learnt from interactions. To count each rating "
            "as one, read them with ",
            Option("implicit", True),
            ".",
        )
    settings = asdict(base) if isinstance(base, ListRecommender) else {}
    if data.lists is not None:
        options = replace(options, recommender=None)
        trained, groupings, evidence, saved = rerank_candidates(data, options, progress)
    else:
        base = base or create_ranker(USUAL_BASE, repeats=options.repeats)
        options = replace(options, recommender=_name(base))
        trained, groupings, evidence, saved = run_on_interactions(
            base, data, options, workers, progress
        )
    progress("Measuring the lists", 0.88)
    report = Report(rerank_document(data, options, evidence, title))
    return Fit(trained, groupings, report, options, settings, saved)


def reopen(
    trained: TrainedRanker, built_on: str, settings: Any, named: Any
) -> tuple[TrainedRanker, Any]:
    """The stored model with its base. One's own class must be `named`, and is trained again."""
    ranker: Any = trained.ranker
    if isinstance(own := ranker.unblended(), OwnRanker):
        base = None if named is None else _resolve(named, trained.repeats)
        require_own_class(built_on, base, _name)
        return replace(trained, ranker=replace(ranker, base=own.trained_by(base))), base
    if isinstance(named, str) and named != built_on:
        raise InputError(f"This model is not built on {named!r}, so leave that out.")
    with refusing_damage("This model"):
        return trained, RANKERS[built_on](**settings) if settings else None


def _resolve(recommender: Any, repeats: bool) -> Any:
    if isinstance(recommender := instance_of(recommender), str):
        recommender = create_ranker(recommender)
    if isinstance(recommender, ListRecommender):
        return replace(recommender, repeats=repeats or recommender.repeats)
    return recommender


def _name(recommender: Any) -> str:
    is_native = isinstance(recommender, ListRecommender)
    return recommender.name if is_native else ranker_reference(recommender)
