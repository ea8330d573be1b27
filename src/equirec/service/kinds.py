"""The library's model, and its options, for each kind of project."""

from dataclasses import fields
from typing import Any

from equirec.api.fair import FairRecommender
from equirec.api.rerank import Reranker
from equirec.fairness.lists.options import USUAL_BASE, RerankOptions
from equirec.models.ranking.recommenders import RANKERS
from equirec.models.ratings import RECOMMENDERS
from equirec.options import RunOptions
from equirec.service.errors import invalid_field
from equirec.service.store.projects import Project, ProjectKind
from equirec.service.store.results.models import Model

OPTIONS: dict[ProjectKind, Any] = {"ratings": RunOptions, "interactions": RerankOptions}
BASES: dict[ProjectKind, list[str]] = {
    "ratings": list(RECOMMENDERS),
    "interactions": [USUAL_BASE, *sorted(RANKERS.keys() - {USUAL_BASE})],
}
"""Only the built-in recommenders: a class named over HTTP would be code to run."""


def options_for(kind: ProjectKind, given: dict[str, Any]) -> RunOptions | RerankOptions:
    """From the fields that a caller set. A null stands for the default."""
    given = {name: value for name, value in given.items() if value is not None}
    if foreign := given.keys() - {field.name for field in fields(OPTIONS[kind])}:
        raise invalid_field(min(foreign), f"a project of {kind} has no such option")
    if kind == "ratings" and not given.get("group"):
        raise invalid_field("group", "name the groups whose errors are to be compared")
    if kind == "interactions":
        given.setdefault("recommender", USUAL_BASE)
    options = OPTIONS[kind](**given)
    if options.recommender not in BASES[kind]:
        raise invalid_field("recommender", f"for {kind}, choose from {', '.join(BASES[kind])}")
    return options


def untrained(project: Project, options: dict[str, Any]) -> Model:
    model = FairRecommender if project.kind == "ratings" else Reranker
    return model(**options, title=project.name or project.id)
