"""What the fair models of ratings and of interactions share: groups, erasure and stored state."""

import copy
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Self

from equirec.api.saving import Saveable
from equirec.errors import InputError, Option
from equirec.groups.combinations import Groupings
from equirec.pipeline.catalogue import Ids
from equirec.pipeline.holder import Holder, State


class GroupedModel(Holder[State], Saveable):
    """A model whose users are in `groupings`, with the report on how it serves those."""

    groupings: Groupings
    options: Any
    recommender: Any
    title: str | None
    _settings: dict[str, Any]
    """Those of a built-in recommender, as they were in training."""

    def without_users(self, users: Ids) -> Self:
        """Erase users, without training again.

        Args:
            users: One id or several. Unknown ones are ignored.

        Returns:
            A copy without their ids, ratings or interactions, vectors, candidates and groups. What
            the items learnt from them stays until the next training.

        Example:
            >>> model.without_users("u1").knows("u1")
            False
        """
        trained: Any = self.trained
        smaller, kept = copy.copy(self), trained.catalogue.others(users)
        smaller._trained = trained.keep_users(kept)
        smaller.groupings = self.groupings.keep_users(kept)
        smaller._report = self.report.without_users(trained.catalogue.user_ids.filter(~kept))
        return smaller

    def __repr__(self) -> str:
        return f"{self.kind}({self.options.recommender!r}, group={self.options.group!r})"

    def _state(self) -> dict[str, Any]:
        return {
            "options": asdict(self.options),
            "settings": self._settings,
            "trained": self.trained,
            "groups": self.groupings if len(self.groupings) > 1 else self.groupings.each[0],
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any], options: Any) -> Self:
        """The stored model, still without its `recommender`."""
        loaded, groups = cls.__new__(cls), state["groups"]
        loaded.groupings = groups if isinstance(groups, Groupings) else Groupings.of([groups])
        loaded.options, loaded.recommender, loaded._settings = options, None, state["settings"]
        loaded._trained, loaded._report = state["trained"], state["report"]
        loaded.title = loaded.report.document.get("title")
        return loaded


def require_own_class(built_on: str, named: Any, reference_to: Callable[[Any], str]) -> None:
    """Refuse to open a model on a user's own class, unless `named` is an object of that class."""
    if named is None:
        raise InputError(
            f"This model is built on the class {built_on}, and opening a model never runs code by "
            "itself. If you trust that class, name it: ",
            Option("recommender", built_on),
            ".",
        )
    # The module may differ: a class of a script is saved as one of __main__.
    if built_on.partition(":")[2] != (reference := reference_to(named)).partition(":")[2]:
        raise InputError(f"This model is built on the class {built_on}, not on {reference}.")
