"""Live fairness of lists, from the parts of the report on an audit of lists."""

from collections.abc import Callable
from typing import Any

from equirec.evaluation.figures import Figures
from equirec.report import findings, words
from equirec.report.layout import Axis, Bullets, Page, Plot, PlotChart, Section, Series, Table
from equirec.report.lists import exposure, quality
from equirec.service.fairness.of_lists import ListFairness


def lists_page(measured: ListFairness) -> Page:
    block = measured.model_dump()
    verdict, *summary = measured.summary
    sides = (exposure.columns(each["providers"]) for each in (block["base"], block))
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
                _time_chart(block) if len(measured.periods) > 1 else None,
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


def _figures(block: Figures) -> dict[str, Any]:
    """The share of exposure that is misplaced, in percent, and the lists' quality."""
    providers = block["providers"]
    shortfall = providers and providers["shortfall"]
    return {"shortfall": shortfall and 100 * shortfall, "quality": block["all"][block["measure"]]}


def _slices(label: str, blocks: list[Figures], name: Callable[[Figures], str]) -> Table:
    def moved(block: Figures, key: str, style: words.Style) -> str:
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


def _time_chart(block: Figures) -> PlotChart:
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
