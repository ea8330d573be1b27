"""Live fairness: by group, by run and over time."""

import math
from datetime import timedelta
from typing import Any

import numpy as np
from fastapi import APIRouter, Response

from equirec.report import charts, words
from equirec.report.drawing import LOOKS, legend_above, set_margins
from equirec.report.layout import Chart
from equirec.service import fairness
from equirec.service.console import sample
from equirec.service.console.groupings import groupings
from equirec.service.console.visit import Writer, go_to
from equirec.service.fairness import Compared, Fairness, Figures, Period

_OVER_TIME = {"r_grp": "R_grp", "r_indv": "R_indv", "rmse": "RMSE"}

router = APIRouter(prefix="/console/projects/{project}/fairness")


@router.get("")
def show_fairness(visit: Writer, period: Period = "day") -> Response:
    is_live = visit.project().live_run is not None
    measured = None
    if is_live:
        with visit.keeping_refusal():
            group = visit.fields.get("group")
            measured = fairness.measure(visit.service, visit.project_id, group, period)
    context: dict[str, Any] = {"groupings": groupings(visit) if is_live else {}}
    if measured and measured.ratings:
        # Under the grouping `user`, each group is one person, with no figures to compare.
        compared = {
            name: group for name, group in measured.groups.items() if "rmse_interval" in group
        }
        names, others = words.shown_groups(compared)
        context |= {
            "names": names,
            "by_group": _group_chart(measured, names, others) if names else None,
            "over_time": _time_chart(measured) if len(measured.periods) > 1 else None,
        }
    elif measured:
        context["offers_sample"] = sample.awaits_feedback(visit.service, visit.project_id)
    return visit.show("fairness", is_live=is_live, measured=measured, period=period, **context)


@router.post("/sample")
def send_sample_feedback(visit: Writer) -> Response:
    with visit.keeping_refusal():
        sample.send_feedback(visit.service, visit.project_id)
        return go_to(visit.url("/fairness", done="feedback"))
    return show_fairness(visit)


def _variants(compared: Compared) -> dict[str, Figures]:
    return {"base": compared.base, "fair": compared}


def _group_chart(measured: Fairness, names: list[str], others: str) -> Chart:
    def draw(figure: Any) -> None:
        (axes,) = charts.row_axes(figure, names)
        series = {
            variant: charts.points(figures.groups, names, "rmse")
            for variant, figures in _variants(measured).items()
        }
        charts.draw_intervals(axes, series, "RMSE (left is better)")
        legend_above(axes)

    caption = (
        "Each group's error, with its 95% interval: fair is what was served, and base is what the "
        f"recommender alone would have predicted.{others}"
    )
    return Chart(draw, caption, charts.rows_height(len(names), 2))


def _time_chart(measured: Fairness) -> Chart:
    starts = [period.start for period in measured.periods]
    days = (starts[-1] - starts[0]).days

    def draw(figure: Any) -> None:
        set_margins(figure, left=0.95, right=0.5, bottom=0.35)
        panels = figure.subplots(len(_OVER_TIME), sharex=True)
        for axes, (key, label) in zip(panels, _OVER_TIME.items(), strict=True):
            for variant in ("base", "fair"):
                values = [getattr(_variants(period)[variant], key) for period in measured.periods]
                line = np.array(values, float)
                axes.plot(starts, line, markersize=4, label=variant, **LOOKS[variant])
            if key != "rmse":
                axes.set_ylim(bottom=0)
            axes.set_ylabel(label)
            axes.locator_params(axis="y", nbins=4)
            axes.grid()
        step = math.ceil(days / (figure.get_figwidth() - 2))
        ticks = [starts[0] + timedelta(day) for day in range(0, days + 1, step)]
        panels[-1].set_xticks(ticks, [tick.isoformat() for tick in ticks])
        legend_above(panels[0])

    caption = f"One point a {measured.period}, by when the feedback came (UTC). Lower is better."
    return Chart(draw, caption, 4.6)
