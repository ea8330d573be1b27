"""What the report of a run says, and in which order."""

from equirec.evaluation.figures import Figures
from equirec.report import charts, run_groups, run_summary, shared_sections, words
from equirec.report.documents import RunDocument
from equirec.report.layout import Bullets, Page, PlotChart, Section, Table, Tone

_TONES: dict[str, Tone] = {"reduced": "good", "not_reduced": "warning"}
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


def run_page(document: RunDocument) -> Page:
    options, in_sample, held_out = document["options"], document["in_sample"], document["held_out"]
    names, others = words.shown_groups({} if document["individual"] else held_out["base"]["groups"])
    use = (
        f"{in_sample['base']['ratings']:,} chose the adjustment (in-sample), and "
        f"{held_out['base']['ratings']:,} were held out to judge it."
    )
    sections = [
        run_groups.losses_section(document, names, others) if names else None,
        _trade_off(document),
        run_groups.effects_section(document, names) if names else None,
        _samples(document),
        run_groups.spread_section(document, names),
        _attributes(document),
        run_groups.lists_section(document, names),
        _measures(document),
        shared_sections.data_section(document, use),
        shared_sections.settings_section(_settings(document), document["version"]),
        _limits(options["method"]),
    ]
    is_run = document["command"] == "run"
    base = f"Recommender {words.quoted(options['recommender'])}" if is_run else "An outside model"
    source = "Synthetic data. " if document["data"]["counts"].get("synthetic") else ""
    method = words.quoted(options["method"])
    return Page(
        title=f"Fairness report: {options['group']}",
        subtitle=f"{source}{base}, adjusted by method {method}",
        verdict=run_summary.verdict(document),
        summary=run_summary.summary(document),
        tone=_TONES.get(document["verdict"], "neutral"),
        headlines=run_summary.headlines(document),
        sections=[section for section in sections if section],
    )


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
        ["Harm budget", "R_grp", "Overall RMSE", "Largest rise for a group"],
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
    def cells(blocks: Figures, key: str) -> list[str]:
        before, after = blocks["base"][key], blocks["fair"][key]
        moved = words.change(words.percent_change(before, after))
        return [words.number(before), words.number(after), moved]

    rows = [
        [
            shared_sections.MEASURES[key][0],
            *cells(document["held_out"], key),
            *cells(document["in_sample"], key),
        ]
        for key in ("r_grp", "r_indv", "rmse")
    ]
    header = ["Measure", "Held out: base", "fair", "change", "In-sample: base", "fair", "change"]
    caption = (
        "In-sample ratings chose the adjustment, so their figures flatter it; only held-out ones "
        "count."
    )
    if not document["individual"]:
        caption += f" The test for a gap under base gave {words.p_value(document['gap_p_value'])}."
    return Section("Held out against in-sample", [Table(header, rows, caption)])


def _attributes(document: RunDocument) -> Section | None:
    rows = [
        [
            spec,
            f"{len(blocks['base']['groups']):,}",
            *(words.gap_with_interval(block["gap"]) for block in blocks.values()),
            words.change(words.percent_change(blocks["base"]["r_grp"], blocks["fair"]["r_grp"])),
        ]
        for spec, blocks in document["attributes"].items()
    ]
    table = Table(
        ["Attribute", "Groups", "Gap, base", "Gap, fair", "R_grp"],
        rows,
        "Closing one gap can widen another. These are the same held-out predictions, grouped by "
        "the users' other attributes, with 95% intervals.",
    )
    return Section("The effect on other attributes", [table], in_text=False) if rows else None


def _measures(document: RunDocument) -> Section:
    caption = ""
    if r_pol := document["method"].get("r_pol"):
        caption = (
            "R_pol, how far users lie apart on an item, is taken over the whole matrix: "
            f"{words.number(r_pol['base'])} for base and {words.number(r_pol['fair'])} for fair."
        )
    table = shared_sections.measures_table(document["held_out"], caption)
    return Section("All measures, held out", [table], in_text=False)


def _settings(document: RunDocument) -> Figures:
    """The options that had an effect, and the recommender's own settings."""
    options = document["options"]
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
    limits = Bullets([by_group, *_LIMITS[method], *shared_sections.LIMITS])
    return Section("Limits", [limits], in_text=False)
