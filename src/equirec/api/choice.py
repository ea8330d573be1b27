"""Which model FairRecommender's keywords ask for: that of ratings, or that of interactions.

The modules for interactions are imported only when they are needed, since that takes time.
"""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

from equirec.api.ratings.model import RatingModel
from equirec.errors import InputError, Option
from equirec.fairness.lists.options import RerankOptions
from equirec.models.ratings import RECOMMENDERS
from equirec.models.ratings.own import is_native
from equirec.options import RunOptions

if TYPE_CHECKING:
    from equirec.api.reranker import Reranker

Keywords = Mapping[str, Any]
"""Those of FairRecommender. The recommender is a built-in name, an object or None."""

_RATINGS, _LISTS = (
    {f.name: f.default for f in fields(kind)} for kind in (RunOptions, RerankOptions)
)
_LISTS["floors"] = None
del _LISTS["keep_order"]


def likely_model(given: Keywords) -> "RatingModel | Reranker":
    """The untrained model that the keywords suggest, before there is any data."""
    may_be_ratings = given["group"] or _option_of_ratings(given)
    return (
        for_ratings(given) if may_be_ratings and not _option_of_lists(given) else for_lists(given)
    )


def for_ratings(given: Keywords) -> RatingModel:
    if option := _option_of_lists(given):
        raise InputError(
            option,
            " belongs to interactions, and this data is ratings. To take each rating as one "
            "interaction, read them with ",
            Option("implicit", True),
            ".",
        )
    if not given["group"]:
        option = _option_of_ratings(given)
        cause = [option, " belongs to ratings, not to interactions. "] if option else []
        raise InputError(
            *cause, "On ratings, ", Option("group"), " must say whose errors to compare."
        )
    options: Any = {name: given[name] for name in _RATINGS} | {"split": given["split"] or "random"}
    return RatingModel(**options, title=given["title"])


def for_lists(given: Keywords) -> "Reranker":
    from equirec.api.reranker import Reranker
    from equirec.models.ranking.recommenders import RANKERS

    if option := _option_of_ratings(given):
        cause = _option_of_lists(given)
        reason = [cause, " belongs to interactions"] if cause else ["this data is interactions"]
        rankers = f" Their recommenders are {', '.join(RANKERS)}." * (option.name == "recommender")
        raise InputError(option, " belongs to ratings, and ", *reason, f".{rankers}")
    options: Any = {name: given[name] for name in _LISTS} | {"max_harm": given["max_harm"] or None}
    return Reranker(**options, title=given["title"])


def keywords_of(model: "RatingModel | Reranker") -> Keywords:
    """Those that would make this model again."""
    options = {
        name: value for name, value in asdict(model.options).items() if value not in (None, {})
    }
    return _LISTS | _RATINGS | options | {"recommender": model.recommender, "title": model.title}


def _option_of_lists(given: Keywords) -> Option | None:
    """A keyword that is set, and that only interactions have."""
    recommender = given["recommender"]
    if isinstance(recommender, str) and recommender not in RECOMMENDERS:
        from equirec.models.ranking.recommenders import RANKERS

        if recommender in RANKERS:
            return Option("recommender", recommender)
    if hasattr(recommender, "recommend") and not hasattr(recommender, "predict"):
        return Option("recommender", getattr(recommender, "name", type(recommender).__name__))
    return _changed(given, _LISTS, _RATINGS)


def _option_of_ratings(given: Keywords) -> Option | None:
    """A keyword that is set, and that only ratings have."""
    recommender = given["recommender"]
    if is_native(recommender):
        return Option("recommender", recommender.name)
    if isinstance(recommender, str) and recommender in RECOMMENDERS:
        return Option("recommender", recommender)
    return _changed(given, _RATINGS, _LISTS)


def _changed(given: Keywords, own: dict[str, Any], other: dict[str, Any]) -> Option | None:
    return next((Option(n) for n in own if n not in other and given[n] != own[n]), None)
