"""What a report says of providers and floors: its sentences, tables and charts.

`figures` are ProviderFigures. Those of 0.2.0 have neither `below_target` nor `change`.
"""

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from equirec.evaluation.figures import Figures, each_column
from equirec.report import words
from equirec.report.layout import (
    Axis,
    Bars,
    Headline,
    Part,
    Plot,
    PlotChart,
    RowChart,
    Section,
    Series,
    Table,
)
from equirec.report.words import quoted

_LABELS = ("base", "fair")
_TARGETS = {
    "demand": "its share of what users chose",
    "catalogue": "its share of the catalogue",
    "equal": "an equal share",
}
_ROWS = 4  # Twice this many rows stay unfolded on a phone.
_UNSHOWN_NAMED = 3
_LEAST_RISE = 0.005
_MOVES = {"rose": "move further from", "fell": "come closer to", "stayed": "come no closer to"}


def trend(figures: Figures) -> str:
    """What the shortfall did, as far as a reader can see."""
    before, after = figures.get("baseline", figures)["shortfall"], figures["shortfall"]
    if words.share(before) == words.share(after) or 0 < after - before < _LEAST_RISE:
        return "stayed"
    return "fell" if after < before else "rose"


def harm(figures: Figures | None) -> str:
    """What the shortfalls did, if any of them rose."""
    has_risen = "rose" in map(trend, each_column(figures))
    return against_baseline(figures) if figures and has_risen else ""


def against_baseline(figures: Figures) -> str:
    ways, moves = [*map(trend, each_column(figures))], []
    for each, went in zip(each_column(figures), ways, strict=True):
        before, after = (words.share(side["shortfall"]) for side in (each["baseline"], each))
        sizes = f"from {before} to {after}"
        if went == "stayed":
            sizes = f"{'at' if before == after else 'near'} {before}"
        moves.append(f"by {each['spec']} {went} {sizes}")
    who = "Providers" if len(set(ways)) == 1 else "Some providers"
    moved = next(said for went, said in _MOVES.items() if went in ways)
    return f"{who} {moved} the exposure that they are due: the shortfall {words.joined(moves)}."


def meaning(figures: Figures | None) -> str:
    if not figures:
        return ""
    counted = "over users' expected visits" if figures.get("over_visits") else "once for each user"
    return (
        f"Exposure is a share of the places in all lists, with each list counted {counted}. A "
        f"provider's target is {_TARGETS[figures['target']]}, and the shortfall is the part of "
        "all exposure that would have to move for every target to be met."
    )


def standing(figures: Figures) -> str:
    """The shortfall against chance, who is never shown, and who is furthest below target."""
    noun = _noun(figures)
    by, due = f"By {figures['spec']}", f"each {noun} {_TARGETS[figures['target']]}"
    if not figures["below"]:
        return f"{by}, the lists give {due}."
    first, *others = figures["below"]
    is_tied = any(o["target"] - o["share"] == first["target"] - first["share"] for o in others)
    furthest = "Among the furthest below their" if is_tied else "Furthest below its"
    return (
        f"{by}, {words.share(figures['shortfall'])} of all exposure would have to move to give "
        f"{due}; with lists drawn at random from those shares, "
        f"{words.share(figures['random_shortfall'])} would. {_never_shown(figures)}"
        f"{furthest} target is {quoted(_name(first))}, with "
        f"{_fine_share(first['share'])} against {_fine_share(first['target'])}."
    )


def beside_chance(figures: Figures | None) -> list[str]:
    """Two cells: the shortfall, and that of lists drawn at random."""
    return [words.share((figures or {}).get(key)) for key in ("shortfall", "random_shortfall")]


def gains_and_losses(figures: Figures) -> str:
    """Against the baseline."""
    by = f" by {figures['spec']}" * (_noun(figures) != "item")
    said = f"There are {figures['count']:,} {_noun(figures)}s{by}."
    change = figures.get("change", {})
    for key, verb in (("gained", "gain"), ("lost", "lose")):
        for most in change.get(f"most_{key}", [])[:1]:
            who = quoted(_name(most))
            sizes = f"from {_fine_share(most['baseline_share'])} to {_fine_share(most['share'])}"
            said += (
                f" {change[key]:,} {verb} exposure, most of all {who}, {sizes}."
                if change[key] > 1
                else f" Only {who} {verb}s exposure, {sizes}."
            )
    said += " No exposure moves." * (change.get("gained") == 0)
    for key, state in (("below_target", "below target"), ("never_shown", "never shown")):
        if key in figures:
            before, after = figures["baseline"][key], figures[key]
            way = "stays at" if before == after else f"goes from {before:,} to"
            said += f" The number {state} {way} {after:,}."
    return said


def headlines(figures: Figures | None) -> Iterator[Headline]:
    def moved(each: Figures, key: str, style: Callable[[Any], str] = "{:,}".format) -> str:
        return " → ".join(style(side[key]) for side in _systems(each).values())

    for each in each_column(figures):
        shortfall = moved(each, "shortfall", words.share)
        yield Headline(f"Shortfall by {each['spec']}", shortfall, "of all exposure is misplaced")
    for each in each_column(figures)[:1]:
        among, never = f"of {each['count']:,}", moved(each, "never_shown")
        if "below_target" in each:
            label = f"{_noun(each).capitalize()}s below target"
            yield Headline(label, moved(each, "below_target"), f"{among}; never shown: {never}")
        else:
            yield Headline("Never shown", never, f"{among} {_noun(each)}s")


def section(figures: Figures, labels: Sequence[str] = _LABELS) -> Section:
    keys = {"Below target": "below_target", "Never shown": "never_shown"}
    keys = {title: key for title, key in keys.items() if key in figures}
    rows = [
        [label, words.share(side["shortfall"]), *(f"{side[key]:,}" for key in keys.values())]
        for label, side in _systems(figures, labels).items()
    ]
    caption = f"Each of the {figures['count']:,} is due {_TARGETS[figures['target']]}."
    caption += " Below target means under nine tenths of that." * ("below_target" in figures)
    parts: list[Part | None] = [Table(["Lists", "Shortfall", *keys], rows, caption)]
    below = figures["below"][:_ROWS]
    if (change := figures.get("change")) and change["gained"]:
        entries = [*change["most_gained"][:_ROWS], *change["most_lost"][:_ROWS][::-1]]
        shares = dict(zip(labels, ("baseline_share", "share"), strict=True))
        parts += _shares(figures, entries, shares, "Who gains and who loses most")
        parts += _shares(figures, below, {labels[1]: "share"}, "Furthest below target")[1:]
    else:
        entries = [*below, *figures["above"][:_ROWS][::-1]]
        parts += _shares(figures, entries, {"Exposure": "share"}, "Furthest from target")
    # Left out where the table of those furthest below their target names the same ones.
    if any(entry not in below for entry in figures["unshown"][:_ROWS]):
        title = "Never shown" + ", and due the most" * (figures["never_shown"] > _ROWS)
        parts += _shares(figures, figures["unshown"][:_ROWS], {}, title)[1:]
    return Section(f"Exposure by {figures['spec']}", parts)


def method(each: list[Figures], labels: Sequence[str] = _LABELS) -> Iterator[Part | None]:
    """How exposure is counted in each column, and how unequal it is."""
    for figures in each:
        systems = _systems(figures, labels)
        ginis = (f"{words.decimal(side['gini'])} for {name}" for name, side in systems.items())
        yield (
            f"By {figures['spec']}, a place in a list is worth 1 / log2(rank + 1). Places cannot "
            "be split, so even lists drawn at random from the targets have a shortfall of "
            f"{words.share(figures['random_shortfall'])}. The Gini index, which is 0 if all are "
            f"shown alike, is {', '.join(ginis)} and {words.decimal(figures['target_gini'])} for "
            f"the targets. Those never shown are due {words.share(figures['never_shown_target'])}."
        )
        yield _lorenz_chart(figures, systems)


def is_missed(floor: Figures) -> bool:
    return bool(round(floor["asked"] - floor["delivered"], 3) > 0)


def floor(name: str, floors: Figures, cost_in: str) -> str:
    """What one floor got and what that costs; if it was missed, by how much and why."""
    each = floors[name]
    keys = ("asked", "base", "delivered", "reachable")
    asked, base, got, most = (words.share(each[key]) for key in keys)
    said = (
        f"{quoted(name)} was to get at least {asked} of the exposure. It gets {got}, against "
        f"{base} under the base"
    )
    if not is_missed(each):
        cost = words.share(each["cost"])
        return f"{said}. Meeting this floor alone costs an estimated {cost} of {cost_in}."
    if each["reachable"] < each["asked"]:
        why = f"The candidates hold too few such items: with all of them first, it would get {most}"
    else:
        cause = "other floors pushed it down" if len(floors) > 1 else "no order came nearer"
        why = f"The candidates would allow {most}, but {cause}"
    return f"{said}. That is {100 * (each['asked'] - each['delivered']):.1f} points short. {why}."


def _systems(figures: Figures, labels: Sequence[str] = _LABELS) -> dict[str, Figures]:
    sides = zip(labels, (figures.get("baseline"), figures), strict=True)
    return {label: side for label, side in sides if side}


def _shares(
    figures: Figures, entries: Sequence[Figures], keys: dict[str, str], title: str
) -> list[Part]:
    """A chart and a table of some providers' shares, beside their targets."""
    keys, names = keys | {"Target": "target"}, [*map(_name, entries)]
    series = {label: [100 * entry[key] for entry in entries] for label, key in keys.items()}
    shares = ([_fine_share(entry[key]) for key in keys.values()] for entry in entries)
    rows = [[name, *row] for name, row in zip(names, shares, strict=True)]
    header = [_noun(figures).capitalize(), *keys]
    chart = RowChart(names, [Bars(Axis("Share of all exposure", unit="%"), series)], f"{title}.")
    return [chart, Table(header, rows, title=title)] if entries else []


def _lorenz_chart(figures: Figures, systems: Figures) -> PlotChart | None:
    if figures["count"] < 3:
        return None

    def curve(each: Figures, key: str) -> list[tuple[float | None, float | None]]:
        lorenz = each["lorenz"]
        return [(100 * x, 100 * y) for x, y in zip(lorenz["providers"], lorenz[key], strict=True)]

    series = [Series(label, curve(each, "exposure"), "curve") for label, each in systems.items()]
    if figures["target"] != "equal":
        series.append(Series("Targets", curve(figures, "target"), "curve", look="budget"))
    series.append(Series("Equal shares", [(0, 0), (100, 100)], "curve", look="guide"))
    nouns = f"{_noun(figures)}s"
    x = Axis(f"Share of {nouns}, from the smallest", unit="%")
    return PlotChart(
        [Plot(x, Axis("Their share of all exposure", unit="%"), series)],
        f"The Lorenz curve: the further it sags, the more of the exposure goes to a few {nouns}.",
    )


def _never_shown(figures: Figures) -> str:
    if not (never := figures["never_shown"]):
        return ""
    names = [*map(_name, figures["unshown"][:_UNSHOWN_NAMED])]
    return (
        f"{never:,} of {figures['count']:,} {_noun(figures)}s "
        f"{'is' if never == 1 else 'are'} never shown"
        f"{', among them' if never > len(names) else ':'} {words.listed(names)}. "
    )


def _noun(figures: Figures) -> str:
    return "item" if figures["spec"].strip().lower() == "item" else "provider"


def _name(entry: Figures) -> str:
    return f"{entry['name']} ({entry['provider']})" if entry["name"] else entry["provider"]


def _fine_share(value: float) -> str:
    """A share in percent, with two significant digits even among thousands of providers."""
    if value >= 0.01:
        return words.share(value)
    return f"{Decimal(f'{100 * value:.2g}'):f}%"
