"""What the results of both audits share: saving the report, and users' groups in a table."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from equirec.errors import InputError
from equirec.groups.forming import Groups
from equirec.report.result import Report
from equirec.storage.folder import require_writable, write_files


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
