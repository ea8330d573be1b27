"""What the report of `rerank`, or of a run on interactions, says."""

from collections.abc import Iterator
from itertools import chain

from equirec.evaluation.figures import Figures, each_column
from equirec.fairness.lists.policy import SCORE_BUDGET
from equirec.report import documents, findings, outcome, sections, words
from equirec.report.documents import has_feedback
from equirec.report.layout import (
    Axis,
    Facts,
    Headline,
    Page,
    Plot,
    PlotChart,
    Section,
    Series,
    Table,
    Tone,
)
from equirec.report.lists import cold_start, exposure, quality
from equirec.report.lists.quality import change_of_all
from equirec.report.outcome import Outcome
from equirec.report.words import quoted

LIMITS = (
    "With a strong base there is little gain to spend, and so little that can be mended for free.",
    "That no group is served worse holds in expectation. A small group can lose by chance.",
    "Where groups are levelled, users are treated by their group, which some laws restrict.",
    "Prices fit the candidates that they were solved on. Solve them again as those change.",
)
_BY_SCORE = (
    "A list is the top by the given score + strength × the item's price. The strength is the "
    "greatest that keeps the score, summed over all visits, within the harm budget."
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


def rerank_page(document: Figures) -> Page:
    options, specs = document["options"], document["verdicts"]
    columns = each_column(_providers(document))
    by = f", by {words.listed(options['group'])}" if options["group"] else ""
    base = options["recommender"] or "the given candidates"
    users = document["held_out"]["base"]["all"]["listed"]
    if floors := options.get("floors"):
        options = {**options, "floors": [f"{name}: {least:g}%" for name, least in floors.items()]}
    groups = (sections.of_grouping(spec, _sections(spec, document), len(specs)) for spec in specs)
    return sections.build_page(
        document,
        kind="Fair lists",
        about=sections.subject(document),
        subtitle=f"The top {options['n']} of {users:,} users, from {base}{by}",
        opening=[_verdict(document), *_summary(document)],
        tone=_tone(document),
        headlines=_headlines(document),
        body=[*chain(*groups), *map(exposure.section, columns), *cold_start.sections(document)],
        limits=(*quality.LIMITS, *LIMITS),
        method=[_check(document), _method(document, columns)],
        settings=options,
    )


def _variants(document: Figures) -> Figures:
    """Where the given ranking is kept, `best` is `base`."""
    blocks, is_kept = document["held_out"], document["reranking"]["score_lost"] is not None
    return {variant: blocks[variant] for variant in ("base", "fair")} if is_kept else blocks


def _check(document: Figures) -> Section:
    blocks = _variants(document)
    base, *_ = each = [*blocks.values()]
    measures = ("ndcg", "recall", "precision", "hit_rate") if has_feedback(base) else ()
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


def _sections(spec: str, document: Figures) -> Iterator[Section]:
    """What is said of one grouping."""
    base = document["held_out"]["base"]
    parts = {variant: block["groupings"][spec] for variant, block in _variants(document).items()}
    if not parts["base"]["groups"]:
        return
    measure = quality.measure_of(base, spec)
    yield sections.variants_section(parts, measure, f" {quality.control(spec, base)}".rstrip())
    further, caption = {}, "Changes are in a group's raw mean, held out, with 95% intervals."
    if "best" in parts:
        given_up = _given_up_by_group(spec, document)
        further["Given up, against best"] = lambda name: words.percent(given_up.get(name))
    yield sections.changes_section(
        sections.shown(parts["base"], measure.key)[0],
        {"Change from base": (parts["fair"]["baseline"]["groups"], "change")},
        further,
        "A change above 0 is a gain: the group's lists got better.",
        caption,
    )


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


def _outcomes(document: Figures) -> list[Outcome]:
    base, fair = document["held_out"]["base"], _fair(document)
    return outcome.by_concern(
        Outcome(
            spec,
            found,
            base["groupings"][spec],
            fair["groupings"][spec],
            quality.measure_of(base, spec),
        )
        for spec, found in document["verdicts"].items()
    )


def _verdict(document: Figures) -> str:
    """What went wrong comes first."""
    fair, providers = _fair(document), exposure.against_baseline(_providers(document))
    gaps = outcome.in_brief(each for each in _outcomes(document) if not each.is_worse)
    said = [*warnings(document), _gain(fair), quality.doubtful_harm(fair), gaps, providers]
    return words.sentences(*dict.fromkeys(said))


def _summary(document: Figures) -> Iterator[str]:
    providers, floors = _providers(document), document.get("floors", {})
    outcomes, is_kept = _outcomes(document), document["reranking"]["score_lost"] is not None
    yield _users(document)
    yield from (f"Gap: {_gap_in_detail(each, document)}" for each in outcomes)
    yield from (f"Providers: {exposure.gains_and_losses(each)}" for each in each_column(providers))
    cost_in = "the given scores" if is_kept else "expected quality"
    yield from (f"Floor: {exposure.floor(name, floors, cost_in)}" for name in floors)
    yield f"Cost: {_cost(document)} {_treatment(document)}"
    yield _remedy(document)
    yield _out_of_reach(document)
    yield quality.click_rate(_fair(document))
    yield _repeats(document)
    gap = outcomes[0].measure.gap_meaning() if outcomes else ""
    yield words.sentences(
        "Terms:", quality.quality_meaning(_fair(document)), gap, exposure.meaning(providers)
    )


def warnings(document: Figures) -> list[str]:
    """What a verdict of one word would hide."""
    missed = [
        f"The floor {quoted(name)} was missed: it gets {words.share(floor['delivered'])} of the "
        f"exposure, not {words.share(floor['asked'])}."
        for name, floor in document.get("floors", {}).items()
        if exposure.is_missed(floor)
    ]
    wider = outcome.in_brief(each for each in _outcomes(document) if each.is_worse)
    rise = exposure.harm(_providers(document))
    return [
        *filter(None, (quality.harm(_fair(document)), wider, _overspent(document), *missed, rise))
    ]


def _tone(document: Figures) -> Tone:
    has_harm = bool(warnings(document)) or document["verdict"] == "not_reduced"
    if (tone := outcome.tone(_outcomes(document), has_harm)) == "warning":
        return tone
    is_fairer = tone == "good" or exposure.trend(_providers(document)) == "fell"
    return "good" if is_fairer and not quality.losses(_fair(document)) else "neutral"


def _headlines(document: Figures) -> Iterator[Headline]:
    if has_feedback(fair := _fair(document)):
        yield quality.change_headline(fair)
    yield from outcome.tiles(_outcomes(document))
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


def _gain(fair: Figures) -> str:
    if not has_feedback(fair) or quality.harm(fair):
        return ""
    if not findings.is_clear((change := change_of_all(fair))["change_interval"]):
        return "The quality of users' lists did not clearly change."
    parts = [part["baseline"] for part in fair["groupings"].values()]
    if parts and all(len(findings.clear_changes(p)[1]) == len(p["groups"]) for p in parts):
        return "Every group gets better lists."
    return f"Users get better lists ({words.change(change['change'])})."


def _gap_in_detail(found: Outcome, document: Figures) -> str:
    base, best = (document["held_out"][variant] for variant in ("base", "best"))
    if found.has_any_gap:
        why_raw = "" if found.base["controlled_for"] else quality.control(found.spec, base)
        return words.sentences(found.sentence(), found.detail(), why_raw)
    said = f"{quality.grouping(found.spec, base)} That is in the base's lists."
    if findings.shows_gap(found.fair):
        now = words.gap_with_interval(gap := found.fair["gap"], "95% interval ")
        said += f" The fair lists do show a gap: {now}, with {quoted(gap['worst'])} served worst."
    elif found.verdict in ("reduced", "not_reduced"):
        sizes = (words.gap_size(b["gap"]) for b in (best["groupings"][found.spec], found.fair))
        said += f" The verdict is on the most accurate order's gap ({' → '.join(sizes)})."
    return said


def _users(document: Figures) -> str:
    base, fair = document["held_out"]["base"], _fair(document)
    if not has_feedback(fair):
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


def _given_up_by_group(spec: str, document: Figures) -> dict[str, float]:
    """The same for each group that has a hit under `best`. Below 0, the group does better."""
    best, fair = (document["held_out"][v]["groupings"][spec] for v in ("best", "fair"))
    key = best["measure"]
    return {
        name: 100 * (1 - fair["groups"][name][key] / group[key])
        for name, group in best["groups"].items()
        if group[key]
    }


def _treatment(document: Figures) -> str:
    """Who gives up most is as measured. The rule only aims at the best-served groups."""
    if not (levelled := document["reranking"]["levelled"]):
        return "The delivered lists use none of the users' attributes."
    said = f"The delivered lists treat users by {words.joined(levelled)}."
    for spec in levelled:
        given_up = _given_up_by_group(spec, document)
        if given_up and round(given_up[most := max(given_up, key=given_up.__getitem__)], 1) > 0:
            said += f" By {spec}, {quoted(most)} gives up most: {words.percent(given_up[most])}."
    return said


def _score_lost(document: Figures) -> str:
    visits = ", summed over users' expected visits" * bool(_providers(document).get("over_visits"))
    return f"{words.share(document['reranking']['score_lost'])} of their given score{visits}"


def _overspent(document: Figures) -> str:
    """Floors are met whatever they cost, so they can take more than the harm budget."""
    lost, budget = document["reranking"]["score_lost"], document["options"]["max_harm"]
    budget = SCORE_BUDGET if budget is None else budget
    if not document.get("floors") or round(100 * (lost or 0), 1) <= budget:
        return ""
    return (
        f"For the floors' sake, the lists lose {words.share(lost)} of their given score, which is "
        f"past the harm budget of {budget:g}%."
    )


def _remedy(document: Figures) -> str:
    """For a shortfall that rose."""
    options, ways = document["options"], []
    if not exposure.harm(_providers(document)):
        return ""
    if options["providers"] is None:
        ways.append("name the providers to be helped with --providers")
    if document["reranking"]["score_lost"] is None and options["spend"] != 100:
        ways.append("spend more of the gain in quality on them with --spend")
    ways.append("allow a larger loss with --max-harm")
    floors = " Floors come before providers' targets, so lower floors may help too."
    floors *= bool(document.get("floors"))
    return f"Remedy: To bring the shortfall down, {', or '.join(ways)}.{floors}"


def _cost(document: Figures) -> str:
    chosen = document["reranking"]
    if chosen["score_lost"] is not None:
        return (
            "The given ranking was kept, and items moved in it only for exposure. The lists "
            f"lose {_score_lost(document)}."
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
