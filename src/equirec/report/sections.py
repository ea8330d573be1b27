"""The page builder, and the tables and charts that reports on ratings and on lists share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from equirec.evaluation.figures import Figures
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.report import findings, words
from equirec.report.layout import (
    Axis,
    Bullets,
    Estimate,
    Facts,
    Headline,
    Intervals,
    Page,
    Part,
    RowChart,
    Section,
    Table,
    Tone,
)

MEASURE_TITLES: dict[str, tuple[str, str]] = {
    "rmse": ("RMSE", "typical error, in rating points"),
    "mae": ("MAE", "mean absolute error"),
    "pearson": ("Pearson", "correlation with the ratings; 1 is perfect"),
    "spearman": ("Spearman", "the same, on ranks"),
    "kendall": ("Kendall", "the same, on pairs in the right order"),
    "r_grp": ("R_grp", "variance of groups' losses; 0 is equal"),
    "r_indv": ("R_indv", "variance of users' losses; 0 is equal"),
    "r_pol": ("R_pol", "how far users lie apart on an item"),
}

RATING_LIMITS = (
    "Equal error is one kind of fairness. It does not make lists equally good, and says nothing "
    "of which items get shown.",
    "Only ratings that people chose to give can be judged. If they differ from the ratings that "
    "people would give to other items, no interval shows it.",
    "A gap shows that groups are served unequally, and not why. Some tastes are harder to predict.",
)


Column = Callable[[str], str]
"""Gives a group's cell, from its name."""
Cell = Callable[[Figures], str]
"""Gives a grouping's cell, from its block."""


def build_page(
    document: Figures,
    *,
    kind: str,
    about: str,
    subtitle: str,
    opening: Iterable[str],
    tone: Tone,
    headlines: Iterable[Headline],
    body: Iterable[Section | None],
    limits: Sequence[str],
    method: Iterable[Section | None],
    use: str = "",
    settings: Figures | None = None,
) -> Page:
    """Every report has this order: what was found, its figures, the data, limits, and the method.

    The first paragraph of `opening` is the verdict. `use` says what became of the data that was
    read. `settings` replace the document's options. Whatever is empty is left out.
    """
    verdict, *summary = filter(None, map(str.strip, opening))
    notes = Bullets(document["notes"]) if document["notes"] else None
    inputs = document.get("inputs", {"period": None, "sha256": {}})
    period = f"The rows are dated {' to '.join(days)} (UTC)." if (days := inputs["period"]) else ""
    options = {**(settings or document["options"]), "version": f"equirec {document['version']}"}
    facts = [(name.replace("_", " "), _setting(value)) for name, value in options.items()]
    facts += [(f"SHA-256 of {name}", digest) for name, digest in inputs["sha256"].items()]
    last = [*filter(None, method), Section("Settings", [Facts(facts)], in_text=False)]
    return Page(
        title=f"{kind}: {about}" if about else kind,
        subtitle=subtitle,
        verdict=verdict,
        summary=summary,
        tone=tone,
        headlines=list(headlines),
        sections=[
            *filter(None, body),
            Section("What was read", [words.sentences(_data_read(document), period, use), notes]),
            Section("Limits", [Bullets(limits)], in_text=False),
            *(replace(section, chapter="Method and measures") for section in last),
        ],
    )


def subject(document: Figures) -> str:
    """What a report is about: its title, or else the names of its files."""
    files = document["data"].get("files", {})
    roles = sorted(files, key=lambda role: role in ("users", "items"))
    return document.get("title") or ", ".join(dict.fromkeys(files[role] for role in roles))


def of_grouping(spec: str, parts: Iterable[Section | None], count: int) -> list[Section]:
    """One grouping's sections, which name it where the report has several."""
    return [
        replace(each, title=f"{each.title}, by {spec}", chapter=f"By {spec}") if count > 1 else each
        for each in filter(None, parts)
    ]


def shown(block: Figures, key: str = "loss", marked: bool = False) -> tuple[dict[str, str], str]:
    """The labels of the groups that fit on a page, by name, and a sentence about any others.

    If `marked`, the labels show the two ends of a gap that was found.
    """
    gap = block["gap"] or {}
    names, others = words.shown_groups(block["groups"], key, always=gap.get("small", ()))
    ends = words.MARKS if marked and gap and block["verdict"] == "gap" else {}
    marks = {gap[end]: mark for end, mark in ends.items()}
    return {name: name + marks.get(name, "") for name in names}, others


def points(groups: Figures, names: Iterable[str], key: str) -> list[Estimate]:
    return [(groups[name][key], groups[name][f"{key}_interval"]) for name in names]


def values(groups: Figures, key: str, style: words.Style = "{:,}".format) -> Column:
    return lambda name: style(groups[name][key])


def estimates(groups: Figures, key: str, style: words.Style = words.number) -> Column:
    return lambda name: words.estimate(groups[name], key, style)


def group_table(
    labels: Mapping[str, str], columns: Mapping[str, Column], caption: str, title: str = ""
) -> Table:
    rows = [[label, *(cell(name) for cell in columns.values())] for name, label in labels.items()]
    return Table(["Group", *columns], rows, caption.strip(), title=title)


def group_parts(
    block: Figures,
    labels: Mapping[str, str],
    panels: Sequence[Intervals],
    meaning: str,
    columns: Mapping[str, Column],
    note: str,
) -> list[Part]:
    """A chart with its `meaning`, a table with its `note`, and which groups are too small."""
    table = group_table(labels, columns, words.sentences("In brackets: 95% intervals.", note))
    return [RowChart([*labels], panels, meaning), table, _small_groups(block)]


def overview(groupings: Figures, further: Mapping[str, Cell], caption: str = "") -> Section:
    """An audit's verdict and gap by each grouping, and `further` columns from its block."""
    names: dict[str, Cell] = {"Verdict": lambda block: findings.VERDICTS[block["verdict"]]}
    if any(map(findings.shows_gap, groupings.values())):
        names["Served worst"] = lambda b: b["gap"]["worst"] if findings.shows_gap(b) else ""

    def gap(block: Figures) -> str:
        size = words.gap_with_interval(block["gap"], "")
        return words.UNKNOWN if block.get("individual") else size

    columns = {**names, "Gap (95% interval)": gap, **further}
    rows = [[spec, *(cell(b) for cell in columns.values())] for spec, b in groupings.items()]
    return Section("Overview", [Table(["Grouping", *columns], rows, caption, 1 + len(names))])


def baseline_table(block: Figures, names: Iterable[str], measure: str) -> Table | None:
    if not (baseline := block.get("baseline")):
        return None
    groups, good = baseline["groups"], "above" if baseline["higher_is_better"] else "below"
    columns = {
        f"{measure}, baseline": values(groups, "before", words.number),
        f"{measure}, now": values(groups, "after", words.number),
        "Change": estimates(groups, "change", words.change),
    }
    caption = f"Both systems on the same data, paired. A change {good} 0 is a gain."
    return group_table({name: name for name in names}, columns, caption, "Against the baseline")


def variants_section(blocks: Figures, measure: findings.Measure, note: str) -> Section:
    """Each group under base, fair and any best. `note` says how its figure was taken."""
    base, key = blocks["base"], measure.key
    groups = {variant: block["groups"] for variant, block in blocks.items()}
    labels, others = shown(base, key)
    first = next(iter(base["groups"].values()))
    columns = {
        k.capitalize(): values(base["groups"], k) for k in ("users", "ratings") if k in first
    }
    for variant, each in groups.items():
        cell = values(each, key, words.number) if variant == "best" else estimates(each, key)
        columns[f"{measure.title}, {variant}"] = cell
    for added in added_measures(base) if "loss" in first else ():
        columns |= {f"{added}, {v}": estimates(groups[v], added) for v in ("base", "fair")}
    series = {variant: points(each, labels, key) for variant, each in groups.items()}
    said = f'"base" is the recommender as it was; "fair" is with the {measure.repair}'
    if "best" in blocks:
        said += '; "best" is the most accurate one found, with no regard for fairness'
    meaning = (
        f"Each group's {measure.name}, with its 95% interval. Equal service would line up the "
        f"marks of one shape.{others}"
    )
    panels = [Intervals(measure.axis(), series)]
    parts = group_parts(base, labels, panels, meaning, columns, note + others)
    return Section(f"Each group's {measure.name}, held out", [f"{said}.", *parts])


def changes_section(
    labels: Mapping[str, str],
    changes: Mapping[str, tuple[Figures, str]],
    further: Mapping[str, Column],
    meaning: str,
    caption: str,
) -> Section:
    """What a repair did to each group. `changes` holds, by title, the groups and their key."""
    panels = [
        Intervals(Axis(title, unit="%"), {"fair": points(groups, labels, key)}, 0)
        for title, (groups, key) in changes.items()
    ]
    columns = {title: estimates(*each, words.change) for title, each in changes.items()}
    table = group_table(labels, {**columns, **further}, caption)
    chart = RowChart([*labels], panels, meaning)
    return Section("What each group gains and gives up", [chart, table])


def measures_table(columns: Mapping[str, Figures], caption: str = "") -> Table:
    """One row for each measure that the first column's block holds."""
    first = next(iter(columns.values()))
    # Counts are whole numbers, so this finds a newly registered measure too.
    extra = [key for key, value in first.items() if isinstance(value, float)]
    keys = [key for key in dict.fromkeys((*MEASURE_TITLES, *extra)) if key in first]
    rows = [
        [*MEASURE_TITLES.get(key, (key, "")), *(words.number(b[key]) for b in columns.values())]
        for key in keys
    ]
    return Table(["Measure", "Meaning", *columns], rows, caption, labels=2)


def added_measures(block: Figures) -> list[str]:
    """The groups' measures that have no place of their own on a page."""
    first, known = next(iter(block["groups"].values())), ("loss", "rmse", "mean_error", "mae")
    return [key for key in words.estimated(first) if key not in known]


def _small_groups(block: Figures) -> str:
    """Names the groups that have too little data, and says what follows from that."""
    small = [name for name, group in block["groups"].items() if not group["enough_data"]]
    if not small:
        return ""
    members = block.get("members", "users")
    said = f"Too few {members} for an interval (under {MIN_MEMBERS}): {words.listed(small)}."
    if not (block["gap"] and block["gap"]["interval"]):
        return said
    return f"{said} Such a group counts in the gap only if it is served worse than chance explains."


def weighting(options: Figures, members: str = "users") -> str:
    """What intervals rest on, and why groups' RMSEs need not lie around the overall one."""
    once = f" Here each {members[:-1]} counts once; in the overall RMSE, each rating does."
    is_once = options["group_loss"] != "ratings"
    return f"They come from resampling {members}.{once * is_once}"


def _data_read(document: Figures) -> str:
    data = document["data"]
    users, items = f"{data['users']:,} users", f"{data['items']:,} items"
    if "lists" in data:
        tables = [f"{data['lists']:,} places in lists"] * bool(data["lists"])
        tables += [f"{data[key]:,} pairs of {key}" for key in ("history", "feedback") if data[key]]
        files = f", from {', '.join(dict.fromkeys(data['files'].values()))}" * bool(data["files"])
        together = f"In all tables together, there are {users} and {items}."
        return f"{words.joined(tables)}{files}. {together}"
    feedback = "feedback ratings" if document["command"] == "run" else "predictions"
    counts = ((data["ratings"], "ratings"), (data["feedback"], feedback))
    read = " and ".join(f"{count:,} {name}" for count, name in counts if count)
    low, high = data["scale"]
    source = "as declared" if data["scale_declared"] else "as found in the data"
    return f"{read}, of {items} by {users}, on a scale of {low:g} to {high:g} ({source})."


def _setting(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)
