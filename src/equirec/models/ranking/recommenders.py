"""The four recommenders for clicks, plays and purchases, and their settings."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar, Self

from equirec.compute.algebra.regression import MAX_FACTORS
from equirec.data.dataset import Dataset
from equirec.data.interactions import Interactions
from equirec.errors import InputError, Option
from equirec.models.ranking.als import FACTORS, SWEEPS, WEIGHT, Affinities, learn_affinities
from equirec.models.ranking.blend import BlendRanker, learn_blend
from equirec.models.ranking.neighbours import Damping, NeighbourRanker, learn_similarities
from equirec.models.ranking.parts import BROAD, NEIGHBOURS, VECTORS, learn_parts
from equirec.models.ranking.popular import Popularity, learn_popularity
from equirec.models.ranking.ranker import CANDIDATES, Ranker
from equirec.models.ranking.recency import Clock
from equirec.models.ranking.terms import ItemTerms
from equirec.models.ranking.trained import TrainedRanker, history_of
from equirec.models.standalone import Standalone
from equirec.options import MAX_SEED, require_number, require_whole, use_plain_numbers
from equirec.pipeline.catalogue import Catalogue
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load

_MOST_NEIGHBOURS = 5_000
_MOST_VECTORS = 2_048
_MOST_CANDIDATES = 2_000


@dataclass(kw_only=True)
class ListRecommender(Standalone[TrainedRanker]):
    """The base of the recommenders for interactions. Its fields are its settings.

    A subclass defines `learn`, and inherits the rest.
    """

    reads_items: ClassVar[bool] = False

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
    def learn(self, history: Interactions, seed: int, terms: ItemTerms | None = None) -> Ranker:
        """For subclasses: a Ranker that depends on `history`, `seed`, `terms` and the settings."""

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
        history, catalogue = history_of(data), Catalogue.of(data)
        ranker = self.learn(
            history, int(seed), ItemTerms.of(catalogue) if self.reads_items else None
        )
        fallback = learn_popularity(history, self._clock(history))
        self._take(TrainedRanker(catalogue, history, ranker, fallback, self.repeats))
        return self

    def _clock(self, history: Interactions) -> Clock | None:
        if getattr(self, "recency", None) is False:
            return None
        return Clock.of(history, getattr(self, "half_life", None))


@dataclass(kw_only=True)
class Popular(ListRecommender):
    """The items that the most users have had. A floor to compare with.

    Args:
        recency: With timestamps, count a user for less the longer ago they had the item. It
            is on by default, except in a run that is judged on a random split.
        half_life: The days in which that weight halves; by default, a 24th of the history's span.
        repeats: Let a list hold what its user has had before.

    Example:
        >>> import equirec
        >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie"), ("eva", "tea")]
        >>> equirec.Popular().fit(clicks).recommend("eva").select("item", "score").rows()
        [('pie', 2.0), ('soup', 1.0)]
    """

    name: ClassVar[str] = "popular"

    recency: bool | None = None
    half_life: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_half_life(self.half_life)

    def learn(self, history: Interactions, seed: int, terms: ItemTerms | None = None) -> Popularity:
        return learn_popularity(history, self._clock(history))


@dataclass(kw_only=True)
class ImplicitALS(ListRecommender):
    """Matrix factorisation of who has had what (Hu, Koren and Volinsky 2008), solved exactly.

    It is quick, and strong where users have dozens of items each. Counts and times play no part.

    Args:
        factors: The length of each user's and item's vector, from 1 to 510.
        sweeps: How many times all users, and then all items, are solved for.
        ridge: The L2 penalty on each vector. By default it grows with the density of the data.
        weight: How many times as much a pair that occurred counts as one that did not.
        repeats: Let a list hold what its user has had before.

    Example:
        >>> import equirec
        >>> model = equirec.ImplicitALS(factors=31).fit(equirec.sample())
        >>> model.recommend("u1", n=3)["rank"].to_list()
        [1, 2, 3]
    """

    name: ClassVar[str] = "implicit-als"

    factors: int = FACTORS
    sweeps: int = SWEEPS
    ridge: float | None = None
    weight: float = WEIGHT

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("factors", self.factors, 1, MAX_FACTORS)
        require_whole("sweeps", self.sweeps, 1)
        require_number("weight", self.weight, 1.01, 1_000)
        if self.ridge is not None:
            require_number("ridge", self.ridge, 0.01, 1_000_000)

    def learn(self, history: Interactions, seed: int, terms: ItemTerms | None = None) -> Affinities:
        settings = {name: value for name, value in asdict(self).items() if name != "repeats"}
        return learn_affinities(history.pairs, seed, **settings)


@dataclass(kw_only=True)
class ItemKNN(ListRecommender):
    """Items that often go with those that the user has had. It is strong on sparse data.

    Item j's similarity to item i is Σ 1 / (n_i^a · n_j^b · n_u^c) over the users u of both, where
    n counts an item's users or a user's items. j's score is the sum over the user's items i.

    Args:
        neighbours: How many of its most similar items each item keeps.
        source_damping: a, from 0 to 1. More lets a user's rarer items count for more.
        target_damping: b, from 0 to 1. More gives less popular lists.
        user_damping: c, from 0 to 1. More lets the busiest users count for less.
        recency: With timestamps, let a user's latest items count the most. It is on by
            default, except in a run that is judged on a random split.
        repeats: Let a list hold what its user has had before.

    Example:
        >>> import equirec
        >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie"), ("eva", "tea")]
        >>> equirec.ItemKNN(neighbours=50).fit(clicks).recommend("rui", n=1)["item"].to_list()
        ['soup']
    """

    name: ClassVar[str] = "item-knn"

    neighbours: int = NEIGHBOURS
    source_damping: float = BROAD.source
    target_damping: float = BROAD.target
    user_damping: float = BROAD.user
    recency: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("neighbours", self.neighbours, 1, _MOST_NEIGHBOURS)
        for name in ("source_damping", "target_damping", "user_damping"):
            require_number(name, getattr(self, name), 0, 1)

    def learn(
        self, history: Interactions, seed: int, terms: ItemTerms | None = None
    ) -> NeighbourRanker:
        damping = Damping(self.source_damping, self.target_damping, self.user_damping)
        (similarities,) = learn_similarities(history.pairs, {damping: self.neighbours})
        return NeighbourRanker(similarities, history, self.recency is not False)


@dataclass(kw_only=True)
class Blend(ListRecommender):
    """A mix of what goes together, what follows what, and what an item is. The most accurate.

    Its parts are implicit ALS, item neighbours, a graph filter and popularity; with timestamps, the
    order of items; and with a table of items, their tags, attributes and names.
    It learns the mix from interactions that it hides from those parts, so it needs no tuning. A
    score is the chance that the item is the user's next, among their candidates.

    Args:
        factors: The length of the vectors of its implicit ALS.
        neighbours: How many of its most similar items each item keeps, at most.
        vectors: The number of singular vectors in its graph filter.
        candidates: How many items are scored for each user; more if a list needs them.
        recency: With timestamps, learn what each user has next. It is on by default, except in a
            run that is judged on a random split. Turn it off to judge on such a split yourself.
        half_life: The days in which popularity halves; by default, a 24th of the history's span.
        repeats: Let a list hold what its user has had before, and learn from their own counts.

    Example:
        >>> import equirec
        >>> lists = equirec.Blend().fit(equirec.sample()).recommend(n=20)
        >>> lists.columns[:5]
        ['user', 'rank', 'item', 'score', 'source']
    """

    name: ClassVar[str] = "blend"
    reads_items: ClassVar[bool] = True

    factors: int = FACTORS
    neighbours: int = NEIGHBOURS
    vectors: int = VECTORS
    candidates: int = CANDIDATES
    recency: bool | None = None
    half_life: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("factors", self.factors, 1, MAX_FACTORS)
        require_whole("neighbours", self.neighbours, 1, _MOST_NEIGHBOURS)
        require_whole("vectors", self.vectors, 1, _MOST_VECTORS)
        require_whole("candidates", self.candidates, 10, _MOST_CANDIDATES)
        _require_half_life(self.half_life)

    def learn(
        self, history: Interactions, seed: int, terms: ItemTerms | None = None
    ) -> BlendRanker:
        settings: dict[str, Any] = asdict(self) | {"recency": self.recency is not False}
        learn = partial(learn_parts, seed=seed, terms=terms, **settings)
        return learn_blend(history, learn, seed, repeats=self.repeats, recency=settings["recency"])


RANKERS: dict[str, type[ListRecommender]] = {
    each.name: each for each in (Blend, ImplicitALS, ItemKNN, Popular)
}


def create_ranker(name: str, *, repeats: bool = False) -> ListRecommender:
    """The built-in recommender of this name, with its default settings."""
    if name not in RANKERS:
        raise InputError(
            f"There is no recommender {name!r} for interactions. Choose from {', '.join(RANKERS)}."
        )
    return RANKERS[name](repeats=repeats)


def _require_half_life(days: float | None) -> None:
    if days is not None:
        require_number("half_life", days, 0.001, 1_000_000)
