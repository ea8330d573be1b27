"""Live fairness of predictions and of lists: by group, by run and over time."""

from typing import Any

from fastapi import APIRouter, Response

from equirec.options import Period
from equirec.report import sections, words
from equirec.report.layout import Axis, Chart, Intervals, Page, Plot, PlotChart, RowChart, Series
from equirec.report.lists import log_page
from equirec.service.console import sample
from equirec.service.console.runs import groupings
from equirec.service.console.visit import Writer, go_to
from equirec.service.fairness import measure
from equirec.service.fairness.of_ratings import Compared, Fairness, Figures
from equirec.service.rows import FairnessQuery

_OVER_TIME = {"r_grp": "R_grp", "r_indv": "R_indv", "rmse": "RMSE"}

router = APIRouter(prefix="/console/projects/{project}/fairness")


@router.get("")
def show_fairness(visit: Writer, period: Period = "day") -> Response:
    is_live, is_rated = visit.project.live_run is not None, visit.project.kind == "ratings"
    measured: Any = None
    shown: Any = []
    if is_live or not is_rated:
        with visit.keeping_refusal():
            given = {name: text for name, text in visit.fields.items() if name in ("from", "to")}
            query = visit.parse(FairnessQuery, group=visit.several("group"), **given)
            measured = measure(visit.service, visit.project_id, query)
    if measured and is_rated and measured.users:
        shown = [*map(_shown, (measured, *measured.further))]
    elif measured and not is_rated and (measured.lists or measured.periods):
        shown = _lists_page(measured.model_dump())
    is_empty = is_rated and measured is not None and not shown
    return visit.show(
        "fairness" if is_rated else "list_fairness",
        is_live=is_live,
        measured=measured,
        period=period,
        groupings=groupings(visit) if is_live else {},
        offers_sample=is_empty and sample.awaits_feedback(visit.service, visit.project_id),
        shown=shown,
    )


@router.post("/sample")
def send_sample_feedback(visit: Writer) -> Response:
    with visit.keeping_refusal():
        if visit.project.kind == "ratings":
            sample.send_feedback(visit.service, visit.project_id)
            return go_to(visit.url("/fairness", done="feedback"))
        running = sample.play_visits(visit.service, visit.project_id)
        page = f"/experiments/{running}" if running else "/fairness"
        return go_to(visit.url(page, done="played"))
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


def _lists_page(block: dict[str, Any]) -> Page:
    if not block["lists"]:
        block |= {"groupings": {}, "providers": None}
        verdict = "These lists have expired. Only their daily sums are left."
        return Page(title="Lists shown", verdict=verdict, sections=[*log_page.body(block)])
    verdict, *summary = block["summary"]
    return Page(
        title="Lists shown",
        subtitle=log_page.scope(block),
        verdict=verdict,
        summary=[*summary, *block["notes"], log_page.TERMS],
        tone="warning" if block["lost"] else log_page.tone(block),
        headlines=[*log_page.headlines(block)],
        sections=[*log_page.body(block)],
    )
