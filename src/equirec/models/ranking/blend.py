"""A learnt mix of implicit ALS, two neighbourhoods, a graph filter and popularity."""

from collections.abc import Callable, Sequence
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
from equirec.measures.lists import hits, ndcg
from equirec.models.ranking.candidates import (
    USERS_TO_LEARN_FROM,
    Candidates,
    best_lists,
    fit_weights,
)
from equirec.models.ranking.parts import Parts
from equirec.models.ranking.ranker import Ranker, in_blocks
from equirec.pipeline.ordering import filtered, no_lists, permitted
from equirec.pipeline.request import Allowed, Query, Request
from equirec.pipeline.stages import Scored
from equirec.storable import storable

_CANDIDATES_FOR_A_PLACE = 3


class CandidateRanker(Ranker):
    """Ranks the candidates that its `parts` propose, and asks for more where too few are left."""

    parts: Parts
    weights: Floats

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        lists = self.retrieve(Request(Query(n), users, allowed)).lists
        return filtered(lists, ~np.isnan(np.asarray(lists.scores)))

    def retrieve(self, request: Request) -> Scored:
        users, allowed = request.users, request.allowed
        found, counts = self._allowed(users, no_lists(len(users)), allowed)
        wanted = min(_CANDIDATES_FOR_A_PLACE * request.n, len(allowed.is_open))
        if not (is_short := counts < wanted).any():
            return found
        # A filter has left too few of the usual candidates, or the lists are long.
        rows, size = np.flatnonzero(is_short), max(wanted, self.parts.size)
        more = self.parts.likeliest(users[rows], size, allowed.of_rows(rows))
        starts = more.starts[np.append(0, is_short.cumsum())]
        return self._allowed(users, RankedLists(starts, more.items), allowed)[0]

    def score(self, users: Ints, lists: RankedLists) -> Floats:
        found, places = self._describe(users, lists)
        return np.asarray(found.chances(self.weights).scores)[places]

    def _allowed(self, users: Ints, given: RankedLists, allowed: Allowed) -> tuple[Scored, Ints]:
        """The usual candidates and the `given` ones, scored; and how many each row allows."""
        found = self._describe(users, given)[0]
        lists = found.chances(self.weights)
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

    def fold_in(self, newcomers: Interactions) -> "BlendRanker":
        return replace(self, parts=self.parts.fold_in(newcomers))

    def keep_users(self, kept: Mask) -> "BlendRanker":
        return replace(self, parts=self.parts.keep_users(kept))


_SHARE = 0.15
# Where less than this share was hidden, folding it in is as good as training the parts again.
_NEGLIGIBLE = 0.01
_SHARE_AT_RANDOM, _LENGTH, _STEPS = 0.1, 10, 5


def learn_blend(
    history: Interactions,
    learn: Callable[[Interactions], Parts],
    seed: int = 0,
    *,
    repeats: bool = False,
    recency: bool | None = None,
) -> BlendRanker:
    """Fit the weights with some interactions hidden from the parts, and then give them all."""
    active = np.flatnonzero(history.pairs.user_counts)
    chosen = np.random.default_rng([seed, 4]).permutation(active)[:USERS_TO_LEARN_FROM]
    users = np.sort(chosen).astype(np.int32)
    shown, hidden = _hide(history, users, seed, repeats, recency is not False)
    # The weights hold only for parts of the same kind: with times, or without.
    history = history.without_times() if shown.times is None else history
    if not len(shown) or not len(hidden.goal_pairs):
        return BlendRanker(parts := learn(history), parts.usual_weights)
    at_random = None
    # With repeats, users' own counts keep the blend far ahead of ALS on any split.
    if recency is None and shown.times is not None and not repeats:
        shown, at_random = split_interactions(shown, _SHARE_AT_RANDOM, "random", seed, users)
    parts = learn(shown)
    blocks = [found for found, _ in in_blocks(parts.describe, users)]
    weights = fit_weights(blocks, hidden.goal_pairs, parts.usual_weights)
    if at_random and at_random.goal_pairs:
        weights = _hedged(weights, parts, blocks, users, at_random.goal_pairs)
    if len(history) - len(shown) < _NEGLIGIBLE * len(history):
        return BlendRanker(parts.fold_in(history), weights)
    del parts, blocks
    return BlendRanker(learn(history), weights)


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


def _hedged(
    for_next: Floats, parts: Parts, blocks: Sequence[Candidates], users: Ints, at_random: Ratings
) -> Floats:
    """Move the weights towards those for pairs hidden at random, until they beat ALS on those.

    What best predicts a user's next items can be poor at finding the rest, and nothing in the data
    says which of the two the lists will be judged on. The lead must be a standard error, and the
    last step, which still keeps a fifth of `for_next`, is taken in any case.
    """

    def quality(lists: Ints) -> Floats:
        counts = at_random.user_counts[users]
        return ndcg(hits(users, lists, at_random), counts)[counts > 0]

    for_any, allowed = (
        fit_weights(blocks, at_random, parts.usual_weights),
        Allowed.of(users, parts.history),
    )
    of_als = quality(parts.affinities.top(users, _LENGTH, allowed).top(_LENGTH))
    for weights in np.linspace(for_next, for_any, _STEPS, endpoint=False, dtype=np.float32):
        leads = quality(best_lists(blocks, weights, _LENGTH)) - of_als
        if leads.mean() >= leads.std() / np.sqrt(len(leads)):
            break
    return weights.copy()
