"""FairRecommender takes ratings or interactions. Which of its options belong to which."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar, cast

from equirec.errors import InputError, Option
from equirec.mitigation.reranking.options import RerankOptions
from equirec.model.list_recommender import ListRecommender
from equirec.model.rankers import RANKERS
from equirec.model.top_n.reranker import Reranker
from equirec.options import RunOptions
from equirec.recommenders import RECOMMENDERS
from equirec.recommenders.own import is_native

Method = TypeVar("Method", bound=Callable[..., Any])

_RATINGS, _LISTS = (
    {f.name: f.default for f in fields(kind)} for kind in (RunOptions, RerankOptions)
)


def usual(options: Mapping[str, Any], recommender: Any) -> dict[str, Any]:
    """A run's options, with the defaults of those of interactions."""
    return {**_LISTS, **options, "recommender": recommender, "title": None}


def option_of_lists(given: Mapping[str, Any]) -> Option | None:
    """One that only interactions have. The recommender is a built-in name, an object or None."""
    recommender = given["recommender"]
    if isinstance(recommender, ListRecommender):
        return Option("recommender", recommender.name)
    if isinstance(recommender, str) and recommender in RANKERS:
        return Option("recommender", recommender)
    if hasattr(recommender, "recommend") and not hasattr(recommender, "predict"):
        return Option("recommender", type(recommender).__name__)
    return _changed(given, _LISTS, _RATINGS)


def option_of_ratings(given: Mapping[str, Any]) -> Option | None:
    """One that only ratings have."""
    recommender = given["recommender"]
    if is_native(recommender):
        return Option("recommender", recommender.name)
    if isinstance(recommender, str) and recommender in RECOMMENDERS:
        return Option("recommender", recommender)
    return _changed(given, _RATINGS, _LISTS)


def reranker_for(given: Mapping[str, Any]) -> Reranker:
    if option := option_of_ratings(given):
        cause = option_of_lists(given)
        reason = [cause, " belongs to interactions"] if cause else ["this data is interactions"]
        rankers = f" Their recommenders are {', '.join(RANKERS)}." * (option.name == "recommender")
        raise InputError(option, " belongs to ratings, and ", *reason, f".{rankers}")
    options: Any = {name: given[name] for name in _LISTS} | {"max_harm": given["max_harm"] or None}
    return Reranker(**options, title=given["title"])


def refuse_on_ratings(given: Mapping[str, Any]) -> None:
    """Refuse what ratings cannot be trained with."""
    as_interactions = (
        "To take each rating as one interaction, read them with ",
        Option("implicit", True),
    )
    if option := option_of_lists(given):
        raise InputError(
            option, " belongs to interactions, and this data is ratings. ", *as_interactions, "."
        )
    if not given["group"]:
        option = option_of_ratings(given)
        where = [option, " belongs to ratings, and there "] if option else ["On ratings, "]
        raise InputError(*where, Option("group"), " must say whose errors to compare.")


def or_of_lists(method: Method) -> Method:
    """After interactions, a FairRecommender hands the call to its Reranker."""

    @wraps(method)
    def either(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.reranker is None:
            return method(self, *arguments, **keywords)
        result = getattr(self.reranker, method.__name__)(*arguments, **keywords)
        return self._around(result) if isinstance(result, Reranker) else result

    return cast(Method, either)


def _changed(given: Mapping[str, Any], own: dict[str, Any], other: dict[str, Any]) -> Option | None:
    return next((Option(n) for n in own if n not in other and given[n] != own[n]), None)
