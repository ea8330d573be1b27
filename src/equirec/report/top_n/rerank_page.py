"""What the report of `rerank`, or of a run on interactions, says."""

from collections.abc import Callable

from equirec.evaluation.figures import Figures
from equirec.report import charts, shared_sections, words
from equirec.report.layout import (
    Axis,
    Facts,
    Intervals,
    Page,
    Plot,
    PlotChart,
    RowChart,
    Section,
    Series,
    Table,
)
from equirec.report.top_n import rerank_summary, sections, sentences
from equirec.report.top_n.sentences import is_judged

LIMITS = (
    "With a strong base there is little gain to spend, and so little that can be mended for free.",
    "That no group is served worse holds in expectation. A small group can lose by chance.",
    "Where groups are levelled, users are treated by their group, which some laws restrict.",
    "Prices fit the candidates that they were solved on. Solve them again as those change.",
)
_RULES = {
    "levelled": "each group's strength levels it with the worst served, as far as its gain allows",
    "spend": "one strength, which spends a share of the gain",
    "hold": "one strength, which keeps the shortfall from rising as far as the gain allows",
    "score": "one strength, the greatest within the budget of score",
}
_SETTINGS = {"strengths": "Strength", "anchors": "Anchor"}
_SPLITS = {
    None: "",
    "random": "The feedback is a random fifth of the interactions. ",
    "time": "The feedback is each user's latest fifth of interactions. ",
}


def rerank_page(document: Figures) -> Page:
    options, blocks = document["options"], _variants(document)
    verdict, *summary = rerank_summary.summary(document)
    about, systems = (
        shared_sections.subject(document),
        {v: b["providers"] for v, b in blocks.items()},
    )
    by = f", by {words.listed(options['group'])}" if options["group"] else ""
    base, users = options["recommender"] or "the given candidates", blocks["base"]["all"]["listed"]
    parts = [
        _overview(document),
        *(_grouping(spec, document) for spec in document["verdicts"]),
        sections.providers_section(systems["fair"], systems),
        _choice(document),
        sections.data_section(document),
        shared_sections.settings_section(options, document["version"]),
        shared_sections.limits_section(*sentences.LIMITS, *LIMITS),
    ]
    return Page(
        title=f"Fair lists: {about}" if about else "Fair lists",
        subtitle=f"The top {options['n']} of {users:,} users, from {base}{by}",
        verdict=verdict,
        summary=summary,
        tone=rerank_summary.tone(document),
        headlines=list(rerank_summary.headlines(document)),
        sections=[part for part in parts if part],
    )


def _variants(document: Figures) -> Figures:
    """Without feedback, `best` is `base`."""
    blocks = document["held_out"]
    return blocks if is_judged(blocks["base"]) else {v: blocks[v] for v in ("base", "fair")}


def _overview(document: Figures) -> Section:
    blocks, rows = _variants(document), []
    base = blocks["base"]

    def add(label: str, cell: Callable[[Figures], str]) -> None:
        rows.append([label, *map(cell, blocks.values())])

    def add_measure(name: str) -> None:
        add(
            sentences.measure_title(name, base["click_rate"]),
            lambda b: words.number(b["all"][name]),
        )

    def add_gap(spec: str) -> None:
        add(f"Gap by {spec}", lambda block: words.gap_size(block["groupings"][spec]["gap"]))

    for name in ("ndcg", "recall", "precision", "hit_rate") if is_judged(base) else ():
        add_measure(name)
    for spec in document["verdicts"]:
        add_gap(spec)
    add("Shortfall", lambda block: words.share(block["providers"]["shortfall"]))
    add("Never shown", lambda block: f"{block['providers']['never_shown']:,}")
    add("Popularity of the listed items", lambda b: words.share(b["all"].get("list_popularity")))
    caption = "base is the given order, and fair the order with prices."
    if is_judged(base):
        caption = (
            "base is the ranker's own order, best the blend's with nothing spent, and fair the "
            "blend's with prices and any anchors. Each user's list was chosen on the other half "
            "of the users."
        )
    caption += " An item's popularity is the share of users who have had it."
    table = Table(["Measure", *blocks], rows, caption)
    return Section("Held out" if is_judged(base) else "The lists", [table, _trade_off(document)])


def _trade_off(document: Figures) -> PlotChart:
    blocks = _variants(document)
    base, scale = blocks["base"], 1 if is_judged(blocks["base"]) else 100
    if is_judged(base):
        values = {variant: block["all"][block["measure"]] for variant, block in blocks.items()}
        name = sentences.measure_name(base)
        y = Axis(f"{words.capitalised(name)} (higher is better)")
    else:
        values = {"base": 100, "fair": 100 * (1 - document["reranking"]["score_lost"])}
        y = Axis("Score kept (higher is better)", unit="%")
    path = [(100 * each["shortfall"], scale * each["quality"]) for each in document["trade_off"]]
    series = [Series("one strength for everyone", path, "curve", look="guide")]
    for variant, block in blocks.items():
        point = 100 * block["providers"]["shortfall"], values[variant]
        series.append(Series(variant, [point], "marks", ["chosen" * (variant == "fair")]))
    halves = document["reranking"]["halves"]
    caption = "What exposure costs: the line runs to the left as the prices act more strongly."
    if any(half["levelled"] and (half["strength"] or "anchors" in half) for half in halves):
        caption += " The chosen point is off the line, since its groups are treated differently."
    return PlotChart([Plot(Axis("Shortfall (left is fairer)", unit="%"), y, series)], caption)


def _grouping(spec: str, document: Figures) -> Section | None:
    blocks = document["held_out"]
    parts = {variant: block["groupings"][spec] for variant, block in blocks.items()}
    base, changes = parts["base"], parts["fair"]["baseline"]["groups"]
    key = "like_for_like" if base["comparable"] else base["measure"]
    if not base["groups"]:
        return None
    names, others = words.shown_groups(base["groups"], key)
    is_adjusted = base["comparable"] and base["controlled_for"]
    title = sentences.measure_title(base["measure"], blocks["base"]["click_rate"])
    label = title + ", like for like" * bool(is_adjusted)
    chosen = document["reranking"]
    settings = {name: chosen[key][spec] for key, name in _SETTINGS.items() if key in chosen}
    rows = [
        [
            name,
            f"{base['groups'][name]['users']:,}",
            *(words.number(part["groups"][name][key]) for part in parts.values()),
            words.estimate(changes[name], "change", words.change),
            *(words.number(each[name]) for each in settings.values()),
        ]
        for name in names
    ]
    header = [
        "Group",
        "Users",
        *(f"{title}, {v}" for v in parts),
        "Change, base to fair",
        *settings,
    ]
    values = {variant: charts.points(part["groups"], names, key) for variant, part in parts.items()}
    panels = [
        Intervals(Axis(f"{label} (right is better)"), values),
        Intervals(
            Axis("Change from base to fair", unit="%"),
            {"fair": charts.points(changes, names, "change")},
            reference=0,
        ),
    ]
    caption = (
        f"{title} is like for like here: each group's mean at equal activity. "
        * bool(is_adjusted)
        + "The change is in the group's raw mean, paired by user, with its 95% interval. The "
        "strength is the mean one of the delivered lists."
        + " So is the anchor: the larger it is, the more of the base's order is kept."
        * ("anchors" in chosen)
        + others
    )
    chart = RowChart(names, panels, "Each group's held-out lists, with 95% intervals.")
    table = Table(header, rows, caption)
    return Section(f"By {spec}", [chart, table, shared_sections.small_groups(base)])


def _choice(document: Figures) -> Section:
    chosen = document["reranking"]
    how = (
        "A list is the top by score + strength × the price of the item's provider, with prices "
        f"from 0 to 1. {_SPLITS[chosen['split']]}"
    )
    if "anchors" in chosen:
        how += "A group's anchor × the worth of the item's place in the base's list is added too. "
    if chosen["halves"]:
        how += "Active users, who have more hits at stake, get less strength. "
        how += "The delivered lists are chosen on all users"
        how += ", and trained on all interactions." if document["command"] == "run" else "."
    facts = [
        ("plain score", "the blend's chance" if chosen["blend"] else "from the base's order"),
        ("rule", _RULES[chosen["rule"]]),
        ("mean strength", words.number(chosen["strength"])),
        ("shortfall of the delivered lists", words.share(chosen["delivered"]["shortfall"])),
        ("no order of the candidates goes below", words.share(chosen["least_shortfall"])),
        (
            "distance to the best prices for these settings",
            f"at most {100 * chosen['distance_to_bound']:.2f} points of shortfall",
        ),
    ]
    return Section("What is delivered", [how.strip(), Facts(facts)])
