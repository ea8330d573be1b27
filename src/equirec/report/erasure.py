"""What leaves a report when users are erased. A report does not know who is in a group."""

import copy
from collections.abc import Set
from typing import Any

from equirec.evaluation.figures import Figures
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.report.documents import AuditBlock, RunPart, kind_of, without_groups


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
    return without_groups(block, AuditBlock, lambda name: block["individual"] and name in gone)


def _run_without_users(part: Figures, gone: Set[str]) -> Any:
    """One grouping's part, less these ids and every group that is small enough to be one user's."""
    attributes = {
        spec: {variant: _without(block, _small(block)) for variant, block in blocks.items()}
        for spec, blocks in part["attributes"].items()
    }
    if part["individual"]:
        return without_groups(part, RunPart, gone.__contains__) | {"attributes": attributes}
    small = _small(part["held_out"]["base"]) & _small(part["in_sample"]["base"])
    kept = without_groups(part, RunPart, small.__contains__) | {"attributes": attributes}
    if not small:
        return kept
    for sample in ("held_out", "in_sample"):
        kept[sample] = {variant: _without(block, small) for variant, block in part[sample].items()}
    if kept["held_out"]["fair"]["gap"] is None:
        kept["remainder"] = None
    return kept | {"erased_groups": len(small)}


def _reranking_without_small(document: Figures) -> Any:
    """A re-ranking's report, less every group that is small enough to be one user's."""
    kept: Any = copy.deepcopy(document)
    for spec, first in document["held_out"]["base"]["groupings"].items():
        small, blocks = _small(first), [b["groupings"] for b in kept["held_out"].values()]

        def strip(part: Any, small: set[str] = small) -> Any:
            if not isinstance(part, dict):
                return part
            part = {key: each if key == "groups" else strip(each) for key, each in part.items()}
            stripped = _without({"groups": {}, "gap": None} | part, small)
            return {key: stripped[key] for key in part}

        for groupings in blocks:
            groupings[spec] = strip(groupings[spec])
        for chosen in (kept["reranking"], *kept["reranking"]["halves"]):
            for settings in filter(None, map(chosen.get, ("strengths", "steps", "anchors"))):
                settings[spec] = {n: each for n, each in settings[spec].items() if n not in small}
        if not all(groupings[spec]["gap"] for groupings in blocks):
            kept["verdicts"].pop(spec, None)
    return kept


def _small(block: Figures) -> set[str]:
    return {name for name, group in block["groups"].items() if group["users"] < MIN_MEMBERS}


def _without(block: Figures, names: Set[str]) -> Figures:
    def is_named(tested: Figures | None) -> bool:
        gap = tested and tested["gap"]
        if not gap:
            return False
        named = (gap["worst"], gap["best"], *gap.get("small", ()), *(gap.get("clearest") or ()))
        return not names.isdisjoint(named)

    groups = {name: group for name, group in block["groups"].items() if name not in names}
    unknown = {
        key: None
        for key, tested in (("gap", block), ("bias", block.get("bias")))
        if is_named(tested)
    }
    return {**block, "groups": groups, **unknown}
