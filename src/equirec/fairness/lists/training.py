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
from equirec.data.splits import has_an_order, held_out_mask, split_counts, split_interactions
from equirec.errors import InputError, Option
from equirec.evaluation.lists.judge import ListJudge, clicks_on_lists
from equirec.fairness.lists.allocation import Allocation, ItemSets, Solution
from equirec.fairness.lists.cross_fitting import (
    Outcome,
    Problem,
    cross_fit,
    fitted_pricing,
    keep_order,
)
from equirec.fairness.lists.options import Repeats, RerankOptions
from equirec.fairness.lists.pricing import eases_of
from equirec.groups.combinations import Groupings
from equirec.groups.forming import user_groups
from equirec.groups.providers import ExposureTargets, expected_visits, form_targets
from equirec.measures.exposure import position_discounts
from equirec.measures.lists import hits
from equirec.models.ranking.own import OwnRanker
from equirec.models.ranking.parts import Parts, learn_parts
from equirec.models.ranking.popular import Popularity, learn_popularity
from equirec.models.ranking.ranker import CANDIDATES, Ranker
from equirec.models.ranking.recency import Clock
from equirec.models.ranking.recommenders import ImplicitALS, ListRecommender
from equirec.models.ranking.sources import (
    RANK_ALONE,
    ExpandedBase,
    OutsideLists,
    StoredLists,
)
from equirec.models.ranking.terms import ItemTerms
from equirec.models.ranking.trained import TrainedRanker, history_of
from equirec.options import Split
from equirec.pipeline.catalogue import Catalogue
from equirec.pipeline.ordering import filtered, joined, no_lists, permitted, rows_of
from equirec.pipeline.request import Allowed, Query, Request
from equirec.pipeline.stages import Fallback, Pipeline, Scored
from equirec.progress import Progress

HELD_OUT = 0.2
BASE_DEPTH = 100
LEAST_JUDGED = 10

_USERS_FOR_A_SLOT = 3
_LEAST_SLOTS = 0.1

# Up to this many in all, the two trainings run side by side.
_INTERACTIONS_AT_ONCE = 4_000_000


class Evidence(NamedTuple):
    """`history`, `allocation` and `solution` are those of the `delivered` lists."""

    judge: ListJudge
    groupings: Groupings
    outcome: Outcome
    allocation: Allocation
    solution: Solution
    delivered: Ints
    history: Ratings
    repeats: Repeats | None = None
    split: Split | None = None


class Result(NamedTuple):
    trained: TrainedRanker
    groupings: Groupings
    evidence: Evidence
    delivered: Pipeline | None = None
    """Gives everyone's usual list again, without scoring."""


def rerank_candidates(data: Dataset, options: RerankOptions, progress: Progress) -> Result:
    """The feedback chooses and judges. The candidates predate it, so it is no history."""
    assert data.lists is not None
    history, everyone = history_of(data), np.arange(len(data.user_ids), dtype=np.int32)
    _require_gain(options, data.feedback is not None)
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
    base, targets = lists.top(options.n), _targets(data, history, options)
    judge = _judge(data, history, data.feedback, targets, options)
    groupings, sets = _groupings(judge), ItemSets.of(targets)
    catalogue = replace(Catalogue.of(data), feedback=None)
    if data.feedback is not None:
        if clicks_on_lists(data.lists, data.feedback, min(options.n, RerankOptions.n)):
            judge = replace(judge, shown=data.lists.lengths > 0)
        _require_judged(data.feedback, base)
        if not data.feedback.holds(rows_of(lists), lists.items).any():
            raise _nothing_to_hit("No candidate is in the feedback", options)
    if data.feedback is None or options.keep_order:
        progress("Solving the prices", 0.3)
        ranker, scores = OutsideLists.of(lists, None), lists.scores
        has_sum = scores is not None and 0 <= scores.min() < scores.max() < np.inf
        allocation = Allocation.of(lists.scored(ranker.values(lists)), base, sets)
        plain = scores / scores.max() if scores is not None and has_sum else None
        outcome, (allocation, solution) = keep_order(allocation, plain, groupings, options)
    else:
        progress("Training", 0.1)
        terms = ItemTerms.of(catalogue)
        parts = learn_parts(history, options.seed, repeats=options.repeats, terms=terms)
        ranker = OutsideLists.of(lists, parts)
        progress("Choosing and judging by halves", 0.4)
        problem = Problem(ranker, base, sets, eases_of(history.pairs))
        outcome, whole = cross_fit(problem, judge, groupings, options)
        assert outcome.weights is not None
        chosen = outcome.weights, outcome.policy, groupings.codes
        allocation, solution = problem.solve(*chosen, allocation=whole)
        ranker = replace(ranker, weights=outcome.weights)
    fallback = learn_popularity(history, None)
    pricing = fitted_pricing(outcome.policy, allocation, groupings.codes, solution.prices)
    trained = TrainedRanker(catalogue, history, ranker, fallback, options.repeats, pricing)
    repeats = None if is_free.all() else _repeats(data, options.n, len(data.lists) - len(lists))
    delivered = allocation.lists(solution.entries)
    evidence = Evidence(
        judge, groupings, outcome, allocation, solution, delivered, history.pairs, repeats
    )
    return Result(trained, groupings, evidence)


@dataclass(frozen=True)
class _Job:
    """What a run's trainings share. `own` is an OwnRanker without a history, for an own class."""

    recommender: Any
    own: OwnRanker | None
    histories: dict[str, Interactions]
    options: RerankOptions
    recency: bool
    terms: ItemTerms

    @property
    def base_is_a_part(self) -> bool:
        return self.own is None and self.recommender == ImplicitALS(repeats=self.options.repeats)

    def train(self, stage: str) -> tuple[Ranker, Parts]:
        """The base, and the blend's parts. What they have in common is trained once."""
        history, options, base = self.histories[stage], self.options, self.recommender
        if self.own is None:
            ranker = base.learn(history, options.seed, self.terms)
        else:
            ranker = replace(self.own, history=history).trained_by(base)
        return ranker, learn_parts(
            history,
            options.seed,
            repeats=options.repeats,
            recency=self.recency,
            candidates=max(CANDIDATES, 3 * options.n),
            affinities=ranker if self.base_is_a_part else None,
            terms=self.terms,
        )


def run_on_interactions(
    recommender: Any, data: Dataset, options: RerankOptions, workers: Workers, progress: Progress
) -> Result:
    """Choose and judge on models that never saw the feedback; deliver those trained on all."""
    whole, split = history_of(data), None
    _require_gain(options, True)
    if data.later is None:
        split = options.split or ("time" if has_an_order(whole, HELD_OUT) else "random")
        past, later = _split(whole, replace(options, split=split))
    else:
        past, later, whole = whole, data.later.goal_pairs, whole.merge(data.later)
    if not options.repeats and len(later) and past.closed.holds(later.users, later.items).all():
        raise _nothing_to_hit("All of the feedback is also in the history", options)
    judge = _judge(data, past, later, targets := _targets(data, past, options), options)
    _require_judged(later, np.where(past.pairs.user_counts > 0, 0, -1)[:, None])
    groupings, is_own = _groupings(judge), not isinstance(recommender, ListRecommender)
    # After a random split, what is recent says nothing of what was held out.
    recency = split != "random"
    if not is_own and getattr(recommender, "recency", False) is None:
        recommender = replace(recommender, recency=recency)
    own = OwnRanker(data.user_ids, data.item_ids, whole) if is_own else None
    catalogue = replace(Catalogue.of(replace(data, ratings=whole.pairs)), feedback=None)
    histories = {"tested": past, "delivered": whole}
    job = _Job(recommender, own, histories, options, recency, ItemTerms.of(catalogue))
    at_once = 0 if is_own else max(1, _INTERACTIONS_AT_ONCE // len(whole))
    trainings = (Workers() if is_own else workers).map(_Job.train, job, [*job.histories], at_once)

    with closing(trainings) as models:
        progress("Training", 0.05)
        ranker, parts = next(models)
        problem, short = _widen(ranker, parts, targets, options)[0], None
        problem.base[(past.pairs.user_counts == 0) & (later.user_counts == 0)] = -1
        progress("Choosing and judging by halves", 0.35)
        if options.keep_order:
            (ranked,) = problem.allocations([RANK_ALONE], may_step=False)
            outcome = keep_order(ranked, None, groupings, options)[0]
        else:
            outcome = cross_fit(problem, judge, groupings, options)[0]
            source: Any = problem.source
            short = replace(source, base=ranker).for_short_histories(later, options.seed)
            del source
        del problem, ranker, parts
        progress("Training on all interactions", 0.65)
        ranker, parts = next(models)
        # A cluster sends back copies of what is shared, which the model would then hold twice.
        affinities: Any = ranker if job.base_is_a_part else parts.affinities
        parts = replace(parts, history=whole, affinities=affinities)
        problem, fallback = _widen(ranker, parts, _targets(data, whole, options), options)

    weights = RANK_ALONE if outcome.weights is None else outcome.weights
    source = problem.source
    problem = replace(problem, source=(source := replace(source, short=short)))
    allocation, solution = problem.solve(weights, outcome.policy, groupings.codes)
    pricing = fitted_pricing(outcome.policy, allocation, groupings.codes, solution.prices)
    ranker = replace(source, base=ranker, weights=weights)
    trained = TrainedRanker(catalogue, whole, ranker, fallback, options.repeats, pricing)
    scored = allocation.candidates
    scores = outcome.policy.scores(allocation, groupings.codes)
    offers = StoredLists(scored.starts, scored.items, scores)
    pipeline = replace(trained.pipeline(Query()), scorer=offers, policy=pricing.prices_alone())
    lists, details = _everyones(pipeline, whole, options)
    evidence = Evidence(
        judge,
        groupings,
        outcome,
        allocation,
        solution,
        lists.top(options.n),
        whole.pairs,
        split=split,
    )
    saved = StoredLists.of(filtered(lists, ~details["is_fallback"]))
    return Result(trained, groupings, evidence, replace(pipeline, scorer=saved, policy=None))


def _everyones(pipeline: Pipeline, history: Interactions, options: RerankOptions) -> Scored:
    everyone = np.arange(history.n_users, dtype=np.int32)
    allowed = Allowed.of(everyone, history, options.repeats)
    return pipeline.run(Request(Query(options.n), everyone, allowed))


def _widen(
    ranker: Ranker, parts: Parts, targets: ExposureTargets, options: RerankOptions
) -> tuple[Problem, Popularity]:
    """The candidates, with the base's lists worked out once; and their fallback."""
    history, depth = parts.history, max(BASE_DEPTH, 2 * options.n)
    everyone = np.arange(history.n_users, dtype=np.int32)
    allowed = Allowed.of(everyone, history, options.repeats)
    listed = StoredLists.of(ranker.top(everyone, depth, allowed))
    fallback = learn_popularity(history, Clock.of(history))
    unscored = Fallback(fallback, np.append(history.pairs.user_counts > 0, False))
    base = _everyones(Pipeline(listed, None, unscored), history, options).lists.top(options.n)
    sets, eases = ItemSets.of(targets), None if options.keep_order else eases_of(history.pairs)
    members = (
        np.any([floor.members for floor in targets.floors], axis=0) if targets.floors else None
    )
    source = ExpandedBase(listed, depth, parts, _best_users(parts, sets, base), RANK_ALONE, members)
    return Problem(source, base, sets, eases), fallback


def _split(whole: Interactions, options: RerankOptions) -> tuple[Interactions, Ratings]:
    """With repeats, a pair must be able to stand on both sides; without, it could never be hit."""
    if options.split == "time" or not options.repeats:
        past, later = split_interactions(whole, HELD_OUT, options.split or "random", options.seed)
    elif whole.times is None:
        past, later = split_counts(whole, HELD_OUT, options.seed)
    else:
        events = Ratings(whole.users, whole.items, whole.counts, whole.n_users, whole.n_items)
        is_later = held_out_mask(events, HELD_OUT, "random", options.seed)
        past, later = whole.take(~is_later), whole.take(is_later)
    return past, later.goal_pairs if options.repeats else later.goal_pairs.without(past.closed)


def _judge(
    data: Dataset,
    history: Interactions,
    feedback: Ratings | None,
    targets: ExposureTargets,
    options: RerankOptions,
) -> ListJudge:
    visible = replace(data, ratings=history.pairs, feedback=feedback)
    groupings = [user_groups(spec, visible, options.seed) for spec in options.group]
    return ListJudge(history.pairs, feedback, groupings, targets, None, "ndcg", options.seed)


def _targets(data: Dataset, history: Interactions, options: RerankOptions) -> ExposureTargets:
    visits = expected_visits(options.visits, data, history)
    settings = options.target, options.floors, visits
    return form_targets(options.providers, data, history.pairs, *settings)


def _groupings(judge: ListJudge) -> Groupings:
    return Groupings.of(judge.groupings or [judge.everyone])


def _require_judged(feedback: Ratings, base: Ints) -> None:
    if (count := np.count_nonzero((feedback.user_counts > 0) & (base[:, 0] >= 0))) < LEAST_JUDGED:
        raise InputError(
            f"Only {count} user(s) have both a list and later interactions to judge it by. "
            f"Choosing on one half of them and judging on the other needs at least {LEAST_JUDGED}. "
            "Check that the user column names people, and not their orders or visits."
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


def _require_gain(options: RerankOptions, has_feedback: bool) -> None:
    if options.spend is not None and (options.keep_order or not has_feedback):
        raise InputError(
            Option("spend"),
            " is a share of the gain from a new order, which needs ",
            Option("feedback"),
            " and no ",
            Option("keep_order"),
            ". Limit the lost score with ",
            Option("max_harm"),
            ".",
        )


def _repeats(data: Dataset, n: int, removed: int) -> Repeats:
    """What leaving out users' own items took from the lists as they were given."""
    assert data.lists is not None
    everyone, top = np.arange(len(data.user_ids)), data.lists.top(n)
    is_repeat = hits(everyone, top, history_of(data).closed).astype(bool)
    found = hits(everyone, top, data.feedback).astype(bool) if data.feedback else None
    return Repeats(
        candidates=removed,
        places=is_repeat.sum() / np.count_nonzero(top >= 0),
        hits=None if found is None else (found & is_repeat).sum() / max(found.sum(), 1),
    )


def _best_users(parts: Parts, sets: ItemSets, lists: Ints) -> StoredLists:
    """Offer each item of a set that is short in `lists` to several times the users it needs.

    A set's target exposure is divided among its items by their popularity.
    """
    discounts = position_discounts(lists.shape[1])
    due = sets.due(shown := sets.exposure(lists, discounts))
    counts, of_items = parts.user_counts.astype(np.float64), sets.of_class[:, sets.classes[:-1]]
    totals = np.bincount(of_items.ravel(), np.tile(counts, len(of_items)), len(due))
    slots = np.where(shown < due, due / discounts.mean(), 0)
    needed = (slots / totals.clip(1))[of_items].max(axis=0) * counts
    sizes = np.ceil(np.log2((_USERS_FOR_A_SLOT * needed).clip(2, len(lists))))
    offers = no_lists(len(lists))
    for power in np.unique(sizes[needed >= _LEAST_SLOTS]).tolist():
        items = np.flatnonzero((sizes == power) & (needed >= _LEAST_SLOTS)).astype(np.int32)
        offers = joined(offers, parts.best_users(items, 2 ** int(power)))[0]
    return StoredLists.of(replace(offers, scores=None))
