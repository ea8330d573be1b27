"""Live fairness: by group, by run and over time."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import TypeAdapter

from equirec.report import sections, words
from equirec.report.layout import Axis, Chart, Intervals, Plot, PlotChart, RowChart, Series
from equirec.service.console import sample
from equirec.service.console.groupings import groupings
from equirec.service.console.pages.list_fairness import lists_page
from equirec.service.console.visit import Writer, go_to
from equirec.service.fairness.measuring import measure
from equirec.service.fairness.of_ratings import Compared, Fairness, Figures
from equirec.service.fairness.slices import Period
from equirec.service.rows import Specs, parse

_SPECS = TypeAdapter(dict[str, Specs])
_OVER_TIME = {"r_grp": "R_grp", "r_indv": "R_indv", "rmse": "RMSE"}

router = APIRouter(prefix="/console/projects/{project}/fairness")


@router.get("")
def show_fairness(visit: Writer, period: Period = "day") -> Response:
    is_live = visit.project.live_run is not None
    is_rated = visit.project.kind == "ratings"
    measured: Any = None
    if is_live:
        with visit.keeping_refusal():
            specs = parse(_SPECS, {"group": visit.several("group")})["group"]
            measured = measure(visit.service, visit.project_id, specs, period)
    is_empty = measured is not None and not measured.users
    shown: Any = None
    if measured and not is_empty:
        shown = [*map(_shown, (measured, *measured.further))] if is_rated else lists_page(measured)
    return visit.show(
        "fairness" if is_rated else "list_fairness",
        is_live=is_live,
        measured=measured,
        period=period,
        groupings=groupings(visit) if is_live else {},
        offers_sample=is_empty and sample.awaits_feedback(visit.service, visit.project_id),
        shown=shown or [],
    )


@router.post("/sample")
def send_sample_feedback(visit: Writer) -> Response:
    with visit.keeping_refusal():
        sample.send_feedback(visit.service, visit.project_id)
        return go_to(visit.url("/fairness", done="feedback"))
    return show_fairness(visit)


def _shown(measured: Fairness) -> dict[str, Any]:
    # Under the grouping `user`, each group is one person, with no figures to compare.
    compared = {name: group for name, group in measured.groups.items() if "rmse_interval" in group}
    names, others = words.shown_groups(compared)
    return {
        "measured": measured,
        "names": names,
        "by_group": _group_chart(measured, names, others) if names else None,
        "over_time": _time_chart(measured) if len(measured.periods) > 1 else None,
    }


def _variants(compared: Compared) -> dict[str, Figures]:
    return {"base": compared.base, "fair": compared}


def _group_chart(measured: Fairness, names: list[str], others: str) -> Chart:
    series = {
        variant: sections.points(figures.groups, names, "rmse")
        for variant, figures in _variants(measured).items()
    }
    caption = (
        "Each group's error, with its 95% interval: fair is what was served, and base is what the "
        f"recommender alone would have predicted.{others}"
    )
    return RowChart(names, [Intervals(Axis("RMSE (left is better)"), series)], caption)


def _time_chart(measured: Fairness) -> Chart:
    days = {period.start.toordinal(): period for period in measured.periods}
    dates = Axis("", ticks={day: period.start.isoformat() for day, period in days.items()})

    def line(variant: str, key: str) -> Series:
        points = [(day, getattr(_variants(period)[variant], key)) for day, period in days.items()]
        return Series(variant, points)

    panels = [
        Plot(dates, Axis(title, from_zero=key != "rmse"), [line("base", key), line("fair", key)])
        for key, title in _OVER_TIME.items()
    ]
    caption = f"One point a {measured.period}, by the feedback's own dates (UTC). Lower is better."
    return PlotChart(panels, caption)
