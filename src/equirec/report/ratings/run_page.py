"""What the report of a run says, and in which order."""

from dataclasses import replace
from itertools import product
from typing import cast

from equirec.evaluation.figures import Figures
from equirec.report import charts, shared_sections, words
from equirec.report.documents import RunDocument, by_grouping
from equirec.report.layout import Page, PlotChart, Section, Table
from equirec.report.ratings import run_changes, run_groups, run_summary

_NOISE = "within chance"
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
    runs = [
        cast(RunDocument, {**document, **part, "options": document["options"] | {"group": spec}})
        for spec, part in by_grouping(document).items()
    ]
    first, options = runs[0], document["options"]
    shown, held_out = (first[sample]["base"]["ratings"] for sample in ("in_sample", "held_out"))
    chose = first["method"].get("ratings", shown)
    use = f"{chose:,} chose the adjustment (in-sample), and {held_out:,} were held out to judge it."
    if chose > shown:
        use += f" The in-sample figures are on the {shown:,} that were predicted out of fold."
    sections = [
        *(_named(section, run, runs) for run in runs for section in _sections(run)),
        _attributes(first),
        shared_sections.data_section(first, use),
        _limits(options["method"]),
        *shared_sections.as_method(
            Section("Method", [run_changes.done(runs)]),
            *(_named(_samples(run), run, runs) for run in runs),
            _measures(first, with_r_grp=len(runs) == 1),
            shared_sections.settings_section(_settings(first, options), document["version"]),
        ),
    ]
    is_run = document["command"] == "run"
    base = f"Recommender {words.quoted(options['recommender'])}" if is_run else "An outside model"
    source = "Synthetic data. " if document["data"]["counts"].get("synthetic") else ""
    specs = list(by_grouping(document))
    return Page(
        title=f"Fairness report: {shared_sections.subject(first) or ', '.join(specs)}",
        subtitle=f"{source}{base}, adjusted by {words.listed(specs)}",
        verdict=run_summary.verdict(runs),
        summary=run_summary.summary(runs),
        tone=run_summary.tone(runs),
        headlines=run_summary.headlines(runs),
        sections=[section for section in sections if section],
    )


def _sections(run: RunDocument) -> list[Section]:
    """What is said of one grouping."""
    base = run["held_out"]["base"]
    always = base["gap"].get("small", ()) if base["gap"] else ()
    names, others = words.shown_groups({} if run["individual"] else base["groups"], always=always)
    sections = [
        run_groups.losses_section(run, names, others) if names else None,
        run_groups.effects_section(run, names) if names else None,
        run_groups.lists_section(run, names),
        run_groups.spread_section(run, names),
        _trade_off(run) if run_summary.shows_any_gap(run) else None,
    ]
    return [each for each in sections if each]


def _named(section: Section, run: RunDocument, runs: list[RunDocument]) -> Section:
    spec = run["options"]["group"]
    named = replace(section, title=f"{section.title}, by {spec}", chapter=f"By {spec}")
    return named if runs[1:] else section


def _trade_off(document: RunDocument) -> Section | None:
    held_out, others = document["held_out"], document["trade_off"]
    base = held_out["base"]
    if base["r_grp"] is None:
        return None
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
        [charts.trade_off(held_out, others)],
        "Each choice, on held-out ratings. The ideal, accurate and equal, is at the bottom left.",
    )
    return Section("Equality against accuracy", [chart, budgets if rows else None], in_text=False)


def _samples(document: RunDocument) -> Section:
    def cells(blocks: Figures, key: str, is_noise: bool) -> list[str]:
        before, after = blocks["base"][key], blocks["fair"][key]
        moved = words.change(words.percent_change(before, after))
        is_noise &= key == "r_grp"
        return [words.number(before), words.number(after), _NOISE if is_noise else moved]

    is_level = not run_summary.shows_any_gap(document)
    was_level = is_level and not document["method"].get("by_group")
    rows = [
        [
            shared_sections.MEASURES[key][0],
            *cells(document["held_out"], key, is_level),
            *cells(document["in_sample"], key, was_level),
        ]
        for key in ("r_grp", "r_indv", "rmse")
    ]
    columns = product(("Held out", "In-sample"), ("base", "fair", "change"))
    header = ["Measure", *map(", ".join, columns)]
    caption = (
        "In-sample ratings chose the adjustment, so their figures flatter it; only held-out ones "
        "count."
    )
    if not document["individual"] and document["gap_p_value"] is not None:
        caption += f" The test for a gap under base gave {words.p_value(document['gap_p_value'])}."
    return Section("Held out against in-sample", [Table(header, rows, caption)])


def _attributes(document: RunDocument) -> Section | None:
    rows = [
        [
            spec,
            f"{len(blocks['base']['groups']):,}",
            *(words.gap_with_interval(block["gap"]) for block in blocks.values()),
            words.change(words.percent_change(blocks["base"]["r_grp"], blocks["fair"]["r_grp"]))
            if any(map(run_summary.shows_gap, blocks.values()))
            else _NOISE,
        ]
        for spec, blocks in document["attributes"].items()
    ]
    table = Table(
        ["Attribute", "Groups", "Gap, base", "Gap, fair", "Inequality (R_grp)"],
        rows,
        "Closing one gap can widen another. These are the same held-out predictions, grouped by "
        "the users' other attributes, with 95% intervals.",
    )
    return Section("The effect on other attributes", [table], in_text=False) if rows else None


def _measures(document: RunDocument, with_r_grp: bool) -> Section:
    caption = ""
    if r_pol := document["method"].get("r_pol"):
        caption = (
            "R_pol, how far users lie apart on an item, is taken over the whole matrix: "
            f"{words.number(r_pol['base'])} for base and {words.number(r_pol['fair'])} for fair."
        )
    hidden = ("gap_p_value",) if with_r_grp else ("gap_p_value", "r_grp")
    columns = {
        variant: {key: value for key, value in block.items() if key not in hidden}
        for variant, block in document["held_out"].items()
    }
    table = shared_sections.measures_table(columns, caption)
    return Section("All measures, held out", [table], in_text=False)


def _settings(document: RunDocument, options: Figures) -> Figures:
    """The options that had an effect, and the recommender's own settings."""
    unused = _UNUSED_OPTIONS[options["method"]] + _UNUSED_OPTIONS.get(document["command"], ())
    own = document["method"].get("recommender") or {}
    return {name: value for name, value in options.items() if name not in unused} | {
        f"{options['recommender']} {name}": value
        for name, value in own.items()
        if name not in options
    }


def _limits(method: str) -> Section:
    by_group = (
        "Adjusting treats people by group, which some laws restrict. Check before you deploy."
    )
    return shared_sections.limits_section(by_group, *_LIMITS[method], *shared_sections.LIMITS)
