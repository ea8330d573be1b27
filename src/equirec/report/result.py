"""The result of a run, an adjustment or an audit."""

import copy
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from equirec.errors import InputError
from equirec.groups.forming import Groups
from equirec.report import documents, gates
from equirec.report.erasure import without_users
from equirec.report.layout import Page
from equirec.report.page import Paged
from equirec.storage.folder import require_writable, write_files

_PAGES = {
    "audit": ("ratings.audit_page", "audit_page"),
    "audit-lists": ("lists.audit_page", "list_audit_page"),
    "run": ("ratings.run_page", "run_page"),
    "rerank": ("lists.rerank_page", "rerank_page"),
}


@dataclass(frozen=True, repr=False)
class Report(Paged):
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
        measured = documents.systems(self.document)
        rows = [
            {
                "grouping": spec,
                **({"variant": variant} if variant else {}),
                "group": name,
                **figures,
            }
            for spec in documents.delivered(self.document)["groupings"]
            for variant, system in measured.items()
            for name, figures in system["groupings"][spec]["groups"].items()
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def above(self, percent: float) -> list[str]:
        """The groupings that fail a limit, in percent, on the gap or on a clear difference in mean
        error. For a run, those are the figures that remain, held out.
        """
        return list(gates.failures(documents.delivered(self.document), "fail_above", percent))

    def worse(self, percent: float) -> list[str]:
        """The groupings in which a group got worse than under the baseline by over `percent`."""
        return list(gates.failures(documents.delivered(self.document), "fail_worse", percent))

    def failures(
        self,
        *,
        above: float | None = None,
        worse: float | None = None,
        shortfall: float | None = None,
    ) -> list[str]:
        """Why the report fails the limits of `above` and `worse`, or for lists a limit in percent
        on the delivered `shortfall` by each column of providers, in words; empty if it passes.
        """
        system = documents.delivered(self.document)
        limits = {"fail_above": above, "fail_worse": worse, "fail_shortfall": shortfall}
        return [
            reason
            for option, percent in limits.items()
            if percent is not None
            for reason in gates.failures(system, option, percent).values()
        ]

    def to_dict(self) -> dict[str, Any]:
        """A copy of the content of `report.json`."""
        return copy.deepcopy(self.document)

    def to_json(self) -> str:
        """The text of `report.json`."""
        return json.dumps(self.document, indent=2, allow_nan=False) + "\n"

    def page(self) -> Page:
        """The report's sentences, tables and charts, before they become text or HTML."""
        # Imported here, so that a command loads the wording of its own kind only.
        module, function = _PAGES[documents.kind_of(self.document)]
        return getattr(import_module(f"equirec.report.{module}"), function)(self.document)

    def without_users(self, ids: Iterable[str]) -> "Report":
        """A copy without these users' ids, which only the grouping `user` shows, and without
        the groups of a run that are so small that their names and figures could be theirs alone.
        """
        return Report(without_users(self.document, frozenset(ids)))


class AuditReport(Report):
    """A report that stands alone, with no model beside it."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.json and report.html in `folder`."""
        require_audit_folder(folder, self["command"])
        write_files(folder, {"report.json": self.to_json(), "report.html": self.to_html()})


def require_audit_folder(folder: str | os.PathLike[str], own_command: str) -> None:
    """Refuse a folder that cannot be written, or whose report belongs to another command."""
    require_writable(folder)
    try:
        command = json.loads(Path(folder, "report.json").read_bytes())["command"]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return
    if command != own_command:
        raise InputError(
            f"{folder} holds the result of 'equirec {command}', whose report an audit would "
            "replace. Choose another folder."
        )


def group_labels(groupings: Sequence[Groups]) -> dict[str, pl.Series]:
    """A column `group:SPEC` of each user's group, for each grouping of users."""
    return {
        f"group:{groups.spec}": pl.Series([None, *groups.names]).gather(groups.codes + 1)
        for groups in groupings
        if not groups.of_items
    }
