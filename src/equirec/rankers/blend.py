"""A learnt mix of implicit ALS, two neighbourhoods, a graph filter and popularity."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.data.splits import split_counts, split_interactions
from equirec.errors import InputError
from equirec.rankers.candidates import USUAL_WEIGHTS, Candidates, fit_weights
from equirec.rankers.ordering import filtered, no_lists, permitted
from equirec.rankers.parts import Parts
from equirec.rankers.ranker import Allowed, Ranker, in_blocks
from equirec.storable import storable

USERS_TO_LEARN_FROM = 6_000

_SHARE = 0.15
# Where less than this share was hidden, folding it in is as good as training the parts again.
_NEGLIGIBLE = 0.01
_CANDIDATES_FOR_A_PLACE = 3


class CandidateRanker(Ranker):
    """Ranks the candidates that its `parts` propose, and asks for more where too few are left."""

    parts: Parts
    weights: Floats

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        lists = self._allowed(users, no_lists(len(users)), allowed)
        wanted = min(_CANDIDATES_FOR_A_PLACE * n, len(allowed.is_open))
        if not (is_short := lists.lengths < wanted).any():
            return lists
        # A filter has left too few of the usual candidates, or the lists are long.
        rows, size = np.flatnonzero(is_short), max(wanted, self.parts.size)
        more = self.parts.likeliest(users[rows], size, allowed.of_rows(rows))
        starts = more.starts[np.append(0, is_short.cumsum())]
        return self._allowed(users, RankedLists(starts, more.items), allowed)

    def shortlist(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        return self.candidates(users, n, allowed)

    def score(self, users: Ints, lists: RankedLists) -> Floats:
        found, places = self._describe(users, lists)
        return np.asarray(found.chances(self.weights).scores)[places]

    def _allowed(self, users: Ints, given: RankedLists, allowed: Allowed) -> RankedLists:
        """The usual candidates and the `given` ones, scored, less those that are not allowed."""
        lists = self._describe(users, given)[0].chances(self.weights)
        return filtered(lists, permitted(lists, *allowed))

    def _describe(self, users: Ints, given: RankedLists) -> tuple[Candidates, Ints]:
        return self.parts.describe(users, given)


@storable("BlendRanker")
class BlendRanker(CandidateRanker):
    """A score is p: the item's chance to be the user's next, among the parts' own candidates."""

    parts: Parts
    weights: Floats

    def fold_in(self, newcomers: Interactions) -> "BlendRanker":
        return replace(self, parts=self.parts.fold_in(newcomers))

    def keep_users(self, kept: Mask) -> "BlendRanker":
        return replace(self, parts=self.parts.keep_users(kept))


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
    chosen = np.random.default_rng([seed, 4]).permutation(active)[:USERS_TO_LEARN_FROM]
    users = np.sort(chosen).astype(np.int32)
    shown, hidden = _hide(history, users, seed, repeats, recency)
    # The weights hold only for parts of the same kind: with times, or without.
    history = history.without_times() if shown.times is None else history
    if not len(shown) or not len(hidden):
        return BlendRanker(learn(history), USUAL_WEIGHTS)
    parts = learn(shown)
    weights = fit_weights([found for found, _ in in_blocks(parts.describe, users)], hidden.pairs)
    if len(hidden) < _NEGLIGIBLE * len(history):
        return BlendRanker(parts.fold_in(history), weights)
    del parts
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
