"""What every method of closing a gap in rating errors offers."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple, TypedDict

from equirec.arrays import Floats, Mask
from equirec.data.dataset import Scale
from equirec.data.ratings import Ratings
from equirec.evaluation.figures import ByGroup, Figures
from equirec.fairness.ratings.best import AuxiliaryModels, Predictions
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups
from equirec.models.ratings.trained import Adjustment
from equirec.options import RunOptions


class Sample(NamedTuple):
    """Ratings, and their predictions by models that never saw them."""

    ratings: Ratings
    predictions: Predictions


class Probes(NamedTuple):
    """Unrated pairs, predicted by the fold models (`less`) and by that of all folds (`more`)."""

    pairs: Ratings
    less: Predictions
    more: Predictions


class Fitted(NamedTuple):
    """All the ratings that choose, predicted by the model that learnt them. Those that
    `is_predicted` marks were also predicted out of fold."""

    sample: Sample
    is_predicted: Mask


class Folds(NamedTuple):
    """What else the trainings of a run tell about the ratings that choose."""

    probes: Probes | None = None
    fitted: Fitted | None = None


class Alternative(NamedTuple):
    """Each user's loss under a choice that was not made.

    On a `path`, `setting` runs from 0 (`fair`) to 1 (`best`). For a `budget` it is the percent of
    harm allowed.
    """

    kind: Literal["path", "budget"]
    setting: float
    user_losses: Floats


class MethodFigures(TypedDict, total=False):
    """What a method chose, as the report gives it."""

    weights: dict[str, float]
    steps: ByGroup[float]
    step_ranges: ByGroup[list[float]]
    """With several groupings, `steps` are means over users, and these the least and the most."""
    by_group: bool
    ratings: int
    """How many ratings chose, where only some folds of them have in-sample figures."""
    k: int
    solver: str
    optimal: bool
    bound: float
    tolerance_met: bool | None
    recommender: Figures
    r_pol: dict[str, float]


class Method(ABC):
    """Making one chooses an adjustment, from what it is given and nothing else."""

    needs_auxiliary_models: ClassVar[bool]
    figures: MethodFigures

    @abstractmethod
    def __init__(
        self,
        seen: Sample,
        groupings: Groupings,
        scale: Scale,
        options: RunOptions,
        folds: Folds | None = None,
    ) -> None: ...

    @staticmethod
    @abstractmethod
    def check(groups: Groups, options: RunOptions) -> None:
        """Refuse, before any training, groups or options that the method cannot work with."""

    @abstractmethod
    def predict(self, sample: Sample) -> dict[str, Floats]:
        """The sample's `base` and `fair` predictions, and `best` if the method has one."""

    @abstractmethod
    def adjustment(self, auxiliary: AuxiliaryModels | None, scale: Scale) -> Adjustment:
        """The same choice, for the models of any training."""

    def figures_for(self, number: int) -> MethodFigures:
        """`figures`, and what was chosen for the groups of one of the groupings."""
        return self.figures

    def alternatives(self, sample: Sample) -> list[Alternative]:
        """What other choices would have given on the sample."""
        return []
