"""What every ranker offers, and the scores of an order that is to be kept."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_blocks
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.errors import InputError, Option
from equirec.pipeline.ordering import best_first, places_of, rows_of, stacked
from equirec.pipeline.request import Allowed, Request
from equirec.pipeline.stages import USERS_IN_A_BLOCK, Scored, Scorer, block_size

Result = TypeVar("Result")

CANDIDATES = 200
# For a model that keeps no typical chances: about those of a hundred candidates.
_USUAL_CHANCES = 0.4 / np.arange(10, 60)


def in_blocks(work: Callable[[Ints], Result], users: Ints) -> list[Result]:
    """Apply `work` to the users, a block at a time, on threads."""
    return map_blocks(lambda start, stop: work(users[start:stop]), len(users), USERS_IN_A_BLOCK)


class Ranker(Scorer):
    """A trained model, addressed by positions. It never changes, so threads can share it.

    `users` are int32 positions, and row r of any lists belongs to `users[r]`.
    """

    needs_history = True
    """Whether a user without one is served by the fallback."""
    can_fold_in = True

    @abstractmethod
    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        """Allowed items in any order, with their scores. Each user's best `n` are among them."""

    @abstractmethod
    def score(self, users: Ints, lists: RankedLists) -> Floats:
        """A float64 for each entry of `lists`, and NaN where there is nothing to go on."""

    @abstractmethod
    def fold_in(self, newcomers: Interactions) -> Self:
        """A ranker whose users are those of `newcomers`, made without training again."""

    @abstractmethod
    def keep_users(self, kept: Mask) -> Self:
        """A ranker that holds nothing of the other users. Positions close up."""

    @property
    def keeps_given_order(self) -> bool:
        return False

    def unblended(self) -> "Ranker":
        """The base, whose lists the fair ones are compared with."""
        return self

    def with_history(self, history: Interactions, users: Ints) -> "Ranker":
        """As `fold_in`, for those who have these positions in this ranker, or -1."""
        return self.fold_in(history)

    def retrieve(self, request: Request) -> Scored:
        return Scored(self.candidates(request.users, request.n, request.allowed))

    def score_given(self, request: Request, lists: RankedLists) -> Scored:
        return Scored(lists.scored(self.score(request.users, lists)))

    def top(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        """Each user's best `n`, on threads. A list ends early if nothing more has a score."""

        def block(start: int, stop: int) -> RankedLists:
            rows = slice(start, stop)
            return best_first(self.candidates(users[rows], n, allowed.of_rows(rows)), n)

        return stacked(map_blocks(block, len(users), block_size(n)))


def chances_at(places: Ints, typical: Floats | None) -> Floats:
    """The typical chance at each place of a list. Past the last they fall as 1 / place.

    The place -1 has the chance 0.
    """
    typical = _USUAL_CHANCES if typical is None else typical
    beyond = np.arange(len(typical), places.max(initial=0) + 1) + 1
    table = np.concatenate((typical, typical[-1] * len(typical) / beyond, [0]))
    return table.astype(np.float32)[places]


@dataclass(frozen=True)
class GivenOrder(Scorer):
    """Scores a caller's candidates by their places alone, on the scale of `typical` chances."""

    ranker: Ranker
    typical: Any
    has_history: Mask

    def fixed_candidates(self, users: Ints) -> RankedLists | None:
        return self.ranker.fixed_candidates(users)

    def retrieve(self, request: Request) -> Scored:
        raise InputError(Option("keep_order"), " needs ", Option("candidates"), ".")

    def score_given(self, request: Request, lists: RankedLists) -> Scored:
        is_new = ~self.has_history[request.users][rows_of(lists)] | (lists.items < 0)
        return Scored(
            lists.scored(chances_at(places_of(lists), self.typical)), {"is_fallback": is_new}
        )
