"""Runs side by side, on their held-out figures."""

from typing import Any

from fastapi import APIRouter, Response

from equirec.errors import InputError
from equirec.evaluation.figures import Figures
from equirec.report import charts
from equirec.report.drawing import LOOKS, legend_above
from equirec.report.layout import Chart
from equirec.service import runs
from equirec.service.console.pages.runs import show_runs
from equirec.service.console.visit import Writer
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
        return visit.show(
            "comparison",
            compared=compared,
            differing=_differing(compared),
            charts=_charts(compared),
        )
    return show_runs(visit)


def _differing(compared: list[tuple[Run, Figures]]) -> list[str]:
    """The options on which the runs disagree; and `data`, if they saw different rows."""
    facts = [run.options | {"data": document["data"]} for run, document in compared]
    return [name for name in facts[0] if any(fact.get(name) != facts[0][name] for fact in facts)]


def _charts(compared: list[tuple[Run, Figures]]) -> list[Chart]:
    names = [f"{run.id[:8]} {run.options['recommender']}" for run, _ in compared]
    blocks = {
        variant: [document["held_out"][variant] for _, document in compared]
        for variant in ("base", "fair")
    }

    def gap(block: Figures) -> charts.Point:
        return (block["gap"]["percent"], block["gap"]["interval"]) if block["gap"] else (None, None)

    def draw_gaps(figure: Any) -> None:
        (axes,) = charts.row_axes(figure, names)
        series = {variant: list(map(gap, row)) for variant, row in blocks.items()}
        charts.draw_intervals(axes, series, "Gap between groups, %")
        charts.draw_zero(axes)
        legend_above(axes)

    def draw_errors(figure: Any) -> None:
        (axes,) = charts.row_axes(figure, names)
        for variant, row in blocks.items():
            values = [block["rmse"] for block in row]
            axes.plot(values, range(len(row)), linestyle="", label=variant, **LOOKS[variant])
        axes.set_xlabel("Overall error, RMSE")
        legend_above(axes)

    height = charts.rows_height(len(names), 2)
    return [
        Chart(draw_gaps, "Left is more equal. The lines are 95% intervals.", height),
        Chart(draw_errors, "Left is more accurate.", height),
    ]
