"""What is said of an experiment. `figures` are those of the service's reply."""

from collections.abc import Iterator

from equirec.evaluation.experiment import LEAST_EFFECT
from equirec.evaluation.figures import Figures
from equirec.report import words
from equirec.report.layout import Axis, Intervals, Page, RowChart, Section, Table, Tone
from equirec.report.lists import exposure
from equirec.report.lists.log_page import TERMS
from equirec.report.words import quoted

_LOPSIDED = (
    "The split is lopsided: the arms have other numbers of users than their shares can explain. "
    "Find out why some lists are missing from the log before you trust any effect."
)
_TONES: dict[str, Tone] = {"better": "good", "worse": "warning", "undecided": "neutral"}


def summary(figures: Figures) -> list[str]:
    """The first paragraph is the verdict."""
    control, effects = next(iter(figures["arms"])), figures["effects"]
    verdicts = (_overall(name, control, each) for name, each in effects.items())
    said = [words.sentences(_LOPSIDED * figures["lopsided"], *verdicts)]
    if (needed := figures["users_needed"]) and figures["status"] == "running":
        is_small = all(abs(each["percent"] or 0) < LEAST_EFFECT for each in effects.values())
        size = f"{LEAST_EFFECT:g}%" if is_small else "the measured size"
        said.append(f"An effect of {size} would take about {needed:,} more users to decide.")
    for name, each in effects.items():
        said += _by_group(name, each)
        sides = [figures["arms"][arm]["providers"] for arm in (name, control)]
        if all(sides) and sides[0]["spec"] == sides[1]["spec"]:
            own, other = (words.share(side["shortfall"]) for side in sides)
            said.append(
                f"Providers: By {sides[0]['spec']}, the shortfall is {own} in {quoted(name)}, "
                f"against {other} in {quoted(control)}."
            )
    return said


def _overall(name: str, control: str, effect: Figures) -> str:
    if effect["verdict"] == "undecided" and not effect["interval"]:
        return f"There are too few clicks to compare {quoted(name)} with {quoted(control)}."
    found = {
        "undecided": "does not clearly differ from",
        "better": "is better than",
        "worse": "is worse than",
    }
    said = f"{quoted(name)} {found[effect['verdict']]} {quoted(control)}"
    if effect["percent"] is None:
        return f"{said}, which has no clicks."
    size, bounds = words.change(effect["percent"]), words.span(effect["interval"], words.change)
    return f"{said}: the effect on the click rate is {size} (95% interval {bounds})."


def _by_group(name: str, effect: Figures) -> Iterator[str]:
    for spec, groups in effect["groups"].items():
        decided = {group: each for group, each in groups.items() if each["verdict"] != "undecided"}
        moves = [f"{e['verdict']} for {quoted(group)} ({_size(e)})" for group, e in decided.items()]
        said = "no group's effect is decided."
        if moves:
            said = f"{quoted(name)} is {words.joined(moves)}."
        if gap := effect["gaps"][spec]:
            way = gap["verdict"]
            found = "which chance can explain" if way == "undecided" else f"so the gap {way}"
            said += (
                f" The lead of {quoted(gap['best'])} over {quoted(gap['worst'])} goes from "
                f"{words.percent(gap['control'])} to {words.percent(gap['arm'])}, {found}."
            )
        if unknown := [
            g for g, each in groups.items() if not each["interval"] and g not in decided
        ]:
            said += f" There are too few clicks to judge {words.listed(unknown)}."
        yield f"Groups: By {spec}, {said}"


def _size(effect: Figures, with_interval: bool = False) -> str:
    if effect["percent"] is None and effect["verdict"] == "better":
        return "the control has no clicks"
    if with_interval:
        return words.with_interval(effect["percent"], effect["interval"], words.change)
    return words.change(effect["percent"])


def experiment_page(figures: Figures) -> Page:
    verdict, *said = figures["summary"]
    arms = [
        [
            name,
            f"{arm['run'][:8]}, {arm['variant']}",
            words.percent(arm["share"]),
            *(f"{arm[count]:,}" for count in ("users", "lists")),
            words.rate(arm["click_rate"]),
            *exposure.beside_chance(arm["providers"]),
        ]
        for name, arm in figures["arms"].items()
    ]
    header = ["Arm", "Run", "Share", "Users", "Lists", "Click rate", "Shortfall", "By chance alone"]
    is_harmed = any(
        group["verdict"] == "worse"
        for each in figures["effects"].values()
        for groups in each["groups"].values()
        for group in groups.values()
    )
    return Page(
        title=" against ".join(reversed(figures["arms"])),
        verdict=verdict,
        summary=[*said, TERMS],
        tone="warning" if figures["lopsided"] or is_harmed else _TONES[figures["verdict"]],
        sections=[
            Section("The arms", [Table(header, arms, "The first is the control.", labels=2)]),
            *(_effects(name, each) for name, each in figures["effects"].items()),
        ],
    )


def _effects(name: str, effect: Figures) -> Section:
    each = {"All users": effect} | {
        f"{group} ({spec})": own
        for spec, groups in effect["groups"].items()
        for group, own in [*groups.items()][: words.MAX_GROUPS_SHOWN]
    }
    points = [(own["percent"], own["interval"]) for own in each.values()]
    panel = Intervals(Axis("Change in click rate", unit="%"), {"fair": points}, 0)
    rows = [[who, own["verdict"], _size(own, with_interval=True)] for who, own in each.items()]
    caption = "These 95% intervals stay valid however often you look, so they are wider than usual."
    table = Table(["Users", "Verdict", "Change in click rate"], rows, caption, labels=2)
    chart = RowChart([*each], [panel], "Against the control. Right of 0 is better.")
    return Section(f"The effect of {name}", [chart, table])
