"""`rerank`, and a run on interactions: train, choose and judge, then build the model to deliver."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Ints
from equirec.compute.workers import Workers
from equirec.data.dataset import Dataset
from equirec.data.interactions import Interactions
from equirec.data.ratings import Ratings
from equirec.data.splits import held_out_mask, split_counts, split_interactions
from equirec.errors import InputError, Option
from equirec.evaluation.top_n.judge import ListJudge, clicks_on_lists
from equirec.groups.combinations import Groupings
from equirec.groups.forming import user_groups
from equirec.groups.providers import EACH_ITEM, ExposureTargets, Providers, form_providers
from equirec.measures.lists import hits
from equirec.mitigation.reranking.budget import spend_score
from equirec.mitigation.reranking.market import Solution
from equirec.mitigation.reranking.offers import Offers
from equirec.mitigation.reranking.options import RerankOptions
from equirec.mitigation.reranking.planning import Plan
from equirec.mitigation.reranking.pricing import eases_of
from equirec.mitigation.reranking.rescored import RANK_ALONE, Rescored
from equirec.mitigation.reranking.shelf import Shelf, Stock
from equirec.mitigation.reranking.trial import try_by_halves
from equirec.mitigation.reranking.widened import Widened, best_users
from equirec.model.top_n.base import ListRecommender, history_of
from equirec.model.top_n.recommenders import ImplicitALS
from equirec.model.top_n.run_report import Evidence
from equirec.progress import Progress
from equirec.rankers.ordering import filtered, permitted, rows_of
from equirec.rankers.parts import Parts, learn_parts
from equirec.rankers.popular import Popularity, learn_popularity
from equirec.rankers.ranker import CANDIDATES, Allowed, Ranker
from equirec.rankers.recency import Clock
from equirec.recommenders.own_ranker import OwnRanker
from equirec.report.top_n.documents import Repeats
from equirec.serving.catalogue import Catalogue
from equirec.serving.top_n.trained import ListScorer, RankingLister, Served, TrainedRanker

HELD_OUT = 0.2
BASE_DEPTH = 100
LEAST_JUDGED = 10

# Up to this many in all, the two trainings run side by side.
_INTERACTIONS_AT_ONCE = 4_000_000


class Result(NamedTuple):
    trained: TrainedRanker
    groupings: Groupings
    evidence: Evidence


def rerank_candidates(data: Dataset, options: RerankOptions, progress: Progress) -> Result:
    """The feedback chooses and judges. The candidates predate it, so it is no history."""
    assert data.lists is not None
    history, everyone = history_of(data), np.arange(len(data.user_ids), dtype=np.int32)
    if data.feedback is None:
        _refuse_without_feedback(options)
    is_free = permitted(data.lists, *Allowed.of(everyone, history, options.repeats))
    lists = data.lists if is_free.all() else filtered(data.lists, is_free)
    if not len(lists):
        raise InputError(
            "Every candidate is already in its user's history. Give what users had before the "
            "candidates were made as ",
            Option("history"),
            ", or add ",
            Option("repeats", True),
            ".",
        )
    base, judge = lists.top(options.n), _judge(data, history, data.feedback, options)
    groupings, providers = _groupings(judge), judge.targets.columns[0]
    assert providers is not None
    if data.feedback is None:
        progress("Solving the prices", 0.3)
        ranker = Rescored.of(lists, None)
        outcome, (shelf, solution) = spend_score(ranker, base, providers, groupings, options)
    else:
        if clicks_on_lists(data.lists, data.feedback, options.n):
            judge = replace(judge, shown=data.lists.lengths > 0, measure="precision")
        _require_judged(data.feedback, base)
        if not data.feedback.holds(rows_of(lists), lists.items).any():
            raise _nothing_to_hit("No candidate is in the feedback", options)
        progress("Training", 0.1)
        ranker = Rescored.of(lists, learn_parts(history, options.seed, repeats=options.repeats))
        progress("Choosing and judging by halves", 0.4)
        stock = Stock(ranker, base, providers, eases_of(history.pairs))
        outcome, solved = try_by_halves(stock, judge, groupings, options)
        shelf, solution = solved or _solve(stock, outcome.plan, groupings)
        ranker = replace(ranker, weights=outcome.plan.weights)
    fallback = learn_popularity(history, None)
    pricing = outcome.plan.pricing(shelf, groupings.codes, solution)
    catalogue = replace(Catalogue.of(data), feedback=None)
    trained = TrainedRanker(catalogue, history, ranker, fallback, options.repeats, pricing)
    repeats = None if is_free.all() else _repeats(data, options.n, len(data.lists) - len(lists))
    evidence = Evidence(judge, groupings, outcome, shelf, solution, repeats)
    return Result(trained, groupings, evidence)


@dataclass(frozen=True)
class _Job:
    """What a run's trainings share. `own` is an OwnRanker without a history, for an own class."""

    recommender: Any
    own: OwnRanker | None
    histories: dict[str, Interactions]
    options: RerankOptions
    recency: bool

    @property
    def base_is_a_part(self) -> bool:
        return self.own is None and self.recommender == ImplicitALS(repeats=self.options.repeats)

    def train(self, stage: str) -> tuple[Ranker, Parts]:
        """The base, and the blend's parts. What they have in common is trained once."""
        history, options, base = self.histories[stage], self.options, self.recommender
        if self.own is None:
            ranker = base.learn(history, options.seed)
        else:
            ranker = replace(self.own, history=history).trained_by(base)
        return ranker, learn_parts(
            history,
            options.seed,
            repeats=options.repeats,
            recency=self.recency,
            candidates=max(CANDIDATES, 3 * options.n),
            affinities=ranker if self.base_is_a_part else None,
        )


def run_on_interactions(
    recommender: Any, data: Dataset, options: RerankOptions, workers: Workers, progress: Progress
) -> Result:
    """Choose and judge on models that never saw the feedback; deliver those trained on all."""
    whole = history_of(data)
    if data.later is None:
        past, later = _split(whole, options)
    else:
        past, later, whole = whole, data.later.pairs, whole.merge(data.later)
    if not options.repeats and len(later) and past.pairs.holds(later.users, later.items).all():
        raise _nothing_to_hit("All of the feedback is also in the history", options)
    judge = _judge(data, past, later, options)
    _require_judged(later, np.where(past.pairs.user_counts > 0, 0, -1)[:, None])
    groupings, is_own = _groupings(judge), not isinstance(recommender, ListRecommender)
    # After a random split, what is recent says nothing of what was held out.
    recency = data.later is not None or options.split == "time"
    if not is_own and getattr(recommender, "recency", False) is None:
        recommender = replace(recommender, recency=recency)
    own = OwnRanker(data.user_ids, data.item_ids, whole) if is_own else None
    job = _Job(recommender, own, {"tested": past, "delivered": whole}, options, recency)
    at_once = 0 if is_own else max(1, _INTERACTIONS_AT_ONCE // len(whole))
    trainings = (Workers() if is_own else workers).map(_Job.train, job, [*job.histories], at_once)

    with closing(trainings) as models:
        progress("Training", 0.05)
        source, base, _ = _widen(*next(models), judge.targets.columns[0], options)
        base[(past.pairs.user_counts == 0) & (later.user_counts == 0)] = -1
        progress("Choosing and judging by halves", 0.35)
        stock = Stock(source, base, judge.targets.columns[0], eases_of(past.pairs))
        outcome = try_by_halves(stock, judge, groupings, options)[0]
        del source, stock
        progress("Training on all interactions", 0.65)
        (ranker, parts), providers = next(models), _providers(data, whole, options)
        # A cluster sends back copies of what is shared, which the model would then hold twice.
        affinities: Any = ranker if job.base_is_a_part else parts.affinities
        parts = replace(parts, history=whole, affinities=affinities)
        source, base, fallback = _widen(ranker, parts, providers, options)

    stock = Stock(source, base, providers, eases_of(whole.pairs))
    shelf, solution = _solve(stock, outcome.plan, groupings)
    pricing = outcome.plan.pricing(shelf, groupings.codes, solution)
    assert outcome.plan.weights is not None
    catalogue = replace(Catalogue.of(replace(data, ratings=whole.pairs)), feedback=None)
    ranker = replace(source, base=ranker, weights=outcome.plan.weights)
    trained = TrainedRanker(catalogue, whole, ranker, fallback, options.repeats, pricing)
    scored = Offers(shelf.market.starts, shelf.items, shelf.market.scores)
    # The shelf's scores already hold any anchors.
    scorer = replace(trained.scorer(), ranker=scored, adjustment=replace(pricing, anchors=None))
    vars(ranker)["solved"] = _everyones(scorer, whole, options)
    return Result(trained, groupings, Evidence(judge, groupings, outcome, shelf, solution))


def _everyones(scorer: ListScorer, history: Interactions, options: RerankOptions) -> Served:
    everyone = np.arange(history.n_users, dtype=np.int32)
    barred = Allowed.of(everyone, history, options.repeats).barred
    return RankingLister(scorer, options.n, np.empty(0, np.int32)).top(everyone, barred)


def _solve(stock: Stock, plan: Plan, groupings: Groupings) -> tuple[Shelf, Solution]:
    shelf = plan.shelf(stock, groupings.codes)
    return shelf, shelf.market.solve(plan.strengths[groupings.codes])


def _widen(
    ranker: Ranker, parts: Parts, providers: Providers, options: RerankOptions
) -> tuple[Widened, Ints, Popularity]:
    """The candidates, with the base's lists worked out once; those lists; and their fallback."""
    history, depth = parts.history, max(BASE_DEPTH, 2 * options.n)
    everyone = np.arange(history.n_users, dtype=np.int32)
    allowed = Allowed.of(everyone, history, options.repeats)
    listed = Offers.of(ranker.top(everyone, depth, allowed))
    fallback = learn_popularity(history, Clock.of(history))
    scorer = ListScorer(listed, None, fallback, np.append(history.pairs.user_counts > 0, False))
    base = _everyones(scorer, history, options).lists.top(options.n)
    offers = best_users(parts, providers, base)
    return Widened(listed, depth, parts, offers, RANK_ALONE), base, fallback


def _split(whole: Interactions, options: RerankOptions) -> tuple[Interactions, Ratings]:
    """With repeats, a pair must be able to stand on both sides; without, it could never be hit."""
    if options.split == "time" or not options.repeats:
        past, later = split_interactions(whole, HELD_OUT, options.split, options.seed)
    elif whole.times is None:
        past, later = split_counts(whole, HELD_OUT, options.seed)
    else:
        events = Ratings(whole.users, whole.items, whole.counts, whole.n_users, whole.n_items)
        is_later = held_out_mask(events, HELD_OUT, "random", options.seed)
        past, later = whole.take(~is_later), whole.take(is_later)
    pairs = later.pairs
    return past, pairs if options.repeats else pairs.take(
        ~past.pairs.holds(pairs.users, pairs.items)
    )


def _judge(
    data: Dataset, history: Interactions, feedback: Ratings | None, options: RerankOptions
) -> ListJudge:
    visible = replace(data, ratings=history.pairs, feedback=feedback)
    groupings = [user_groups(spec, visible, options.seed) for spec in options.group]
    providers = _providers(data, history, options)
    return ListJudge(
        history.pairs,
        feedback,
        groupings,
        ExposureTargets((providers,)),
        None,
        "ndcg",
        options.seed,
    )


def _providers(data: Dataset, history: Interactions, options: RerankOptions) -> Providers:
    spec = EACH_ITEM if options.providers is None else options.providers
    return form_providers(spec, data, history.pairs, options.target)


def _groupings(judge: ListJudge) -> Groupings:
    return Groupings.of(judge.groupings or [judge.everyone])


def _require_judged(feedback: Ratings, base: Ints) -> None:
    if (count := np.count_nonzero((feedback.user_counts > 0) & (base[:, 0] >= 0))) < LEAST_JUDGED:
        raise InputError(
            f"Only {count} user(s) have both a list and later interactions to judge it by. "
            f"Choosing on one half of them and judging on the other needs at least {LEAST_JUDGED}."
        )


def _nothing_to_hit(finding: str, options: RerankOptions) -> InputError:
    remedy = [] if options.repeats else [", or add ", Option("repeats", True)]
    return InputError(
        f"{finding}, so no list could have a hit. Give what users chose afterwards as ",
        Option("feedback"),
        " and keep it out of the history",
        *remedy,
        ".",
    )


def _refuse_without_feedback(options: RerankOptions) -> None:
    if options.spend is not None:
        raise InputError(
            Option("spend"),
            " is a share of the gain that ",
            Option("feedback"),
            " shows. Give that, or limit the lost score with ",
            Option("max_harm"),
            ".",
        )


def _repeats(data: Dataset, n: int, removed: int) -> Repeats:
    """What leaving out users' own items took from the lists as they were given."""
    assert data.lists is not None
    everyone, top = np.arange(len(data.user_ids)), data.lists.top(n)
    is_repeat = hits(everyone, top, data.ratings).astype(bool)
    found = hits(everyone, top, data.feedback).astype(bool) if data.feedback else None
    return Repeats(
        candidates=removed,
        places=is_repeat.sum() / np.count_nonzero(top >= 0),
        hits=None if found is None else (found & is_repeat).sum() / max(found.sum(), 1),
    )
