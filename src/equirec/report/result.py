"""The result of a run, an adjustment or an audit."""

import copy
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from equirec.errors import InputError, Option
from equirec.evaluation.figures import Figures
from equirec.report import gates, page, text
from equirec.report.documents import AuditBlock, by_grouping, without_groups
from equirec.report.erasure import reranking_without_small, run_without_users
from equirec.report.layout import Page
from equirec.report.ratings.audit_page import audit_page
from equirec.report.ratings.run_page import run_page
from equirec.report.top_n import gates as list_gates
from equirec.report.top_n.audit_page import list_audit_page
from equirec.report.top_n.rerank_page import rerank_page


@dataclass(frozen=True, repr=False)
class Report:
    """What a run, an adjustment or an audit found.

    It prints as text, shows as a page in a notebook, and is indexed like `report.json`.

    Args:
        document: The content of a `report.json`, which alone is enough to make every form.

    Example:
        >>> import equirec
        >>> report = equirec.FairRecommender(group="gender").fit(equirec.sample()).report
        >>> report["held_out"]["base"]["gap"]["worst"]
        'F'
        >>> equirec.Report(report.to_dict()).groups.select("variant", "group").rows()[:2]
        [('base', 'F'), ('base', 'M')]
    """

    document: Any

    def __getitem__(self, key: str) -> Any:
        return self.document[key]

    def __contains__(self, key: str) -> bool:
        return key in self.document

    def __iter__(self) -> Iterator[str]:
        return iter(self.document)

    @property
    def verdict(self) -> str:
        """The finding in one word, such as `reduced` or `no_detectable_gap`."""
        return self.document["verdict"]

    @property
    def groups(self) -> pl.DataFrame:
        """A row for each `grouping` and `group`, with its figures and their intervals.

        A run's figures are held out, and have a row for each `variant`: base, fair and best.
        """
        blocks = [
            ({"grouping": spec, "variant": variant} if variant else {"grouping": spec}, block)
            for spec, part in self._parts().items()
            for variant, block in part.get("held_out", {"": part}).items()
        ]
        rows = [
            keys | {"group": name} | figures
            for keys, block in blocks
            for name, figures in block["groups"].items()
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def above(self, percent: float) -> list[str]:
        """The groupings that fail a limit, in percent, on the gap or on a clear difference in mean
        error. For a run, those are the figures that remain, held out.
        """
        return list(gates.gaps_above(self._delivered(), percent))

    def worse(self, percent: float) -> list[str]:
        """The groupings in which a group got worse than under the baseline by over `percent`."""
        return list(gates.groups_worse(self._delivered(), percent))

    def failures(
        self,
        *,
        above: float | None = None,
        worse: float | None = None,
        shortfall: float | None = None,
    ) -> list[str]:
        """Why the report fails the limits of `above` and `worse`, or for lists a limit in percent
        on the `shortfall`, in words; empty if it passes.
        """
        if "reranking" in self:
            return list_gates.list_failures(self["held_out"]["fair"], above, worse, shortfall)
        if shortfall is not None:
            raise InputError(Option("fail_shortfall"), " belongs to lists, not to ratings.")
        limits = (gates.gaps_above, above), (gates.groups_worse, worse)
        failed = (gate(self._delivered(), limit) for gate, limit in limits if limit is not None)
        return [reason for reasons in failed for reason in reasons.values()]

    def to_dict(self) -> dict[str, Any]:
        """A copy of the content of `report.json`."""
        return copy.deepcopy(self.document)

    def to_json(self) -> str:
        """The text of `report.json`."""
        return json.dumps(self.document, indent=2, allow_nan=False) + "\n"

    def to_html(self) -> str:
        """The text of `report.html`: one page that needs no other file."""
        return page.to_html(self.page())

    def page(self) -> Page:
        """The report's sentences, tables and charts, before they become text or HTML."""
        if "reranking" in self:
            return rerank_page(self.document)
        pages: dict[str, Any] = {"audit": audit_page, "audit-lists": list_audit_page}
        return pages.get(self["command"], run_page)(self.document)

    def without_users(self, ids: Iterable[str]) -> "Report":
        """A copy without these users' ids, which only the grouping `user` shows, and without
        the groups of a run that are so small that their names and figures could be theirs alone.
        """
        gone = frozenset(ids)
        if "reranking" in self:
            return Report(reranking_without_small(self.document)) if gone else self

        def erased(part: Figures) -> Any:
            if "held_out" in part:
                return run_without_users(part, gone)
            return without_groups(
                part, AuditBlock, lambda name: part["individual"] and name in gone
            )

        if "groupings" not in self:
            return Report(erased(self.document))
        parts = {spec: erased(part) for spec, part in self["groupings"].items()}
        return Report(self.document | {"groupings": parts})

    def _parts(self) -> dict[str, Any]:
        if "reranking" not in self:
            return by_grouping(self.document)
        blocks = self["held_out"].items()
        return {
            spec: {"held_out": {variant: block["groupings"][spec] for variant, block in blocks}}
            for spec in self["options"]["group"]
        }

    def _delivered(self) -> dict[str, Figures]:
        """For each grouping, the block that says what users get."""
        return {
            spec: part | part["held_out"]["fair"] if "held_out" in part else part
            for spec, part in self._parts().items()
        }

    def __repr__(self) -> str:
        return text.to_text(self.page())

    def _repr_html_(self) -> str:
        return page.to_fragment(self.page())
