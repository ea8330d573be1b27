"""What the report of `rerank`, or of a run on interactions, says."""

from collections.abc import Iterator

from equirec.evaluation.figures import Figures
from equirec.evaluation.verdict import BY_CONCERN
from equirec.report import documents, findings, sections, words
from equirec.report.layout import (
    Axis,
    Facts,
    Headline,
    Intervals,
    Page,
    Plot,
    PlotChart,
    RowChart,
    Section,
    Series,
    Table,
    Tone,
)
from equirec.report.lists import exposure, quality
from equirec.report.lists.quality import change_of_all, is_judged
from equirec.report.words import quoted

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
LITTLE_GAIN = 3.0
"""A gain over the base, in percent, that buys little."""
_LITTLE_SHORTFALL = 0.01
_GROUPS_NAMED = 5
_GAP_VERDICTS = {"reduced": "was reduced", "not_reduced": "was not clearly reduced"}


def rerank_page(document: Figures) -> Page:
    options = document["options"]
    about, overall = sections.subject(document), document["held_out"]["base"]["all"]
    columns = exposure.columns(documents.delivered(document)["providers"])
    by = f", by {words.listed(options['group'])}" if options["group"] else ""
    base, users = options["recommender"] or "the given candidates", overall["listed"]
    if floors := options.get("floors"):
        options = {**options, "floors": [f"{name}: {least:g}%" for name, least in floors.items()]}
    settings = sections.settings_section(options, document["version"])
    parts = [
        *(_grouping(spec, document) for spec in document["verdicts"]),
        *map(exposure.section, columns),
        quality.data_section(document),
        sections.limits_section(*quality.LIMITS, *LIMITS),
        *sections.as_method(_check(document), _method(document, columns), settings),
    ]
    return Page(
        title=f"Fair lists: {about}" if about else "Fair lists",
        subtitle=f"The top {options['n']} of {users:,} users, from {base}{by}",
        verdict=verdict(document),
        summary=summary(document),
        tone=tone(document),
        headlines=list(headlines(document)),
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
    titles = {name: quality.measure_title(name, base["click_rate"]) for name in measures}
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
        y = Axis(f"{words.capitalised(quality.measure_name(base))} (higher is better)")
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
    title = quality.plain_name(blocks["base"]).capitalize()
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
    values = {
        variant: sections.points(part["groups"], names, key) for variant, part in parts.items()
    }
    moves = {"fair": sections.points(changes, names, "change")}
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
    return Section(f"By {spec}", [chart, table, sections.small_groups(base)])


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


def verdict(document: Figures) -> str:
    """What went wrong comes first."""
    fair, providers = _fair(document), exposure.against_baseline(_providers(document))
    gaps = [_gap(spec, document) for spec in by_concern(document)]
    good = [_gain(fair), *filter(None, gaps), providers]
    return " ".join(dict.fromkeys(filter(None, (quality.harm(fair), *_faults(document), *good))))


def summary(document: Figures) -> list[str]:
    providers, floors = _providers(document), document.get("floors", {})
    cost_in = "expected quality" if document["reranking"]["score_lost"] is None else "the scores"
    treatment = "use none of the users' attributes"
    if levelled := document["reranking"]["levelled"]:
        treatment = f"treat users by {words.joined(levelled)}: those served better give up more"
    gap = "A gap is how much better the best-served group's lists are than the worst-served's. "
    gap *= bool(document["verdicts"])
    said = [
        _users(document),
        *(_gap_in_detail(spec, document) for spec in by_concern(document)),
        *(f"Providers: {exposure.gains_and_losses(each)}" for each in exposure.columns(providers)),
        *(f"Floor: {exposure.floor(name, floors, cost_in)}" for name in floors),
        f"Cost: {_cost(document)} The delivered lists {treatment}.",
        _out_of_reach(document),
        quality.click_rate(_fair(document)),
        _repeats(document),
        f"Terms: {quality.quality_meaning(_fair(document))}{gap}{exposure.meaning(providers)}",
    ]
    return [paragraph.strip() for paragraph in said if paragraph]


def warnings(document: Figures) -> list[str]:
    """What a verdict of one word would hide."""
    fair = _fair(document)
    return [quality.harm(fair)] * bool(quality.losses(fair)[0]) + _faults(document)


def by_concern(document: Figures) -> list[str]:
    verdicts = document["verdicts"]
    return sorted(verdicts, key=lambda spec: BY_CONCERN.index(verdicts[spec]))


def tone(document: Figures) -> Tone:
    if warnings(document) or document["verdict"] == "not_reduced":
        return "warning"
    is_fairer = document["verdict"] == "reduced" or exposure.way(_providers(document)) == "fell"
    return "good" if is_fairer and not quality.harm(_fair(document)) else "neutral"


def headlines(document: Figures) -> Iterator[Headline]:
    base, fair = document["held_out"]["base"], _fair(document)
    if is_judged(fair):
        yield quality.change_headline(fair)
    for spec in by_concern(document)[:1]:
        sizes = (words.gap_size(block["groupings"][spec]["gap"]) for block in (base, fair))
        if (found := document["verdicts"][spec]) != "too_little_data":
            note = "widened" if _is_wider(spec, document) else findings.VERDICTS[found]
            yield Headline(f"Gap by {spec}", " → ".join(sizes), note)
    yield from exposure.headlines(_providers(document))
    if (lost := document["reranking"]["score_lost"]) is not None:
        yield Headline("Cost", words.share(lost), "of the given scores")
    else:
        yield Headline("Cost", words.percent(_given_up(document)), "of the best order's quality")
    for name, floor in document.get("floors", {}).items():
        moved = f"{words.share(floor['base'])} → {words.share(floor['delivered'])}"
        state = "missed" if exposure.is_missed(floor) else "met"
        yield Headline(f"Floor {name}", moved, f"{state}: {words.share(floor['asked'])} was asked")


def _fair(document: Figures) -> Figures:
    return document["held_out"]["fair"]


def _providers(document: Figures) -> Figures:
    return documents.delivered(document)["providers"]


def _faults(document: Figures) -> list[str]:
    """Gaps that widened, floors that were missed, and a shortfall that rose."""
    said = [_gap(spec, document) for spec in by_concern(document) if _is_wider(spec, document)]
    said += [
        f"The floor {quoted(name)} was missed: it gets {words.share(floor['delivered'])} of the "
        f"exposure, not {words.share(floor['asked'])}."
        for name, floor in document.get("floors", {}).items()
        if exposure.is_missed(floor)
    ]
    return [*said, *filter(None, [exposure.harm(_providers(document))])]


def _gain(fair: Figures) -> str:
    if not is_judged(fair) or quality.harm(fair):
        return ""
    if not findings.is_clear((change := change_of_all(fair))["change_interval"]):
        return "The quality of users' lists did not clearly change."
    parts = [part["baseline"] for part in fair["groupings"].values()]
    if parts and all(len(findings.clear_changes(p)[1]) == len(p["groups"]) for p in parts):
        return "Every group gets better lists."
    return f"Users get better lists ({words.change(change['change'])})."


def _is_wider(spec: str, document: Figures) -> bool:
    """Whether the gap grew beyond chance, or the lists show one where the base's showed none."""
    after = _fair(document)["groupings"][spec]
    if document["verdicts"][spec] == "reduced" or not (change := after["baseline"]["gap_change"]):
        return False
    bounds, is_new = change["interval"], after["baseline"]["before"]["verdict"] != "gap"
    has_grown = bool(bounds and bounds[0] is not None and bounds[0] > 0)
    return has_grown or (is_new and after["verdict"] == "gap" and change["points"] > 0)


def _gap(spec: str, document: Figures) -> str:
    found = document["verdicts"][spec]
    if not (way := "widened" if _is_wider(spec, document) else _GAP_VERDICTS.get(found)):
        return f"No gap by {spec} was detected." * (found == "no_detectable_gap")
    blocks = (document["held_out"][variant]["groupings"][spec] for variant in ("base", "fair"))
    before, after = (words.gap_size(block["gap"]) for block in blocks)
    return f"The gap by {spec} {way} ({before} → {after})."


def _gap_in_detail(spec: str, document: Figures) -> str:
    base = document["held_out"]["base"]
    before, after = base["groupings"][spec], _fair(document)["groupings"][spec]
    now = words.gap_with_interval(after["gap"], "95% interval ")
    if document["verdicts"][spec] not in _GAP_VERDICTS or before["verdict"] != "gap":
        said = f"Gap: {quality.grouping(spec, base)} That is in the base's lists."
        if after["verdict"] == "gap":
            worst = quoted(after["gap"]["worst"])
            said += f" The fair lists do show a gap: {now}, with {worst} served worst."
        return said
    worst, best = (quoted(before["gap"][end]) for end in ("worst", "best"))
    said = (
        f"Gap: By {spec}, the base served {worst} worst and {best} best, with a gap of "
        f"{words.gap_size(before['gap'])}{' at equal activity' * bool(before['controlled_for'])}. "
        f"It is now {now}"
    )
    if after["verdict"] == "gap":
        said += f", so a gap remains, with {quoted(after['gap']['worst'])} served worst"
    elif after["verdict"] == "no_detectable_gap":
        said += ", which chance can explain"
    return f"{said}. {'' if before['controlled_for'] else quality.no_control(base)}"


def _users(document: Figures) -> str:
    base, fair = document["held_out"]["base"], _fair(document)
    if not is_judged(fair):
        return (
            "Users: There is no feedback, so there is no evidence on the quality of their lists"
            + ", nor on any gap between groups" * bool(document["options"]["group"])
            + "."
        )
    said = f"Users: {quality.overall_change(fair)}"
    changes = []
    for spec, part in fair["groupings"].items():
        groups = part["baseline"]["groups"]
        known = sorted((g["change"], name) for name, g in groups.items() if g["change"] is not None)
        each = [f"{words.change(change)} for {quoted(name)}" for change, name in known]
        if len(each) > _GROUPS_NAMED:
            said += f" By {spec}, the change runs from {each[0]} to {each[-1]}."
        elif each:
            said += f" By {spec}, that is {words.joined(each)}."
        changes += [change for change, _ in known]
    if changes and round(min(changes), 1) >= 0:
        said += " No group's lists measure worse than under the base."
    # A gain means less where one list for everyone does as well.
    popular = base["all"].get("popular") or 0
    if popular > min(block["all"][block["measure"]] for block in (base, fair)):
        said += f" A list of the most popular items scores {words.number(popular)}."
    return said


def _given_up(document: Figures) -> float:
    """The percent of `best`'s quality that `fair` lacks."""
    blocks = (document["held_out"][variant] for variant in ("best", "fair"))
    return max(0, -(words.percent_change(*(b["all"][b["measure"]] for b in blocks)) or 0))


def _cost(document: Figures) -> str:
    chosen = document["reranking"]
    if (lost := chosen["score_lost"]) is not None:
        return (
            "The given ranking was kept, and items moved in it only to help providers. The lists "
            f"lose {words.share(lost)} of their summed score."
        )
    best, cost = document["held_out"]["best"], _given_up(document)
    gain = change_of_all(best)["change"]
    value = words.number(best["all"][best["measure"]])
    said = f"With no regard for fairness, {quality.plain_name(best)} would be {value}"
    said += (
        f". The fair lists give up {words.percent(cost)} of that."
        if round(cost, 1)
        else ", so fairness costs nothing measurable."
    )
    if not chosen["blend"] or (gain is not None and gain < LITTLE_GAIN):
        said += " No order much better than the base's was found, so there is little gain to share."
        if chosen["delivered"]["shortfall"] >= _LITTLE_SHORTFALL:
            more = "a larger harm budget" if document["options"]["max_harm"] else "a harm budget"
            said += f" Only {more} would do much more for providers."
    if budget := document["options"]["max_harm"]:
        said += f" The harm budget lets a group's lists fall up to {budget:g}% below the base's."
    return said


def _out_of_reach(document: Figures) -> str:
    chosen, is_given = document["reranking"], document["command"] == "rerank"
    least, left = chosen["least_shortfall"], chosen["delivered"]
    depth = document["data"]["lists"] / document["held_out"]["base"]["all"]["listed"]
    said = ""
    if least >= max(_LITTLE_SHORTFALL, left["shortfall"] / 4, left["random_shortfall"]):
        said = (
            f"The candidates cannot mend all of the shortfall by {left['spec']}: in any order, at "
            f"least {words.share(least)} would remain."
        )
    if is_given and depth < 2 * document["options"]["n"]:
        said += f" With {depth:.0f} candidates a user, there is little to choose from."
    more = " Give more candidates, above all of providers who are below target."
    return said + more * bool(is_given and said)


def _repeats(document: Figures) -> str:
    if not (repeats := document["reranking"]["repeats"]) or repeats["places"] < 0.001:
        return ""
    hits = f" and {words.share(repeats['hits'])} of its hits" if repeats["hits"] else ""
    return (
        f"Items that a user has had are left out, of the base's lists too. They made up "
        f"{words.share(repeats['places'])} of the given top {document['options']['n']}{hits}. To "
        "keep them, allow repeats."
    )
