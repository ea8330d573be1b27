"""What the report of `rerank`, or of a run on interactions, says."""

from equirec.evaluation.figures import Figures
from equirec.report import charts, kinds, shared_sections, words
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
from equirec.report.top_n import exposure, rerank_summary, sections, sentences
from equirec.report.top_n.sentences import is_judged

LIMITS = (
    "With a strong base there is little gain to spend, and so little that can be mended for free.",
    "That no group is served worse holds in expectation. A small group can lose by chance.",
    "Where groups are levelled, users are treated by their group, which some laws restrict.",
    "Prices fit the candidates that they were solved on. Solve them again as those change.",
)
_BY_SCORE = (
    "A list is the top by the given score + strength × the item's price. The strength is the "
    "greatest that keeps the summed score within the harm budget."
)
_BY_LEVEL = (
    "A list is the top by step × the blend's chance + (1 − step) × the base's chance + strength × "
    "the item's price. The blend is equirec's own order of the candidates. One level of quality is "
    "lowered until it meets the worst-served group, or the share of the gain to spend is used. "
    "Each group gives up what lies above it, but stops short of its base, less any harm budget. "
    "First its strength rises, which buys exposure; only then does its step fall. Differences "
    "between groups count as far as the evidence for a gap goes, and users in no group are treated "
    "as the average user."
)
_PRICES = (
    "A price is a bonus for each provider or floor that is shown too little, and an item has the "
    "sum of its own. A floor's price has no cap."
)
_EARLIER = (
    "An earlier version made these lists, by the score + strength × the provider's price + any "
    "anchor × the worth of the item's place in the base's list. It did not measure the base's "
    "delivered lists, so the base's exposure is that of the held-out check."
)
_SETTINGS = {"strengths": "Strength", "steps": "Step", "anchors": "Anchor"}
_SPLITS = {
    None: "",
    "random": "The feedback is a random fifth of the interactions. ",
    "time": "The feedback is each user's latest fifth of interactions. ",
}


def rerank_page(document: Figures) -> Page:
    options = document["options"]
    about, overall = shared_sections.subject(document), document["held_out"]["base"]["all"]
    columns = exposure.columns(kinds.delivered(document)["providers"])
    by = f", by {words.listed(options['group'])}" if options["group"] else ""
    base, users = options["recommender"] or "the given candidates", overall["listed"]
    if floors := options.get("floors"):
        options = {**options, "floors": [f"{name}: {least:g}%" for name, least in floors.items()]}
    settings = shared_sections.settings_section(options, document["version"])
    parts = [
        *(_grouping(spec, document) for spec in document["verdicts"]),
        *map(exposure.section, columns),
        sections.data_section(document),
        shared_sections.limits_section(*sentences.LIMITS, *LIMITS),
        *shared_sections.as_method(_check(document), _method(document, columns), settings),
    ]
    return Page(
        title=f"Fair lists: {about}" if about else "Fair lists",
        subtitle=f"The top {options['n']} of {users:,} users, from {base}{by}",
        verdict=rerank_summary.verdict(document),
        summary=rerank_summary.summary(document),
        tone=rerank_summary.tone(document),
        headlines=list(rerank_summary.headlines(document)),
        sections=[part for part in parts if part],
    )


def _variants(document: Figures) -> Figures:
    """Where the given ranking is kept, `best` is `base`."""
    blocks, is_kept = document["held_out"], document["reranking"]["score_lost"] is not None
    return {variant: blocks[variant] for variant in ("base", "fair")} if is_kept else blocks


def _check(document: Figures) -> Section:
    blocks = _variants(document)
    base, *_ = each = [*blocks.values()]
    measures = ("ndcg", "recall", "precision", "hit_rate") if is_judged(base) else ()
    titles = {name: sentences.measure_title(name, base["click_rate"]) for name in measures}
    rows = [[titles[name], *(words.number(b["all"][name]) for b in each)] for name in measures]
    for spec in document["verdicts"]:
        rows += [[f"Gap by {spec}", *(words.gap_size(b["groupings"][spec]["gap"]) for b in each)]]
    by = base["providers"]["spec"]
    rows += [[f"Shortfall by {by}", *(words.share(b["providers"]["shortfall"]) for b in each)]]
    rows += [["Items' popularity", *(words.share(b["all"].get("list_popularity")) for b in each)]]
    caption = "base is the given order, and fair the order with prices."
    if "best" in blocks:
        caption = (
            "base is the ranker's own order, best the blend's with nothing spent, and fair the "
            "one that is repaired. Each user's list was chosen on the other half of the users, so "
            "the shortfall here is only a check on that of the delivered lists."
        )
    caption += " An item's popularity is the share of users who have had it."
    title = "The held-out check" if "best" in blocks else "The trade-off"
    return Section(title, [Table(["Measure", *blocks], rows, caption), _trade_off(document)])


def _trade_off(document: Figures) -> PlotChart:
    blocks = _variants(document)
    base, scale = blocks["base"], 1 if "best" in blocks else 100
    if "best" in blocks:
        values = {variant: block["all"][block["measure"]] for variant, block in blocks.items()}
        y = Axis(f"{words.capitalised(sentences.measure_name(base))} (higher is better)")
    else:
        values = {"base": 100, "fair": 100 * (1 - document["reranking"]["score_lost"])}
        y = Axis("Score kept (higher is better)", unit="%")
    path = [(100 * each["shortfall"], scale * each["quality"]) for each in document["trade_off"]]
    series = [Series("one strength for everyone", path, "curve", look="guide")]
    for variant, block in blocks.items():
        point = 100 * block["providers"]["shortfall"], values[variant]
        series.append(Series(variant, [point], "marks", ["chosen" * (variant == "fair")]))
    caption = "What exposure costs: the line runs to the left as the prices act more strongly."
    if any(half["levelled"] for half in document["reranking"]["halves"]):
        caption += " The chosen point can lie off the line, since groups are treated differently."
    return PlotChart([Plot(Axis("Shortfall (left is fairer)", unit="%"), y, series)], caption)


def _grouping(spec: str, document: Figures) -> Section | None:
    blocks = _variants(document)
    parts = {variant: block["groupings"][spec] for variant, block in blocks.items()}
    base, changes = parts["base"], parts["fair"]["baseline"]["groups"]
    key = "like_for_like" if base["comparable"] else base["measure"]
    if not base["groups"]:
        return None
    names, others = words.shown_groups(base["groups"], key)
    is_adjusted = bool(base["comparable"] and base["controlled_for"])
    title = sentences.plain_name(blocks["base"]).capitalize()
    rows = [
        [
            name,
            f"{base['groups'][name]['users']:,}",
            *(words.number(part["groups"][name][key]) for part in parts.values()),
            words.estimate(changes[name], "change", words.change),
        ]
        for name in names
    ]
    header = ["Group", "Users", *(f"{title}, {v}" for v in parts), "Change, base to fair"]
    values = {variant: charts.points(part["groups"], names, key) for variant, part in parts.items()}
    moves = {"fair": charts.points(changes, names, "change")}
    panels = [
        Intervals(Axis(f"{title} (right is better)"), values),
        Intervals(Axis("Change from base to fair", unit="%"), moves, reference=0),
    ]
    caption = (
        "base is the lists as they were, and fair the repaired ones. "
        + "best is the most accurate order, with no regard for fairness. " * ("best" in parts)
        + f"{title} is each group's mean at equal activity. " * is_adjusted
        + f"The change is in the group's raw mean, with its 95% interval.{others}"
    )
    chart = RowChart(names, panels, "What each group gets, with 95% intervals.")
    table = Table(header, rows, caption)
    return Section(f"By {spec}", [chart, table, shared_sections.small_groups(base)])


def _method(document: Figures, columns: list[Figures]) -> Section:
    chosen = document["reranking"]
    rule = f"{_BY_LEVEL if chosen['score_lost'] is None else _BY_SCORE} {_PRICES}"
    how = _SPLITS[chosen["split"]]
    if chosen["halves"]:
        how += "Active users, who have more hits at stake, get less strength. "
        how += "The delivered lists are chosen on all users"
        how += ", and trained on all interactions." if document["command"] == "run" else "."
    distance = f"at most {100 * chosen['distance_to_bound']:z.2f} points of shortfall"
    facts = [
        ("mean strength", words.number(chosen["strength"])),
        ("least shortfall of any order", words.share(chosen["least_shortfall"])),
        ("distance to the best prices for these settings", distance),
    ]
    settings = {title: chosen[key] for key, title in _SETTINGS.items() if key in chosen}
    rows = [
        [spec, name, *(words.decimal(each[spec][name]) for each in settings.values())]
        for spec in chosen["levelled"]
        for name in [*chosen["strengths"][spec]][: words.MAX_GROUPS_SHOWN]
    ]
    table = Table(["Grouping", "Group", *settings], rows, "Means of the delivered lists.", labels=2)
    parts = rule if "baseline" in chosen["delivered"] else _EARLIER, how.strip(), Facts(facts)
    return Section("Method", [*parts, table if rows else None, *exposure.method(columns)])
