"""The tables and charts of one system's lists."""

from collections.abc import Mapping
from dataclasses import replace

from equirec.evaluation.figures import Figures
from equirec.report import charts, findings, words
from equirec.report.layout import (
    Axis,
    Bars,
    Bullets,
    Intervals,
    Part,
    Plot,
    PlotChart,
    RowChart,
    Section,
    Series,
    Table,
)
from equirec.report.shared_sections import marked_groups, small_groups
from equirec.report.top_n import sentences
from equirec.report.top_n.sentences import fine_share, measure_name, measure_title

_FURTHEST_SHOWN = 5
_NOT_MEASURES = ("like_for_like", "popularity_lift")
_CONTROLS = {
    "feedback": "Like for like is each group's mean at an equal number of feedback items.",
    "history": "Like for like is each group's mean at an equal length of history.",
}


def overview(block: Figures) -> Section | None:
    rows = [
        [
            spec,
            findings.VERDICTS[part["verdict"]],
            part["gap"]["worst"] if part["verdict"] == "gap" else "",
            words.gap_with_interval(part["gap"]),
            words.gap_size(part["raw"]["gap"]),
            words.p_value(part["gap_p_value"]),
        ]
        for spec, part in block["groupings"].items()
    ]
    if not rows or not sentences.is_judged(block):
        return None
    header = ["Grouping", "Verdict", "Served worst", "Gap (95% interval)", "Raw gap", "Evidence"]
    caption = (
        f"Gaps are in {measure_name(block)}. The raw gap does not hold activity equal. "
        + findings.p_meaning(len(rows))
    )
    return Section("Overview", [Table(header, rows, caption, labels=3)])


def grouping_section(spec: str, block: Figures) -> Section:
    part = block["groupings"][spec]
    groups, is_judged = part["groups"], sentences.is_judged(block)
    key = "like_for_like" if is_judged and part["comparable"] else "users"
    labels, others = marked_groups(part, key)
    names = list(labels)
    parts: list[Part | None] = []
    if is_judged:
        parts += [
            _quality_chart(part, names, block),
            _quality_table(part, labels, block, others),
            small_groups(part),
            _measures_table(groups, names, block),
        ]
    if "baseline" in part:
        title = measure_title(block["measure"], block["click_rate"])
        table = findings.baseline_table(part["baseline"], names, title)
        parts.append(replace(table, title="Against the baseline"))
    return Section(f"By {spec}", [*parts, _reach_table(groups, names)])


def overall_section(block: Figures) -> Section:
    overall, parts = {"All users": block["all"]}, []
    if sentences.is_judged(block):
        parts.append(_measures_table(overall, [*overall], block))
    return Section("All users together", [*parts, _reach_table(overall, [*overall])])


def providers_section(figures: Figures | None, systems: Figures | None = None) -> Section | None:
    """`systems` are the ProviderFigures to compare, by label; by default, any baseline's."""
    if figures is None:
        return None
    noun = sentences.provider_noun(figures)
    if systems is None:
        earlier = {"Baseline": figures["baseline"]} if "baseline" in figures else {}
        systems = {"These lists": figures, **earlier}
    rows = [
        [
            label,
            words.share(each["shortfall"]),
            words.share(each["random_shortfall"]),
            words.decimal(each["gini"]),
            f"{each['never_shown']:,} of {each['count']:,}",
            words.share(each["never_shown_target"]),
        ]
        for label, each in systems.items()
    ]
    header = [
        "Lists",
        "Shortfall",
        "Shortfall at random",
        "Gini",
        "Never shown",
        "Due to the unshown",
    ]
    caption = (
        f"Each {noun} is due {sentences.TARGETS[figures['target']]}. A place in a list is worth "
        "1 / log2(rank + 1). The shortfall is the part of all exposure that would have to move; "
        "places cannot be split, so even lists drawn at random from the targets have some. Gini is "
        f"0 if all {noun}s are shown alike; the targets' own is "
        f"{words.decimal(figures['target_gini'])}."
    )
    return Section(
        f"Exposure by {figures['spec']}",
        [
            Table(header, rows, caption),
            lorenz_chart(systems),
            *_furthest(figures),
            _unshown(figures),
        ],
    )


def data_section(document: Figures) -> Section:
    data = document["data"]
    tables = [f"{data['lists']:,} places in lists"] * bool(data["lists"])
    tables += [f"{data[key]:,} pairs of {key}" for key in ("history", "feedback") if data[key]]
    read = words.joined(tables)
    if data["files"]:
        read += f", from {', '.join(dict.fromkeys(data['files'].values()))}"
    return Section(
        "What was read",
        [
            f"{read}. In all tables together, there are {data['users']:,} users and "
            f"{data['items']:,} items.",
            Bullets(document["notes"]) if document["notes"] else None,
        ],
    )


def lorenz_chart(systems: Mapping[str, Figures]) -> PlotChart | None:
    """One curve for each system's ProviderFigures, which must share their providers."""
    first = next(iter(systems.values()))
    if first["count"] < 3:
        return None

    def curve(figures: Figures, key: str) -> list[tuple[float | None, float | None]]:
        lorenz = figures["lorenz"]
        return [(100 * x, 100 * y) for x, y in zip(lorenz["providers"], lorenz[key], strict=True)]

    series = [Series(label, curve(each, "exposure"), "curve") for label, each in systems.items()]
    if first["target"] != "equal":
        series.append(Series("Targets", curve(first, "target"), "curve", look="budget"))
    series.append(Series("Equal shares", [(0, 0), (100, 100)], "curve", look="guide"))
    nouns = f"{sentences.provider_noun(first)}s"
    x = Axis(f"Share of {nouns}, from the smallest", unit="%")
    return PlotChart(
        [Plot(x, Axis("Their share of all exposure", unit="%"), series)],
        f"The Lorenz curve: the further it sags, the more of the exposure goes to a few {nouns}.",
    )


def _furthest(figures: Figures) -> list[Part]:
    entries = [*figures["below"][:_FURTHEST_SHOWN], *figures["above"][:_FURTHEST_SHOWN][::-1]]
    if not entries:
        return []
    noun, names = sentences.provider_noun(figures), [*map(sentences.provider_name, entries)]
    series = {
        label: [100 * entry[key] for entry in entries]
        for label, key in (("Exposure", "share"), ("Target", "target"))
    }
    has_items = noun != "item"
    rows = [
        [
            name,
            "below" if entry["share"] < entry["target"] else "above",
            *[f"{entry['items']:,}"] * has_items,
            fine_share(entry["share"]),
            fine_share(entry["target"]),
        ]
        for name, entry in zip(names, entries, strict=True)
    ]
    header = [noun.capitalize(), "Against target", *["Items"] * has_items, "Exposure", "Target"]
    caption = f"The {noun}s furthest below their target, and those furthest above it."
    return [
        RowChart(names, [Bars(Axis("Share of all exposure", unit="%"), series)], caption),
        Table(header, rows, labels=2),
    ]


def _unshown(figures: Figures) -> Table | None:
    """Left out where the table of those furthest below their target names the same ones."""
    entries, noun = figures["unshown"], sentences.provider_noun(figures)
    if all(entry in figures["below"][:_FURTHEST_SHOWN] for entry in entries[:_FURTHEST_SHOWN]):
        return None
    rows = [[sentences.provider_name(entry), fine_share(entry["target"])] for entry in entries]
    never = figures["never_shown"]
    caption = f"Of all {never:,}, these are due the most." * (never > len(rows))
    return Table([noun.capitalize(), "Target"], rows, caption, title="Never shown")


def _quality_chart(part: Figures, names: list[str], block: Figures) -> RowChart:
    groups, name = part["groups"], measure_name(block)
    series = {"Raw mean": charts.points(groups, names, block["measure"])}
    if _is_adjusted(part):
        series = {"Like for like": charts.points(groups, names, "like_for_like"), **series}
    axis = Axis(f"{words.capitalised(name)} (right is better)")
    return RowChart(names, [Intervals(axis, series)], "How good each group's lists are.")


def _quality_table(part: Figures, labels: Mapping[str, str], block: Figures, others: str) -> Table:
    groups, measure = part["groups"], block["measure"]
    title = measure_title(measure, block["click_rate"])
    estimates = {title: measure}
    if _is_adjusted(part):
        estimates = {f"{title}, like for like": "like_for_like", f"{title}, raw": measure}
    has_popular = "popular" in block["all"]
    rows = [
        [
            labels[name],
            f"{groups[name]['users']:,}",
            *(words.estimate(groups[name], key) for key in estimates.values()),
            *([words.number(groups[name]["popular"])] if has_popular else []),
        ]
        for name in labels
    ]
    header = ["Group", "Users", *estimates, *["Popular list, raw"] * has_popular]
    if not part["comparable"]:
        control = "The groups differ too far in activity to be compared like for like."
    elif part["controlled_for"]:
        control = _CONTROLS[part["controlled_for"]]
    else:
        control = sentences.no_control(block) if part["gap"] else ""
    return Table(header, rows, f"In brackets: 95% intervals. {control}{others}".rstrip())


def _measures_table(groups: Figures, names: list[str], block: Figures) -> Table:
    """Of clicks on the lists, NDCG and recall say little: each click is a hit."""
    hidden = {*_NOT_MEASURES, *(("ndcg", "recall") if block["click_rate"] else ())}
    keys = [k for k in words.estimated(block["all"]) if k not in hidden or k == block["measure"]]
    rows = [[name, *(words.give_or_take(groups[name], key) for key in keys)] for name in names]
    header = ["Group", *(measure_title(key, block["click_rate"]) for key in keys)]
    return Table(
        header,
        rows,
        f"Raw means at {block['n']} places, with their 95% margins.",
        title="Every measure",
    )


def _reach_table(groups: Figures, names: list[str]) -> Table:
    """Who has lists and feedback, and how popular their items are."""
    first, captions = groups[names[0]], []
    columns = {"With a list": lambda group: f"{group['listed']:,}"}
    if "without_feedback" in first:
        columns |= {
            "No feedback": lambda group: words.share(group["without_feedback"]),
            "No list": lambda group: f"{group['without_list']:,}",
            "Feedback a user": lambda group: _tenths(group["feedback_per_user"]),
        }
        captions.append(
            "No feedback is the share of those with a list who chose nothing; no list counts those "
            "who chose something and had none."
        )
    if "popularity_lift" in first:
        columns["Popularity bias"] = lambda g: words.estimate(g, "popularity_lift", words.change)
        captions.append(
            "Popularity bias is how much more popular the listed items are than the users' own."
        )
    rows = [[name, *(cell(groups[name]) for cell in columns.values())] for name in names]
    return Table(["Group", *columns], rows, " ".join(captions), title="Users and their items")


def _is_adjusted(part: Figures) -> bool:
    return bool(part["controlled_for"] and part["comparable"])


def _tenths(value: float | None) -> str:
    return words.UNKNOWN if value is None else f"{value:,.1f}"
