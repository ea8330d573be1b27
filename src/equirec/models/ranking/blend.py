"""A learnt mix of the parts: implicit ALS, neighbourhoods, a graph filter, order and tags."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.data.splits import split_counts, split_interactions
from equirec.errors import InputError
from equirec.models.ranking.candidates import (
    USERS_TO_LEARN_FROM,
    Candidates,
    fit_weights,
)
from equirec.models.ranking.parts import Parts
from equirec.models.ranking.ranker import Ranker, in_blocks
from equirec.pipeline.ordering import filtered, no_lists, permitted
from equirec.pipeline.request import Allowed, Query, Request
from equirec.pipeline.stages import Scored
from equirec.storable import storable

_CANDIDATES_FOR_A_PLACE = 3
_RARE = 0.05


@storable("ShortHistories")
class ShortHistories:
    """The weights for users with at most `longest` items, such as a visitor beside a product.

    The usual weights have hardly seen such users, and on MovieLens 1M do a quarter worse for them.
    """

    longest: int
    weights: Annotated[Floats, "f4[3,lanes]"]


class CandidateRanker(Ranker):
    """Ranks the candidates that its `parts` propose, and asks for more where too few are left."""

    parts: Parts
    weights: Floats
    short: ShortHistories | None

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        lists = self.retrieve(Request(Query(n), users, allowed)).lists
        return filtered(lists, ~np.isnan(np.asarray(lists.scores)))

    def retrieve(self, request: Request) -> Scored:
        users, allowed = request.users, request.allowed
        wanted = min(_CANDIDATES_FOR_A_PLACE * request.n, len(allowed.is_open))
        is_short = np.ones(len(users), np.bool_)
        if 2 * np.count_nonzero(allowed.is_open) > len(allowed.is_open):
            found, counts = self._allowed(users, no_lists(len(users)), allowed)
            if not (is_short := counts < wanted).any():
                return found
        # A filter leaves too few of the usual candidates, or the lists are long.
        rows, size = np.flatnonzero(is_short), max(wanted, self.parts.size)
        more = self.parts.likeliest(users[rows], size, allowed.of_rows(rows))
        starts = more.starts[np.append(0, is_short.cumsum())]
        return self._allowed(users, RankedLists(starts, more.items), allowed)[0]

    def score(self, users: Ints, lists: RankedLists) -> Floats:
        found, places = self._describe(users, lists)
        return np.asarray(self._chances(found, self.weights).scores)[places]

    def fitted(self, users: Ints, later: Ratings) -> Floats:
        """The weights that best foretell these users' `later` pairs."""

        def examples(block: Ints) -> Candidates:
            return self._describe(block, no_lists(len(block)))[0].with_hits(later)

        return fit_weights(in_blocks(examples, users), later, self.parts.usual_weights)

    def for_short_histories(self, later: Ratings, seed: int) -> ShortHistories | None:
        """Learnt from users who are cut down to their latest few items."""
        history, random = self.parts.history, np.random.default_rng([seed, 6])
        counts = history.pairs.user_counts
        useful = np.flatnonzero((counts > 0) & (later.user_counts > 0))
        if not len(useful) or (longest := int(np.quantile(counts[useful], _RARE)) - 1) < 1:
            return None
        wanted = _HIDDEN_TO_LEARN_FROM * len(useful) // len(later)
        chosen = random.permutation(useful)[: np.clip(wanted, _LEAST_USERS, USERS_TO_LEARN_FROM)]
        kept = np.isin(np.arange(len(counts)), chosen)
        history = history.keep_users(kept)
        draws = random.random(len(history))
        order = np.lexsort(
            (draws, draws if history.times is None else history.times, history.users)
        )
        places_back = history.users.searchsorted(history.users, "right") - order.argsort()
        # As many have one item as have two or three.
        lengths = (longest + 1) ** random.random(history.n_users)
        visitors = self.fold_in(history.take(places_back <= lengths[history.users]))
        everyone = np.arange(history.n_users, dtype=np.int32)
        return ShortHistories(longest, visitors.fitted(everyone, later.keep_users(kept)))

    def _chances(self, found: Candidates, weights: Floats) -> RankedLists:
        if self.short is None:
            return found.chances(weights)
        is_short = self.parts.item_counts(found.users) <= self.short.longest
        lists = found.chances(self.short.weights if is_short.all() else weights)
        if is_short.all() or not is_short.any():
            return lists
        own, others = np.asarray(lists.scores), np.asarray(found.chances(self.short.weights).scores)
        return lists.scored(np.where(is_short.repeat(lists.lengths), others, own))

    def _allowed(self, users: Ints, given: RankedLists, allowed: Allowed) -> tuple[Scored, Ints]:
        """The usual candidates and the `given` ones, scored; and how many each row allows."""
        found = self._describe(users, given)[0]
        lists = self._chances(found, self.weights)
        is_allowed = permitted(lists, *allowed)
        np.asarray(lists.scores)[~is_allowed] = np.nan
        edges = is_allowed.nonzero()[0].searchsorted(lists.starts)
        return Scored(lists, {"signals": found.signals}), edges[1:] - edges[:-1]

    def _describe(self, users: Ints, given: RankedLists) -> tuple[Candidates, Ints]:
        return self.parts.describe(users, given)


@storable("BlendRanker")
class BlendRanker(CandidateRanker):
    """A score is p: the item's chance to be the user's next, among the parts' own candidates."""

    parts: Parts
    weights: Annotated[Floats, "f4[3,lanes]"]
    short: ShortHistories | None = None

    def fold_in(self, newcomers: Interactions) -> "BlendRanker":
        return replace(self, parts=self.parts.fold_in(newcomers))

    def keep_users(self, kept: Mask) -> "BlendRanker":
        return replace(self, parts=self.parts.keep_users(kept))


_SHARE = 0.15
# Where histories are short, it takes more users to hide enough to learn from.
_HIDDEN_TO_LEARN_FROM, _LEAST_USERS, _MOST_USERS = 20_000, 1_500, 20_000
# Where less than this share was hidden, folding it in is as good as training the parts again.
_NEGLIGIBLE = 0.01


def learn_blend(
    history: Interactions,
    learn: Callable[[Interactions], Parts],
    seed: int = 0,
    *,
    repeats: bool = False,
    recency: bool = True,
) -> BlendRanker:
    """Fit the weights with some interactions hidden from the parts, and then give them all."""
    active = np.flatnonzero(history.pairs.user_counts)
    wanted = _HIDDEN_TO_LEARN_FROM * len(active) / (_SHARE * len(history))
    count = int(np.clip(wanted, USERS_TO_LEARN_FROM, _MOST_USERS))
    chosen = np.random.default_rng([seed, 4]).permutation(active)[:count]
    users = np.sort(chosen).astype(np.int32)
    shown, hidden = _hide(history, users, seed, repeats, recency)
    # The weights hold only for parts of the same kind: with times, or without.
    history = history.without_times() if shown.times is None else history
    if not len(shown) or not len(hidden.goal_pairs):
        return BlendRanker(parts := learn(history), parts.usual_weights)
    tested = BlendRanker(parts := learn(shown), parts.usual_weights)
    weights = tested.fitted(users[hidden.goal_pairs.user_counts[users] > 0], hidden.goal_pairs)
    short = tested.for_short_histories(hidden.goal_pairs, seed)
    if len(history) - len(shown) < _NEGLIGIBLE * len(history):
        return BlendRanker(parts.fold_in(history), weights, short)
    del parts, tested
    return BlendRanker(learn(history), weights, short)


def _hide(
    history: Interactions, users: Ints, seed: int, repeats: bool, recency: bool
) -> tuple[Interactions, Interactions]:
    """These users' latest interactions are hidden if the times allow it, and otherwise any."""
    if recency:
        with suppress(InputError):
            return split_interactions(history, _SHARE, "time", seed, users)
    if repeats:
        return split_counts(history, _SHARE, seed, users)
    return split_interactions(history.without_times(), _SHARE, "random", seed, users)
