"""Choosing the weights and strengths, and trying them on users whose feedback had no say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_blocks
from equirec.data.ranked import RankedLists
from equirec.evaluation.top_n.judge import ListJudge
from equirec.groups.combinations import Groupings
from equirec.groups.providers import Providers
from equirec.measures.exposure import exposure, shortfall, slot_worths
from equirec.mitigation.reranking.options import RerankOptions
from equirec.mitigation.reranking.prices import Market, Solution
from equirec.mitigation.reranking.rescored import RANK_ALONE
from equirec.mitigation.reranking.strengths import GRID, Choice, Chooser
from equirec.rankers.candidates import Candidates, fit_weights
from equirec.rankers.ordering import best_first, stacked
from equirec.rankers.ranker import USERS_IN_A_BLOCK

USERS_TO_LEARN_FROM = 3_000
"""In each half."""

_HALVES = 5


class Blendable(Protocol):
    """Each user's candidates, which the blend's weights turn into chances."""

    def describe(self, users: Ints) -> Candidates: ...

    def chances(
        self, users: Ints, weightings: Sequence[Floats]
    ) -> tuple[RankedLists, list[Floats]]: ...


@dataclass(frozen=True, eq=False)
class Shelf:
    """A market with its candidates' items. A user who has none there gets their row of `base`."""

    market: Market
    items: Ints
    base: Ints
    providers: Providers

    @classmethod
    def of(cls, lists: RankedLists, scores: Floats, base: Ints, providers: Providers) -> "Shelf":
        owners = (providers.codes % (len(providers.targets) + 1)).astype(np.int32)[lists.items]
        settings = providers.targets, slot_worths(base.shape[1])
        market = Market(lists.starts, scores.astype(np.float32, copy=False), owners, *settings)
        return cls(market, lists.items, base, providers)

    @classmethod
    def each(
        cls, source: Blendable, weightings: Sequence[Floats], base: Ints, providers: Providers
    ) -> list["Shelf"]:
        """One for each of the weightings. Signals are large, so only a block's are ever held."""

        def block(start: int, stop: int) -> tuple[RankedLists, Floats]:
            lists, scores = source.chances(np.arange(start, stop, dtype=np.int32), weightings)
            return replace(lists, scores=None), np.array(scores, np.float32)

        lists, scores = zip(*map_blocks(block, len(base), USERS_IN_A_BLOCK), strict=True)
        table = np.concatenate(scores, axis=1)
        first = cls.of(stacked(lists), table[0], base, providers)
        return [replace(first, market=replace(first.market, scores=row)) for row in table]

    def lists(self, entries: Ints) -> Ints:
        return np.where(entries[:, :1] < 0, self.base, self.market.gather(self.items, entries))

    def shortfall(self, lists: Ints) -> float:
        targets = self.providers.targets
        return shortfall(exposure(lists, self.providers.codes, len(targets)), targets)

    @cached_property
    def levels(self) -> Floats:
        """The strengths to try."""
        market, users = self.market, np.zeros(len(self.base))
        entries = market.choose(users, np.zeros(len(market.targets) + 1))
        rows = np.flatnonzero(lengths := np.count_nonzero(entries >= 0, axis=1))
        last = market.scores[market.starts[rows] + entries[rows, lengths[rows] - 1]]
        return GRID * max(float(np.median(last)) if len(last) else 0, 1e-12)


class Point(NamedTuple):
    """What one strength for everyone gives."""

    strength: float
    quality: float
    shortfall: float


class Plan(NamedTuple):
    """`weights` is None where there was no feedback to learn them from."""

    weights: Floats | None
    choice: Choice

    @property
    def blends(self) -> bool:
        return self.weights is not None and self.weights is not RANK_ALONE


class Outcome(NamedTuple):
    """`plan` is chosen on all users. Each row of `lists` is chosen without its user's feedback."""

    plan: Plan
    lists: dict[str, Ints]
    trade_off: list[Point]
    halves: tuple[Plan, ...] = ()
    score_lost: float | None = None


def halves_of(listed: Mask, seed: int) -> Mask:
    """Which users are in the first half. No feedback has a say."""
    first = np.arange(len(listed)) % 2 == 0
    first[listed] = np.random.default_rng([seed, _HALVES]).permutation(listed.sum()) % 2 == 0
    return first


def try_by_halves(
    source: Blendable, base: Ints, judge: ListJudge, groupings: Groupings, options: RerankOptions
) -> tuple[Outcome, Shelf]:
    """Choose on each half of the users and serve the other; then choose on all."""
    assert judge.providers is not None
    first = halves_of(base[:, 0] >= 0, options.seed)
    judges = [_among(judge, first), _among(judge, ~first), judge]
    weightings = list(_weightings(source, base, judges, options.seed))
    shelves = Shelf.each(source, weightings, base, judge.providers)
    plans, paths = [], []
    for weights, shelf, chooses in zip(weightings, shelves, judges, strict=True):
        paths.append(list(shelf.market.path(shelf.levels)))
        plans.append(Plan(weights, _choose(shelf, paths[-1], chooses, groupings, options)))

    def crossed(on_first: Solution, on_second: Solution) -> Ints:
        return shelves[0].lists(np.where(first[:, None], on_second.entries, on_first.entries))

    trade_off = []
    for level, *solutions in zip(shelves[2].levels, *paths[:2], strict=True):
        lists = crossed(*solutions)
        trade_off.append(Point(level, _mean(_quality(judge, lists)), shelves[0].shortfall(lists)))
    variants = {
        "base": base,
        "fair": crossed(plans[0].choice.solution, plans[1].choice.solution),
        "best": crossed(paths[0][0], paths[1][0]),
    }
    return Outcome(plans[2], variants, trade_off, tuple(plans[:2])), shelves[2]


def _choose(
    shelf: Shelf,
    path: list[Solution],
    judge: ListJudge,
    groupings: Groupings,
    options: RerankOptions,
) -> Choice:
    chooser = Chooser(
        shelf.market,
        lambda entries: _quality(judge, shelf.lists(entries)),
        _quality(judge, shelf.base),
        shelf.shortfall(shelf.base),
        groupings,
        [judge.comparison(groups) for groups in judge.groupings],
        options,
    )
    return chooser.choose(shelf.levels, path)


def _weightings(
    source: Blendable, base: Ints, judges: Sequence[ListJudge], seed: int
) -> Iterator[Floats]:
    """The blend's weights under each judge, unless the base's own order serves better."""
    feedback, draws = judges[2].feedback, np.random.default_rng([seed, _HALVES, 1])
    assert feedback is not None
    order = draws.permutation(np.flatnonzero(base[:, 0] >= 0))
    samples = [order[_has_feedback(each)[order]][:USERS_TO_LEARN_FROM] for each in judges[:2]]
    users = np.sort(np.concatenate(samples)).astype(np.int32)
    blocks = map_blocks(lambda a, b: source.describe(users[a:b]), len(users), USERS_IN_A_BLOCK)
    found = Candidates.stacked(blocks)
    del blocks
    for judge in judges:
        rows = _has_feedback(judge)[users]
        weights = fit_weights(found, feedback, rows)
        lists = base.copy()
        blended = best_first(found.chances(weights), base.shape[1]).top(base.shape[1])
        lists[users[rows]] = blended[rows]
        gains = _quality(judge, lists) - _quality(judge, base)
        yield weights if _mean(gains) > 0 else RANK_ALONE


def _among(judge: ListJudge, users: Mask) -> ListJudge:
    assert judge.feedback is not None
    shown = None if judge.shown is None else judge.shown & users
    return replace(judge, feedback=judge.feedback.take(users[judge.feedback.users]), shown=shown)


def _has_feedback(judge: ListJudge) -> Mask:
    assert judge.feedback is not None
    return judge.feedback.user_counts > 0


def _quality(judge: ListJudge, lists: Ints) -> Floats:
    assert judge.measure is not None
    return judge.values(lists, [judge.measure])[judge.measure]


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0
