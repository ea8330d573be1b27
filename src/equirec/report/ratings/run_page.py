"""What the report of a run says, and in which order."""

from collections.abc import Iterator, Sequence
from itertools import product

from equirec.evaluation.figures import Figures
from equirec.report import findings, outcome, sections, words
from equirec.report.documents import by_grouping
from equirec.report.layout import (
    Axis,
    Boxes,
    Page,
    Plot,
    PlotChart,
    RowChart,
    Section,
    Series,
    Table,
)
from equirec.report.ratings import run_summary
from equirec.report.ratings.run_summary import Run

_NOISE = "within chance"
_BY_GROUP = "Adjusting treats people by group, which some laws restrict. Check before you deploy."
_UNUSED_OPTIONS = {
    "calibrated": ("k", "solver", "time_limit"),
    "perturb": ("max_harm",),
    "adjust": ("recommender", "as_published"),
}
_LIMITS = {
    "calibrated": (
        '"No group is worse off" holds on average, not in every sample. On small data, some group '
        "often loses a little by chance.",
        "The gap is closed with spare accuracy. A recommender that is already the best available "
        "has none, and then only a harm budget closes it.",
        "Where everyone gets the best prediction, R_grp can rise although every group gains.",
    ),
    "perturb": (
        "The shifts are chosen to suit the in-sample ratings, and mostly fit their noise. The "
        "in-sample gain rarely carries over.",
    ),
}


def run_page(document: Figures) -> Page:
    runs = [Run(document, spec, part) for spec, part in by_grouping(document).items()]
    first, options, specs = runs[0], document["options"], [run.spec for run in runs]
    shown, held_out = first.part["in_sample"]["base"]["ratings"], first.base["ratings"]
    chose = first.method.get("ratings", shown)
    use = f"{chose:,} chose the adjustment (in-sample), and {held_out:,} were held out to judge it."
    if chose > shown:
        use += f" The in-sample figures are on the {shown:,} that were predicted out of fold."
    is_run = document["command"] == "run"
    base = f"Recommender {words.quoted(options['recommender'])}" if is_run else "An outside model"
    source = "Synthetic data. " if document["data"]["counts"].get("synthetic") else ""
    body, samples = [], []
    for run in runs:
        body += sections.of_grouping(run.spec, _sections(run), len(runs))
        samples += sections.of_grouping(run.spec, [_samples(run)], len(runs))
    return sections.build_page(
        document,
        kind="Fairness report",
        about=sections.subject(document) or ", ".join(specs),
        subtitle=f"{source}{base}, adjusted by {words.listed(specs)}",
        opening=[run_summary.verdict(runs), *run_summary.summary(runs)],
        tone=outcome.tone(runs, bool(run_summary.harms(runs))),
        headlines=run_summary.headlines(runs),
        body=[*body, _attributes(first)],
        limits=(_BY_GROUP, *_LIMITS[options["method"]], *sections.RATING_LIMITS),
        method=[
            Section("Method", [run_summary.done(runs)]),
            *samples,
            _measures(first, with_r_grp=len(runs) == 1),
        ],
        use=use,
        settings=_settings(first),
    )


def _sections(run: Run) -> Iterator[Section | None]:
    """What is said of one grouping."""
    labels = {} if run.individual else sections.shown(run.base)[0]
    if labels:
        note = sections.weighting(run.options)
        yield sections.variants_section(run.part["held_out"], findings.ERROR, note)
        yield _effects(run, labels)
    if run.part["lists"]:
        yield _lists(run.part["lists"], list(labels))
    yield _spread(run, list(labels))
    if run.has_any_gap and run.base["r_grp"] is not None:
        yield _trade_off(run)


def _trade_off(run: Run) -> Section:
    base, others = run.base, run.part["trade_off"]
    rows = [
        [
            f"{other['setting']:g}%",
            words.change(words.percent_change(base["r_grp"], other["r_grp"])),
            words.change(words.percent_change(base["rmse"], other["rmse"])),
            words.change(other["worst_change"]),
        ]
        for other in others
        if other["kind"] == "budget"
    ]
    budgets = Table(
        ["Harm budget", "Inequality (R_grp)", "Overall RMSE", "Largest rise for a group"],
        rows,
        "What a harm budget would buy, held out and against base. It lets a "
        "well-served group's error rise by up to that much, and helps nobody else.",
    )
    chart = PlotChart(
        [_choices(run.part["held_out"], others)],
        "Each choice, on held-out ratings. The ideal, accurate and equal, is at the bottom left.",
    )
    return Section("Equality against accuracy", [chart, budgets if rows else None], in_text=False)


def _choices(blocks: Figures, others: Sequence[Figures]) -> Plot:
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


def _samples(run: Run) -> Section:
    def cells(blocks: Figures, key: str, is_noise: bool) -> list[str]:
        before, after = blocks["base"][key], blocks["fair"][key]
        moved = words.change(words.percent_change(before, after))
        is_noise &= key == "r_grp"
        return [words.number(before), words.number(after), _NOISE if is_noise else moved]

    is_level = not run.has_any_gap
    was_level = is_level and not run.is_levelled
    rows = [
        [
            sections.MEASURE_TITLES[key][0],
            *cells(run.part["held_out"], key, is_level),
            *cells(run.part["in_sample"], key, was_level),
        ]
        for key in ("r_grp", "r_indv", "rmse")
    ]
    columns = product(("Held out", "In-sample"), ("base", "fair", "change"))
    header = ["Measure", *map(", ".join, columns)]
    caption = (
        "In-sample ratings chose the adjustment, so their figures flatter it; only held-out ones "
        "count."
    )
    if not run.individual and (p_value := run.part["gap_p_value"]) is not None:
        caption += f" The test for a gap under base gave {words.p_value(p_value)}."
    return Section("Held out against in-sample", [Table(header, rows, caption)])


def _attributes(run: Run) -> Section | None:
    rows = [
        [
            spec,
            f"{len(blocks['base']['groups']):,}",
            *(words.gap_with_interval(block["gap"], "") for block in blocks.values()),
            words.change(words.percent_change(blocks["base"]["r_grp"], blocks["fair"]["r_grp"]))
            if any(map(findings.shows_gap, blocks.values()))
            else _NOISE,
        ]
        for spec, blocks in run.part["attributes"].items()
    ]
    table = Table(
        ["Attribute", "Groups", "Gap, base", "Gap, fair", "Inequality (R_grp)"],
        rows,
        "Closing one gap can widen another. These are the same held-out predictions, grouped by "
        "the users' other attributes, with 95% intervals.",
    )
    return Section("The effect on other attributes", [table], in_text=False) if rows else None


def _measures(run: Run, with_r_grp: bool) -> Section:
    caption = ""
    if r_pol := run.method.get("r_pol"):
        caption = (
            "R_pol, how far users lie apart on an item, is taken over the whole matrix: "
            f"{words.number(r_pol['base'])} for base and {words.number(r_pol['fair'])} for fair."
        )
    hidden = ("gap_p_value",) if with_r_grp else ("gap_p_value", "r_grp")
    columns = {
        variant: {key: value for key, value in block.items() if key not in hidden}
        for variant, block in run.part["held_out"].items()
    }
    table = sections.measures_table(columns, caption)
    return Section("All measures, held out", [table], in_text=False)


def _settings(run: Run) -> Figures:
    """The options that had an effect, and the recommender's own settings."""
    options, own = run.options, run.method.get("recommender") or {}
    unused = _UNUSED_OPTIONS[options["method"]] + _UNUSED_OPTIONS.get(run.document["command"], ())
    return {name: value for name, value in options.items() if name not in unused} | {
        f"{options['recommender']} {name}": value
        for name, value in own.items()
        if name not in options
    }


def _effects(run: Run, labels: dict[str, str]) -> Section:
    effects, steps = run.part["effects"], run.method.get("steps")
    changes = {"Change from base": (effects, "against_base")}
    meaning = "A change below 0 is a gain: the group's error fell."
    if "against_best" in effects[next(iter(labels))]:
        changes["Denied, against best"] = effects, "against_best"
        meaning += " Denied is how much larger its error is than it could have been."
    caption, further = "Held-out RMSE, with 95% intervals.", {}
    if steps:
        further["Step towards best"] = lambda name: words.share(steps.get(name))
        caption += " A step of 0% is base and 100% is best; below 0, predictions are less personal."
        caption += " It is the mean over a group's users." * ("step_ranges" in run.method)
    return sections.changes_section(labels, changes, further, meaning, caption)


def _spread(run: Run, names: list[str]) -> Section:
    series = {
        variant: [
            block["user_rmse_quantiles"],
            *(block["groups"][name]["rmse_quantiles"] for name in names),
        ]
        for variant, block in (("base", run.base), ("fair", run.fair))
    }
    axis = Axis("A user's own error on held-out ratings, RMSE", from_zero=True)
    caption = (
        "The mark is the median user. The thick line spans the middle half of users, and the thin "
        "one 90% of them."
    )
    before, after = run.base["r_indv"], run.fair["r_indv"]
    said = (
        "A group's mean hides how much its members differ. The inequality between single users "
        f"(R_indv) {words.movement(before, after)}: from {words.span((before, after))}."
    )
    chart = RowChart(["All users", *names], [Boxes(axis, series)], caption)
    return Section("How errors spread over users", [said, chart], in_text=False)


def _lists(lists: Figures, names: list[str]) -> Section:
    entries = [("All users", lists["all"]), *((name, lists["groups"][name]) for name in names)]
    keys = [key for key in lists["all"]["fair"] if not key.endswith("_interval")]
    n, variants = lists["n"], [v for v in ("base", "fair", "popular") if v in lists["all"]]
    popular = '"popular" lists the most rated items that a user has not rated. '
    popular *= "popular" in variants

    def row(name: str, entry: Figures, variant: str) -> list[str]:
        mean = entry["relevant_per_user"]
        liked = words.TOO_LITTLE if mean is None else f"{mean:,.1f}"
        figures = [words.give_or_take(entry[variant], key) for key in keys]
        if variant == "base":
            return [name, variant, f"{entry['judged_users']:,}", liked, *figures, ""]
        changed = words.share(entry["changed"]) if variant == "fair" else ""
        return ["", variant, "", "", *figures, changed]

    header = ["Group", "List", "Users", "Liked", *map(words.measure_title, keys), "Changed"]
    rows = [row(*entry, variant) for entry in entries for variant in variants]
    caption = (
        f"Lists are measured, not equalised; ± spans the 95% interval. {popular}Liked is the mean "
        "number of held-out items that a user rated highly. NDCG, precision and recall say how "
        "many of those a list found, and depend on that number; AUC, the chance that a liked item "
        "outranks an unrated one, does not. Coverage is the share of items listed for anyone, and "
        f"grows with a group's size. Changed is the share of a top {n} that is new."
    )
    return Section(f"Top-{n} lists, held out", [Table(header, rows, caption, labels=2)])
