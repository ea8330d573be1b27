"""The result of a run, an adjustment or an audit."""

import copy
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.report import page, text
from equirec.report.audit_page import audit_page
from equirec.report.layout import Page
from equirec.report.plain import Document
from equirec.report.run_page import run_page


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as text, shows as a page in a notebook, and is indexed like its JSON.

    The document alone is enough to make every form.
    """

    document: Document

    def __getitem__(self, key: str) -> Any:
        return self.document[key]

    def __contains__(self, key: str) -> bool:
        return key in self.document

    @property
    def verdict(self) -> str:
        return self.document["verdict"]

    def to_dict(self) -> Document:
        return copy.deepcopy(self.document)

    def to_json(self) -> str:
        return json.dumps(self.document, indent=2, allow_nan=False) + "\n"

    def to_html(self) -> str:
        return page.to_html(self._page())

    def without_users(self, ids: Iterable[str]) -> "Report":
        """The report without these users' ids, which only the grouping `user` shows, and without
        the values of other attributes that so few users hold that they could be theirs alone.
        """
        document, gone = dict(self.document), frozenset(ids)
        if document.get("individual"):
            document = _without(document, gone)
        if gone and "attributes" in document:
            document["attributes"] = {
                spec: {variant: _without_small(block) for variant, block in blocks.items()}
                for spec, blocks in document["attributes"].items()
            }
        if "groupings" in document:
            document["groupings"] = {
                spec: _without(block, gone) if block["individual"] else block
                for spec, block in document["groupings"].items()
            }
        return Report(document)

    def __repr__(self) -> str:
        return text.to_text(self._page())

    def _repr_html_(self) -> str:
        return page.to_fragment(self._page())

    def _page(self) -> Page:
        return (audit_page if self["command"] == "audit" else run_page)(self.document)


def _without(document: Document, ids: frozenset[str]) -> Document:
    """Drop the ids from each mapping whose keys are names of groups."""
    kept = dict(document)
    for key, value in document.items():
        if key in ("groups", "effects", "steps"):
            kept[key] = {name: entry for name, entry in value.items() if name not in ids}
        elif isinstance(value, dict) and key != "attributes":
            kept[key] = _without(value, ids)
    return kept


def _without_small(block: Document) -> Document:
    groups = {name: each for name, each in block["groups"].items() if each["users"] >= MIN_MEMBERS}
    gap = block["gap"]
    is_kept = gap and {gap["worst"], gap["best"]} <= groups.keys()
    return block | {"groups": groups, "gap": gap if is_kept else None}
