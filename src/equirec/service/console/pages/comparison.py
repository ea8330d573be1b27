"""Runs side by side."""

from typing import Any

from fastapi import APIRouter, Response

from equirec.errors import InputError
from equirec.evaluation.figures import Figures
from equirec.report.documents import by_grouping
from equirec.report.layout import Axis, Chart, Estimate, Intervals, RowChart
from equirec.report.result import Report
from equirec.service.console.pages.runs import show_runs
from equirec.service.console.visit import Writer
from equirec.service.jobs import runs
from equirec.service.store.runs import Run

MAX_COMPARED = 6

router = APIRouter(prefix="/console/projects/{project}")


@router.get("/compare")
def compare_runs(visit: Writer) -> Response:
    with visit.keeping_refusal():
        chosen = dict.fromkeys(visit.request.query_params.getlist("run"))
        if not 2 <= len(chosen) <= MAX_COMPARED:
            raise InputError(f"Tick from 2 to {MAX_COMPARED} finished runs to compare them.")
        found = [runs.get_run(visit.service, visit.project_id, run_id) for run_id in chosen]
        compared = [(run, report.document) for run, report in found if report]
        if len(compared) < len(found):
            raise InputError("Only runs that have succeeded can be compared.")
        compared.sort(key=lambda pair: pair[0].number)
        if visit.project.kind == "interactions":
            pages = [(run, Report(document).page()) for run, document in compared]
            differing = _differing(compared)
            return visit.show("comparison", compared=compared, differing=differing, pages=pages)
        specs = dict.fromkeys(spec for run, _ in compared for spec in run.specs)
        return visit.show(
            "comparison",
            compared=compared,
            differing=_differing(compared),
            groupings={spec: _grouping(spec, compared) for spec in specs},
        )
    return show_runs(visit)


def _differing(compared: list[tuple[Run, Figures]]) -> list[str]:
    """The options on which the runs disagree; and `data`, if they saw different rows."""
    facts = [run.options | {"data": document["data"]} for run, document in compared]
    names = dict.fromkeys(name for fact in facts for name in fact)
    return [name for name in names if any(fact.get(name) != facts[0].get(name) for fact in facts)]


def _grouping(spec: str, compared: list[tuple[Run, Figures]]) -> dict[str, Any]:
    """The runs that have this grouping, each with its part of its report."""
    parts = [(run, by_grouping(document)[spec]) for run, document in compared if spec in run.specs]
    sizes = [_sizes(part) for _, part in parts]
    is_regrouped = any(each != sizes[0] for each in sizes)
    return {"parts": parts, "is_regrouped": is_regrouped, "charts": _charts(parts)}


def _sizes(part: Figures) -> dict[str, int]:
    """In sample, which has nearly every user whichever ratings were held out."""
    return {name: group["users"] for name, group in part["in_sample"]["base"]["groups"].items()}


def _charts(compared: list[tuple[Run, Figures]]) -> list[Chart]:
    names = [f"{run.id[:8]} {run.options['recommender']}" for run, _ in compared]
    blocks = {
        variant: [part["held_out"][variant] for _, part in compared] for variant in ("base", "fair")
    }

    def gap(block: Figures) -> Estimate:
        return (block["gap"]["percent"], block["gap"]["interval"]) if block["gap"] else (None, None)

    gaps = {variant: list(map(gap, row)) for variant, row in blocks.items()}
    errors = {
        variant: [(block["rmse"], [block["rmse"]] * 2) for block in row]
        for variant, row in blocks.items()
    }
    return [
        RowChart(
            names,
            [Intervals(Axis("Gap between groups", unit="%"), gaps, 0)],
            "Left is more equal. The lines are 95% intervals.",
        ),
        RowChart(names, [Intervals(Axis("Overall error, RMSE"), errors)], "Left is more accurate."),
    ]
