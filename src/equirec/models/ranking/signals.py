"""A part that gives the blend further signals, beside the sixteen that it always has."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.pipeline.ordering import no_lists
from equirec.pipeline.request import Allowed


class SignalPart(ABC):
    """A storable class, trained by `learn_parts`.

    Row r of any lists belongs to `users[r]`. So does row r of `latest`, which holds the user's
    latest items: the very last with the weight 1, and earlier ones with less. A part that keeps
    nothing of users needs neither `fold_in` nor `keep_users`.
    """

    usual_weight: ClassVar[float] = 0.0
    """Of each of its signals, where there is little to learn the weights from."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def write(self, users: Ints, latest: Rows, lists: RankedLists, signals: Floats) -> None:
        """Fill a column of `signals` for each name, with values from 0 on any scale."""

    def propose(self, latest: Rows, allowed: Allowed) -> RankedLists:
        """Candidates that the other parts may miss."""
        return no_lists(len(latest.starts) - 1)

    def fold_in(self, newcomers: Interactions) -> Self:
        return self

    def keep_users(self, kept: Mask) -> Self:
        return self
