"""What leaves a report when users are erased. A report does not know who is in a group."""

import copy
from collections.abc import Set
from types import UnionType
from typing import (
    Annotated,
    Any,
    NotRequired,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from equirec.evaluation.figures import ByGroup, Disparity, Figures, Gap, ListGrouping
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.report.documents import AuditBlock, RunPart, kind_of


def without_users(document: Figures, gone: Set[str]) -> Figures:
    """An audit of lists names no user, and stays as it is."""
    kind = kind_of(document)
    if not gone or kind == "audit-lists":
        return document
    if kind == "rerank":
        return _reranking_without_small(document)
    erased = _run_without_users if kind == "run" else _audit_without_users
    if "groupings" not in document:
        return erased(document, gone)
    parts = {spec: erased(part, gone) for spec, part in document["groupings"].items()}
    return {**document, "groupings": parts}


def _audit_without_users(block: Figures, gone: Set[str]) -> Any:
    return _without(block, AuditBlock, gone if block["individual"] else frozenset())


def _run_without_users(part: Figures, gone: Set[str]) -> Any:
    """One grouping's part, less these ids and every group that is small enough to be one user's."""
    small = set[str]()
    if not part["individual"]:
        gone = small = _small(part["held_out"]["base"]) & _small(part["in_sample"]["base"])
    kept = _without(part, RunPart, gone)
    kept["attributes"] = {
        spec: {variant: _without(each, Disparity, _small(each)) for variant, each in blocks.items()}
        for spec, blocks in part["attributes"].items()
    }
    if not small:
        return kept
    if kept["held_out"]["fair"]["gap"] is None:
        kept["remainder"] = None
    return kept | {"erased_groups": len(small)}


def _reranking_without_small(document: Figures) -> Any:
    """A re-ranking's report, less every group that is small enough to be one user's."""
    kept: Any = copy.deepcopy(document)
    for spec, first in document["held_out"]["base"]["groupings"].items():
        small = _small(first)
        for block in kept["held_out"].values():
            block["groupings"][spec] = _without(block["groupings"][spec], ListGrouping, small)
            if not block["groupings"][spec]["gap"]:
                kept["verdicts"].pop(spec, None)
        for chosen in (kept["reranking"], *kept["reranking"]["halves"]):
            for settings in filter(None, map(chosen.get, ("strengths", "steps", "anchors"))):
                settings[spec] = _without(settings[spec], ByGroup[float], small)
    return kept


def _small(block: Figures) -> set[str]:
    return {name for name, group in block["groups"].items() if group["users"] < MIN_MEMBERS}


def _without(value: Any, kind: Any, names: Set[str]) -> Any:
    """A copy of a `value` of type `kind`. These groups leave each of its `ByGroup` mappings, and
    a gap or a bias that names one becomes unknown."""
    origin, arguments = get_origin(kind), get_args(kind)
    if value is None or (kind is Gap and _names_any(value, names)):
        return None
    if origin in (Union, UnionType, NotRequired):
        return _without(value, arguments[0], names)
    if origin is Annotated:
        return {name: entry for name, entry in value.items() if name not in names}
    if origin is dict:
        return {key: _without(part, arguments[1], names) for key, part in value.items()}
    if not is_typeddict(kind):
        return value
    kinds = get_type_hints(kind, include_extras=True)
    kept = {key: _without(part, kinds.get(key), names) for key, part in value.items()}
    has_lost_bias = value.get("bias") and value["bias"]["gap"] and not kept["bias"]["gap"]
    return kept | {"bias": None} if has_lost_bias else kept


def _names_any(gap: Figures, names: Set[str]) -> bool:
    named = gap["worst"], gap["best"], *gap.get("small", ()), *(gap.get("clearest") or ())
    return not names.isdisjoint(named)
