"""How the commands end: they save a result, print its report, and apply any limits."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from equirec.cli.shared.gates import exit_on
from equirec.cli.shared.output import notice, print_result
from equirec.progress import Progress

if TYPE_CHECKING:
    from equirec.api.fair import FairRecommender
    from equirec.api.reranker import Reranker
    from equirec.report.result import AuditReport, Report


def save_with_lists(
    model: "FairRecommender | Reranker",
    out: Path,
    progress: Progress,
    scheduler: str | None = None,
    also: Mapping[str, bytes] | None = None,
) -> None:
    from equirec.api.blocks import lists_in_blocks
    from equirec.data.writing import csv_pieces

    progress("Making everyone's list", 0.92)
    lists = csv_pieces(lists_in_blocks(model, scheduler=scheduler))
    progress("Writing", 0.95)
    model.save(out, {"recommendations.csv": lists, **(also or {})})


def show_result(
    report: "Report",
    folder: Path,
    as_json: bool,
    fail_above: float | None = None,
    fail_shortfall: float | None = None,
) -> None:
    print_result(report, as_json)
    notice(f"\nSaved in {folder}. The full report: {folder / 'report.html'}")
    exit_on(report.failures(above=fail_above, shortfall=fail_shortfall))


def show_audit(report: "AuditReport", out: str | None, as_json: bool) -> None:
    """Save the report if a folder is named, and print it."""
    if out:
        report.save(out)
        notice(f"The report is in {Path(out, 'report.html')}")
    print_result(report, as_json)
