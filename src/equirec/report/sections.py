"""What the reports of runs and of audits both say."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from equirec.evaluation.figures import Figures
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.report import words
from equirec.report.documents import Provenance
from equirec.report.layout import Axis, Bullets, Estimate, Facts, Plot, Section, Series, Table

MEASURES = {
    "rmse": ("RMSE", "typical error, in rating points"),
    "mae": ("MAE", "mean absolute error"),
    "pearson": ("Pearson", "correlation with the ratings; 1 is perfect"),
    "spearman": ("Spearman", "the same, on ranks"),
    "kendall": ("Kendall", "the same, on pairs in the right order"),
    "r_grp": ("R_grp", "variance of groups' losses; 0 is equal"),
    "r_indv": ("R_indv", "variance of users' losses; 0 is equal"),
    "r_pol": ("R_pol", "how far users lie apart on an item"),
}

LIMITS = (
    "Equal error is one kind of fairness. It does not make lists equally good, and says nothing "
    "of which items get shown.",
    "Only ratings that people chose to give can be judged. If they differ from the ratings that "
    "people would give to other items, no interval shows it.",
    "A gap shows that groups are served unequally, and not why. Some tastes are harder to predict.",
)


def measures_table(columns: Mapping[str, Figures], caption: str = "") -> Table:
    """One row for each measure that the first column's block holds."""
    first = next(iter(columns.values()))
    # Counts are whole numbers, so this finds a newly registered measure too.
    extra = [key for key, value in first.items() if isinstance(value, float)]
    rows = [
        [*MEASURES.get(key, (key, "")), *(words.number(block[key]) for block in columns.values())]
        for key in dict.fromkeys((*MEASURES, *extra))
        if key in first
    ]
    return Table(["Measure", "Meaning", *columns], rows, caption, labels=2)


def added_measures(block: Figures) -> list[str]:
    """The groups' measures that have no place of their own on a page."""
    known = ("loss", "rmse", "mean_error", "mae")
    return [
        key for key in words.estimated(next(iter(block["groups"].values()))) if key not in known
    ]


def marked_groups(block: Figures, key: str = "loss") -> tuple[dict[str, str], str]:
    """As `words.shown_groups`, with a label for each name that marks the ends of a gap found."""
    gap: Figures = block["gap"] if block["verdict"] == "gap" and block["gap"] else {}
    names, others = words.shown_groups(block["groups"], key, always=gap.get("small", ()))
    marks = {gap.get(end): mark for end, mark in words.MARKS.items()}
    return {name: name + marks.get(name, "") for name in names}, others


def small_groups(block: Figures, members: str = "users") -> str:
    """Names the groups that have too little data, and says what follows from that."""
    small = [name for name, group in block["groups"].items() if not group["enough_data"]]
    if not small:
        return ""
    said = f"Too few {members} for an interval (under {MIN_MEMBERS}): {words.listed(small)}."
    if not (block["gap"] and block["gap"]["interval"]):
        return said
    return f"{said} Such a group counts in the gap only if it is served worse than chance explains."


def extremes(block: Figures) -> str:
    """Such as `"F" is served worst (RMSE 0.880) and "M" best (0.841)`."""
    worst, best = (block["gap"][end] for end in ("worst", "best"))
    high, low = (words.number(block["groups"][name]["rmse"]) for name in (worst, best))
    if block["gap"]["percent"] == 0:
        return f"the groups are served alike (RMSE {high})"
    return (
        f"{words.quoted(worst)} is served worst (RMSE {high}) and {words.quoted(best)} best ({low})"
    )


def caveat(block: Figures, detected: bool) -> str:
    """Explains a verdict that seems to contradict the interval beside it."""
    bounds = block["gap"]["interval"]
    if not bounds or detected == (bounds[0] > 0):
        return ""
    if detected:
        return " The verdict draws on more evidence than this one interval, which starts at 0."
    return " The verdict rests on a test of its own, which is stricter than this interval."


def subject(document: Figures) -> str:
    """What a report is about: its title, or else the names of its files."""
    files = document["data"].get("files", {})
    roles = sorted(files, key=lambda role: role in ("users", "items"))
    return document.get("title") or ", ".join(dict.fromkeys(files[role] for role in roles))


def data_section(document: Provenance, use: str) -> Section:
    data = document["data"]
    feedback = "feedback ratings" if document["command"] == "run" else "predictions"
    tables = ((data["ratings"], "ratings"), (data["feedback"], feedback))
    read = " and ".join(f"{count:,} {name}" for count, name in tables if count)
    low, high = data["scale"]
    source = "as declared" if data["scale_declared"] else "as found in the data"
    return Section(
        "What was read",
        [
            f"{read}, of {data['items']:,} items by {data['users']:,} users, on a scale of "
            f"{low:g} to {high:g} ({source}). {use}",
            Bullets(document["notes"]) if document["notes"] else None,
        ],
    )


def weighting(document: Provenance, members: str = "users") -> str:
    """Why groups' RMSEs need not lie around the overall one."""
    if document["options"]["group_loss"] == "ratings":
        return ""
    return f" Here each {members[:-1]} counts once; in the overall RMSE, each rating does."


def settings_section(options: Figures, version: str) -> Section:
    settings = {**options, "version": f"equirec {version}"}
    cells = [(name.replace("_", " "), _setting(value)) for name, value in settings.items()]
    return Section("Settings", [Facts(cells)], in_text=False)


def as_method(*sections: Section) -> list[Section]:
    """How the figures came about, and those that only a formula explains. These end a page."""
    return [replace(section, chapter="Method and measures") for section in sections]


def limits_section(*limits: str) -> Section:
    return Section("Limits", [Bullets(list(limits))], in_text=False)


def _setting(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)


def points(groups: Figures, names: Sequence[str], key: str) -> list[Estimate]:
    return [(groups[name][key], groups[name][f"{key}_interval"]) for name in names]


def trade_off(blocks: Figures, others: Sequence[Figures]) -> Plot:
    """R_grp against RMSE: the choices made, the path from fair to best, and harm budgets."""

    def places(*entries: Figures) -> list[tuple[float | None, float | None]]:
        return [(entry["rmse"], entry["r_grp"]) for entry in entries]

    def of_kind(kind: str) -> list[Figures]:
        return sorted((o for o in others if o["kind"] == kind), key=lambda other: other["setting"])

    series = [Series(variant, places(block), "marks") for variant, block in blocks.items()]
    if "best" in blocks and (path := of_kind("path")):
        line = places(blocks["fair"], *path, blocks["best"])
        series.append(Series("between fair and best", line, "curve", look="guide"))
    if budgets := of_kind("budget"):
        labels = [f"{budget['setting']:g}%" for budget in budgets]
        series.append(Series("with a harm budget", places(*budgets), "marks", labels, "budget"))
    return Plot(
        Axis("Overall error, RMSE (left is more accurate)"),
        Axis("R_grp (lower is more equal)", from_zero=True),
        series,
    )
