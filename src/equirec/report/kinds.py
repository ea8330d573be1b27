"""The four kinds of report, and where each keeps its figures.

A **system** is one model as it was measured: a block for each of its `groupings`, and for lists
also its `providers`.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from equirec.evaluation.figures import Figures
from equirec.report.documents import by_grouping, kind_of
from equirec.report.layout import Page


def systems(document: Figures) -> dict[str, Figures]:
    """What a report measured, by variant. An audit's one system has the name ""."""
    return _KINDS[kind_of(document)].systems(document)


def delivered(document: Figures) -> Figures:
    """The system that users get, to which a pipeline's limits apply."""
    return _KINDS[kind_of(document)].delivered(document)


def page_of(document: Figures) -> Page:
    # Imported here, so that a command loads the wording of its own kind only.
    module, function = _KINDS[kind_of(document)].page.split(":")
    return getattr(import_module(f"equirec.report.{module}"), function)(document)


def _run_systems(document: Figures) -> dict[str, Figures]:
    found: dict[str, Any] = {}
    for spec, part in by_grouping(document).items():
        for variant, block in part["held_out"].items():
            blocks = found.setdefault(variant, {"groupings": {}})["groupings"]
            blocks[spec] = block | {"individual": part["individual"]}
    return found


def _delivered_lists(document: Figures) -> Figures:
    """Exposure needs no feedback, so it is that of the saved lists. Reports of 0.2.0 have only
    the held-out base to set beside them.
    """
    blocks = document["held_out"]
    providers = {"baseline": blocks["base"]["providers"], **document["reranking"]["delivered"]}
    return {**blocks["fair"], "providers": providers}


class _Kind(NamedTuple):
    page: str
    """The `module:function` that words it."""
    systems: Callable[[Figures], dict[str, Figures]] = lambda document: {"": document}
    delivered: Callable[[Figures], Figures] = lambda document: document


_KINDS = {
    "audit": _Kind("ratings.audit_page:audit_page"),
    "audit-lists": _Kind("top_n.audit_page:list_audit_page"),
    "run": _Kind("ratings.run_page:run_page", _run_systems, lambda run: _run_systems(run)["fair"]),
    "rerank": _Kind("top_n.rerank_page:rerank_page", lambda run: run["held_out"], _delivered_lists),
}
