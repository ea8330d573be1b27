"""A part that gives the blend further signals, beside the sixteen that it always has."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from equirec.arrays import Floats, Ints, Rows
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.pipeline.ordering import no_lists
from equirec.pipeline.request import Allowed


class Users(NamedTuple):
    """Row r of any lists belongs to the user `positions[r]` of `history`, and so does row r of
    `latest`. That holds their latest items: the very last with the weight 1, and earlier ones with
    less. `had` has all of the history's pairs, with their emphasis.
    """

    positions: Ints
    latest: Rows
    history: Interactions
    had: Rows


class SignalPart(ABC):
    """A storable class, trained by `learn_parts`. It keeps nothing of any user."""

    usual_weight: ClassVar[float] = 0.0
    """Of each of its signals, where there is little to learn the weights from."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]: ...

    @abstractmethod
    def write(self, users: Users, lists: RankedLists, signals: Floats) -> None:
        """Fill a column of `signals` for each name, with values from 0 on any scale."""

    def propose(self, latest: Rows, allowed: Allowed) -> RankedLists:
        """Candidates that the other parts may miss."""
        return no_lists(len(latest.starts) - 1)
