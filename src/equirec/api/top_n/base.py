"""What every recommender for interactions offers: `fit`, lists, saving and opening."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Self

from equirec.api.saving import Stored
from equirec.data.dataset import Dataset
from equirec.data.interactions import Interactions
from equirec.errors import InputError, Option
from equirec.models.ranking.popular import learn_popularity
from equirec.models.ranking.ranker import Ranker
from equirec.models.ranking.recency import Clock
from equirec.options import MAX_SEED, require_whole, use_plain_numbers
from equirec.pipeline.catalogue import Catalogue
from equirec.pipeline.top_n.methods import ListServing
from equirec.pipeline.top_n.trained import TrainedRanker
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load
from equirec.storage.archive import refusing_damage


@dataclass(kw_only=True)
class ListRecommender(ListServing, Stored):
    """The base of the recommenders for interactions. Its fields are its settings.

    A subclass defines `learn`, and inherits the rest.
    """

    name: ClassVar[str]

    repeats: bool = False

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        for name in ("repeats", "recency"):
            if (value := getattr(self, name, None)) is None and name == "recency":
                continue
            if value not in (True, False):
                raise InputError(Option(name), f" must be True or False, not {value!r}.")
            setattr(self, name, bool(value))

    @abstractmethod
    def learn(self, history: Interactions, seed: int) -> Ranker:
        """For subclasses: a Ranker that depends on `history`, `seed` and the settings alone."""

    def fit(self, data: Dataset | Source, *, seed: int = 0) -> Self:
        """Train on all the interactions, with no fairness step.

        Args:
            data: A Dataset from `equirec.load`, or a file or frame of user, item and any count and
                timestamp. Each rating counts as one interaction, whatever its value.
            seed: The same seed and data give the same model.

        Returns:
            This recommender, trained.

        Example:
            >>> import equirec
            >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie")]
            >>> equirec.Popular().fit(clicks).recommend("rui")["item"].to_list()
            ['soup']
        """
        require_whole("seed", seed, 0, MAX_SEED)
        data = data if isinstance(data, Dataset) else load(data, implicit=True)
        history = history_of(data)
        ranker = self.learn(history, int(seed))
        fallback = learn_popularity(history, self._clock(history))
        self._take(TrainedRanker(Catalogue.of(data), history, ranker, fallback, self.repeats))
        return self

    def _clock(self, history: Interactions) -> Clock | None:
        if getattr(self, "recency", None) is False:
            return None
        return Clock.of(history, getattr(self, "half_life", None))

    def _state(self) -> dict[str, Any]:
        return {"trained": self.trained, "settings": asdict(self)}

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        with refusing_damage("This model"):
            loaded = cls(**state["settings"])
        loaded._trained = state["trained"]
        return loaded


def history_of(data: Dataset) -> Interactions:
    """Its interactions; or one for each of its ratings."""
    if not len(data.ratings):
        raise InputError("There are no interactions to learn from.")
    return Interactions.one_each(data.ratings) if data.history is None else data.history
