"""What is said of a log of lists that were shown, by `audit-lists` and by the service."""

from collections.abc import Callable, Iterator
from datetime import date

from equirec.evaluation.figures import Figures, each_column
from equirec.report import findings, sections, words
from equirec.report.layout import (
    Axis,
    Headline,
    Intervals,
    Page,
    Plot,
    PlotChart,
    Section,
    Series,
    Table,
    Tone,
)
from equirec.report.lists import exposure
from equirec.report.lists.quality import LIMITS
from equirec.report.words import quoted, rate

_CLICKS = findings.Measure("precision", "Click rate", "click rate", True, "clicks", "re-ranking")
_MOST_LINES = 6
_FLOOR_SLACK = 0.005
_LABELS = "", "the lists shown"
_RULE = (
    "An event belongs to the list that it names, or else to its user's latest list of the past 24 "
    "hours that held the item."
)
_LIMITS = (
    "A gap in click rate shows that groups respond unequally to their lists, and not why. Only an "
    "experiment shows what other lists would change.",
    *LIMITS[1:3],
)
TERMS = (
    "Terms: A user's click rate is the share of the places in their lists that they clicked on "
    "within a day. Each user counts once, also those who never clicked. Exposure is a share of the "
    "places in all lists, where a higher place counts for more. The shortfall is the part of it "
    "that would have to move for every provider to get what it is due. With few users, even "
    "lists that are drawn from those shares have a shortfall, by chance alone."
)


def audit_page(document: Figures) -> Page:
    counting = exposure.method(each_column(document["providers"]), _LABELS)
    return sections.build_page(
        document,
        kind="Audit of a log",
        about=document["title"] or document["data"]["files"].get("lists", ""),
        subtitle=scope(document),
        opening=[*summary(document), TERMS],
        tone=tone(document),
        headlines=headlines(document),
        body=body(document),
        limits=_LIMITS,
        method=[Section("Method", [_RULE, *counting])],
    )


def scope(block: Figures) -> str:
    first, last = block["covers"]
    days = f"on {first}" if first == last else f"from {first} to {last}"
    lists, users = words.counted(block["lists"], "list"), words.counted(block["users"], "user")
    return f"{lists} for {users}, {days} (UTC)"


def summary(block: Figures) -> list[str]:
    """The first paragraph is the verdict."""
    groupings, overall = block["groupings"], block["all"]
    said = [_gap(spec, groupings[spec]) for spec in findings.by_strength(groupings)]
    if block["clicks"]:
        said.append(
            f"Over all users the click rate is {rate(overall['precision'])}, and "
            f"{words.share(overall['hit_rate'])} of them clicked at least once."
        )
    else:
        said = ["No event belongs to any of these lists, so there is no click rate to compare."]
    floors = [
        f"The floor {quoted(name)} gets {words.share(floor['delivered'])} of the exposure, where "
        f"at least {words.share(floor['asked'])} was asked."
        for name, floor in block["floors"].items()
    ]
    missed = (f"The floor {quoted(name)} is missed." for name in _missed(block))
    said[0] = words.sentences(*missed, said[0])
    return [*said, *map(exposure.standing, each_column(block["providers"])), *floors]


def _missed(block: Figures) -> list[str]:
    return [n for n, f in block["floors"].items() if f["delivered"] < f["asked"] - _FLOOR_SLACK]


def _gap(spec: str, part: Figures) -> str:
    if part["verdict"] != "gap":
        return findings.gap_found(spec, part, _CLICKS)
    gap = part["gap"]
    worst, best = (rate(part["groups"][gap[end]]["precision"]) for end in ("worst", "best"))
    return (
        f"By {spec}, {quoted(gap['worst'])} is served worst, with a click rate of {worst} against "
        f"{best} for {quoted(gap['best'])}. The gap is "
        f"{words.gap_with_interval(gap)}. {findings.grounds(part)}"
    ).strip()


def tone(block: Figures) -> Tone:
    return "warning" if block["verdict"] == "gap" or _missed(block) else "neutral"


def headlines(block: Figures) -> Iterator[Headline]:
    yield Headline("Click rate", rate(block["all"].get("precision")), f"{block['clicks']:,} clicks")
    for spec, part in block["groupings"].items():
        found = words.gap_size(part["gap"]), ""
        if (verdict := part["verdict"]) != "gap":
            size = "unknown" if verdict == "too_little_data" else "not detected"
            found = size, findings.VERDICTS[verdict]
        yield Headline(f"Gap by {spec}", *found)
    yield from exposure.headlines(block["providers"])


def body(block: Figures) -> Iterator[Section]:
    def run(each: Figures) -> str:
        return f"{each['run'][:8]}, {each['variant']}" if each["run"] else "another ranker"

    yield from (_groups(spec, part) for spec, part in block["groupings"].items() if part["groups"])
    if periods := block["periods"]:
        table = _slices(block["period"].capitalize(), periods, lambda each: str(each["start"]))
        yield Section("Over time", [_over_time(block) if periods[1:] else None, table])
    if runs := block.get("runs"):
        yield Section("By run", [_slices("Run", runs, run)])
    if (places := block.get("placements", []))[1:]:
        table = _slices("Placement", places[::-1], lambda each: each["placement"] or "not named")
        yield Section("By placement", [table])
    for each in each_column(block["providers"]):
        yield exposure.section(each, _LABELS)


def _groups(spec: str, part: Figures) -> Section:
    groups, (labels, others) = part["groups"], sections.shown(part, "precision", marked=True)
    columns = {
        "Users": sections.values(groups, "users"),
        "Lists": sections.values(groups, "lists"),
        "Click rate": sections.estimates(groups, "precision", rate),
        "Never clicked": sections.values(groups, "without_feedback", words.share),
    }
    points = [
        (100 * value, bounds and [100 * end for end in bounds])  # type: ignore[operator]
        for value, bounds in sections.points(groups, labels, "precision")
    ]
    panels = [Intervals(_CLICKS.axis("%"), {"fair": points})]
    meaning = "How often each group clicks on what it is shown."
    return Section(
        f"By {spec}", sections.group_parts(part, labels, panels, meaning, columns, others)
    )


def _slices(label: str, blocks: list[Figures], name: Callable[[Figures], str]) -> Table:
    def gap(part: Figures) -> str:
        if (found := part.get("verdict")) == "gap":
            return f"{words.gap_size(part['gap'])}, {quoted(part['gap']['worst'])} lowest"
        return findings.VERDICTS.get(found or "", "expired")

    def row(block: Figures) -> list[str]:
        return [
            name(block),
            *map(gap, block["groupings"].values()),
            f"{block['lists']:,}",
            rate(block["all"].get("precision")),
            *exposure.beside_chance(block["providers"]),
        ]

    gaps = [f"Gap by {spec}" for spec in blocks[0]["groupings"]]
    header = [label, *gaps, "Lists", "Click rate", "Shortfall", "By chance alone"]
    return Table(header, [*map(row, reversed(blocks))], labels=1 + len(gaps))


def _over_time(block: Figures) -> PlotChart:
    days = {date.fromisoformat(str(each["start"])).toordinal(): each for each in block["periods"]}
    dates = Axis("", ticks={day: str(each["start"]) for day, each in days.items()})

    def line(name: str, *path: str, look: str = "") -> Series:
        points = []
        for day, value in days.items():
            for key in path:
                value = (value or {}).get(key)
            points.append((day, value and 100 * value))
        return Series(name, points, look=look)

    panels = []
    for spec, part in block["groupings"].items():
        names = sorted(part["groups"], key=lambda name: -part["groups"][name]["users"])
        lines = [line(n, "groupings", spec, "groups", n, "precision") for n in names[:_MOST_LINES]]
        panels.append(Plot(dates, Axis(f"Click rate by {spec}", "%", from_zero=True), lines))
    if not panels:
        lines = [line("all users", "all", "precision")]
        panels.append(Plot(dates, Axis("Click rate", "%", from_zero=True), lines))
    if block["providers"]:
        chance = line("by chance alone", "providers", "random_shortfall", look="guide")
        lines = [line("shortfall", "providers", "shortfall", look="budget"), chance]
        panels.append(Plot(dates, Axis("Providers' shortfall", "%", from_zero=True), lines))
    return PlotChart(panels, f"One point a {block['period']}, by when lists were shown (UTC).")
