"""A learnt mix of implicit ALS, two neighbourhoods, a graph filter and popularity."""

from dataclasses import replace

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.rankers.candidates import Candidates
from equirec.rankers.ordering import filtered, no_lists, permitted
from equirec.rankers.parts import Parts
from equirec.rankers.ranker import Allowed, Ranker
from equirec.storable import storable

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
