"""Live fairness of predictions and of lists: by group, by run and over time."""

from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, Response
from pydantic import TypeAdapter

from equirec.evaluation.figures import Figures as Block
from equirec.evaluation.figures import each_column
from equirec.report import findings, sections, words
from equirec.report.layout import (
    Axis,
    Bullets,
    Chart,
    Intervals,
    Page,
    Plot,
    PlotChart,
    RowChart,
    Section,
    Series,
    Table,
)
from equirec.report.lists import exposure, quality
from equirec.service.console import sample
from equirec.service.console.runs import groupings
from equirec.service.console.visit import Writer, go_to
from equirec.service.fairness import measure
from equirec.service.fairness.of_lists import ListFairness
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


def lists_page(measured: ListFairness) -> Page:
    block = measured.model_dump()
    verdict, *summary = measured.summary
    sides = (each_column(each["providers"]) for each in (block["base"], block))
    columns = [now | {"baseline": base} for base, now in zip(*sides, strict=True)]
    unjudged = (
        f" Another {measured.not_judged:,} do not count: no model was live when they came, or "
        "their user had had the item."
    )
    parts = [
        *(quality.grouping_section(spec, block) for spec in block["groupings"]),
        *map(exposure.section, columns),
        Section("By run", [_slices("Run", block["runs"], lambda row: row["run"][:8])]),
        Section(
            "Over time",
            [
                _lists_over_time(block) if len(measured.periods) > 1 else None,
                _slices(measured.period.capitalize(), block["periods"], lambda r: str(r["start"])),
            ],
        ),
        Section("Notes", [Bullets(measured.notes)]),
        Section("Method", [*exposure.method(columns)]),
    ]
    return Page(
        title="All events",
        subtitle=f"{measured.events:,} event{'s' * (measured.events != 1)} by "
        f"{measured.users:,} user{'s' * (measured.users != 1)}."
        + unjudged
        * bool(measured.not_judged),
        verdict=verdict,
        summary=summary,
        tone="warning" if measured.verdict == "gap" else "neutral",
        sections=[part for part in parts if part],
    )


def _figures(block: Block) -> dict[str, Any]:
    """The share of exposure that is misplaced, in percent, and the lists' quality."""
    providers = block["providers"]
    shortfall = providers and providers["shortfall"]
    return {"shortfall": shortfall and 100 * shortfall, "quality": block["all"][block["measure"]]}


def _slices(label: str, blocks: list[Block], name: Callable[[Block], str]) -> Table:
    def moved(block: Block, key: str, style: words.Style) -> str:
        return " → ".join(style(_figures(each)[key]) for each in (block["base"], block))

    measure = quality.measure_name(blocks[-1])
    header = [label, "Verdict, as served", "Events", f"{measure}, base → fair"]
    rows = [
        [
            name(block),
            findings.VERDICTS[block["verdict"]] if block["groupings"] else "no grouping",
            f"{block['events']:,}",
            moved(block, "quality", words.number),
            moved(block, "shortfall", words.percent),
        ]
        for block in reversed(blocks)
    ]
    return Table([*header, "Providers' shortfall, base → fair"], rows, labels=2)


def _lists_over_time(block: Block) -> PlotChart:
    days = {period["start"].toordinal(): period for period in block["periods"]}
    dates = Axis("", ticks={day: period["start"].isoformat() for day, period in days.items()})
    axes = {"quality": Axis(quality.measure_name(block), from_zero=True)}
    if block["providers"]:
        axes["shortfall"] = Axis("Providers' shortfall", unit="%", from_zero=True)

    def lines(key: str) -> list[Series]:
        return [
            Series("base", [(day, _figures(each["base"])[key]) for day, each in days.items()]),
            Series("fair", [(day, _figures(each)[key]) for day, each in days.items()]),
        ]

    caption = f"One point a {block['period']}, by the events' own dates (UTC)."
    return PlotChart([Plot(dates, axis, lines(key)) for key, axis in axes.items()], caption)
