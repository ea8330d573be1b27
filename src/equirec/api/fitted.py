"""What FairRecommender and Reranker are: a trained model with its groups, options and report."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from importlib import import_module
from typing import Any, NamedTuple, Self

from equirec.api.saving import Saveable
from equirec.arrays import Mask
from equirec.compute.workers import connect
from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option
from equirec.groups.combinations import Groupings
from equirec.pipeline.recommending import Recommending
from equirec.pipeline.request import Query, Request
from equirec.pipeline.stages import Pipeline
from equirec.progress import Progress
from equirec.report.result import Report
from equirec.storage.archive import refusing_damage


class Fit(NamedTuple):
    trained: Any
    groupings: Groupings
    report: Report
    options: Any
    settings: dict[str, Any]
    """Those of a built-in base."""
    saved_lists: Pipeline | None = None
    """Gives everyone's usual list, which the run has made already."""


def steps_for(data: str) -> Any:
    """The module with `configure`, `fit` and `reopen`. Each takes long to import."""
    return import_module("equirec.api.of_ratings" if data == "ratings" else "equirec.api.of_lists")


class FairModel(Recommending[Any], Saveable):
    """A model whose users are in groups, with the report on how it serves those."""

    recommender: Any
    """The base recommender, untrained, with its settings."""
    options: Any
    """The checked options, as the report gives them."""
    title: str | None

    _settings: dict[str, Any]
    _saved_lists: tuple[Any, Pipeline | None] = None, None

    @property
    def groupings(self) -> Groupings:
        """Each user's group, by position. It is not a stable interface."""
        assert self.trained
        assert self._groupings is not None
        return self._groupings

    def __repr__(self) -> str:
        return f"{self.kind}({self.options.recommender!r}, group={self.options.group!r})"

    def _fit(
        self,
        kind: str,
        configured: tuple[Any, Any],
        data: Dataset,
        progress: Progress,
        scheduler: str | None,
    ) -> Self:
        base, options = configured
        with connect(scheduler) as workers:
            fit = steps_for(kind).fit(base, data, options, workers, progress, self.title)
        self._take(fit.trained)
        self.recommender, self.options, self._settings = base, fit.options, fit.settings
        self._groupings, self._report = fit.groupings, fit.report
        self._saved_lists = fit.trained, fit.saved_lists
        return self

    @property
    def _n(self) -> int:
        return getattr(self.options, "n", Query.n)

    @property
    def _priced_by(self) -> Sequence[str]:
        providers, floors = (getattr(self.options, name, None) for name in ("providers", "floors"))
        columns = [providers] if isinstance(providers, str) else providers or [""]
        return [*columns, *(name.rpartition("=")[0].partition("=")[0] for name in floors or ())]

    def _shortcut(self, request: Request) -> Pipeline | None:
        trained, saved = self._saved_lists
        is_usual = request.query == Query(self._n) and request.candidates is None
        return (
            saved
            if is_usual and trained is self.trained and request.allowed.is_open.all()
            else None
        )

    def _keep_users(self, kept: Mask) -> None:
        self._report = self.report.without_users(self.trained.catalogue.user_ids.filter(~kept))
        self._saved_lists = None, None
        super()._keep_users(kept)

    def _state(self) -> dict[str, Any]:
        return {
            "kind": steps_for(self.trained.data).KIND,
            "options": asdict(self.options),
            "settings": self._settings,
            "trained": self.trained,
            "groups": self.groupings if len(self.groupings) > 1 else self.groupings.each[0],
        }

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        loaded, groups, steps = cls.__new__(cls), state["groups"], steps_for(state["trained"].data)
        with refusing_damage("This model"):
            loaded.options = steps.OPTIONS(**state["options"])
        loaded._groupings = groups if isinstance(groups, Groupings) else Groupings.of([groups])
        loaded._settings, loaded._report = state["settings"], state["report"]
        loaded.title, built_on = (
            loaded.report.document.get("title"),
            loaded.options.recommender or "",
        )
        opened = steps.reopen(state["trained"], built_on, state["settings"], recommender)
        loaded._trained, loaded.recommender = opened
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
