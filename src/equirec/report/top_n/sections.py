"""The tables and charts of one system's lists."""

from collections.abc import Mapping
from dataclasses import replace

from equirec.evaluation.figures import Figures
from equirec.report import charts, findings, words
from equirec.report.layout import Axis, Bullets, Intervals, Part, RowChart, Section, Table
from equirec.report.shared_sections import marked_groups, small_groups
from equirec.report.top_n import sentences
from equirec.report.top_n.sentences import measure_name, measure_title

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
