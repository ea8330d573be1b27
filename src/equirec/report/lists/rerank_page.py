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


class _Reranking:
    """The parts of a document. `base`, `fair` and `best` are held out; `providers` is delivered."""

    def __init__(self, document: Figures) -> None:
        self.document, self.options = document, document["options"]
        self.chosen, self.floors = document["reranking"], document.get("floors", {})
        self.base, self.fair, self.best = map(document["held_out"].get, ("base", "fair", "best"))
        self.providers = documents.delivered(document)["providers"]
        self.score_lost = self.chosen["score_lost"]
        self.keeps_order = self.score_lost is not None
        # Where the given order is kept, `best` is `base`.
        shown = ("base", "fair") if self.keeps_order else document["held_out"]
        self.variants = {variant: document["held_out"][variant] for variant in shown}
        self.outcomes = outcome.by_concern(map(self._outcome, document["verdicts"]))

    def _outcome(self, spec: str) -> Outcome:
        base, fair = self.base["groupings"][spec], self.fair["groupings"][spec]
        measure = quality.measure_of(self.base, spec)
        return Outcome(spec, self.document["verdicts"][spec], base, fair, measure)

    def given_up(self) -> float:
        """The percent of `best`'s quality that `fair` lacks."""
        best, fair = map(quality.of_all, (self.best, self.fair))
        return max(0, -(words.percent_change(best, fair) or 0))

    def given_up_by_group(self, spec: str) -> dict[str, float]:
        """The same for each group that has a hit under `best`. Below 0, the group does better."""
        best, fair = (block["groupings"][spec]["groups"] for block in (self.best, self.fair))
        key = self.best["measure"]
        return {n: 100 * (1 - fair[n][key] / best[n][key]) for n in best if best[n][key]}


def rerank_page(document: Figures) -> Page:
    run = _Reranking(document)
    options, specs = run.options, document["verdicts"]
    columns = each_column(run.providers)
    by = f", by {words.listed(options['group'])}" if options["group"] else ""
    base, users = options["recommender"] or "the given candidates", run.base["all"]["listed"]
    if floors := options.get("floors"):
        options = {**options, "floors": [f"{name}: {least:g}%" for name, least in floors.items()]}
    groups = (sections.of_grouping(spec, _sections(spec, run), len(specs)) for spec in specs)
    return sections.build_page(
        document,
        kind="Fair lists",
        about=sections.subject(document),
        subtitle=f"The top {options['n']} of {users:,} users, from {base}{by}",
        opening=[_verdict(run), *_summary(run)],
        tone=_tone(run),
        headlines=_headlines(run),
        body=[*chain(*groups), *map(exposure.section, columns), *cold_start.sections(document)],
        limits=(*quality.LIMITS, *LIMITS),
        method=[_check(run), _method(run, columns)],
        settings=options,
    )


def _check(run: _Reranking) -> Section:
    blocks, base, each = run.variants, run.base, run.variants.values()
    measures = ("ndcg", "recall", "precision", "hit_rate") if has_feedback(base) else ()
    titles = {name: quality.measure_title(name, base) for name in measures}
    rows = [[titles[name], *(words.number(b["all"][name]) for b in each)] for name in measures]
    for spec in run.document["verdicts"]:
        rows += [[f"Gap by {spec}", *(words.gap_size(b["groupings"][spec]["gap"]) for b in each)]]
    by = base["providers"]["spec"]
    rows += [[f"Shortfall by {by}", *(words.share(b["providers"]["shortfall"]) for b in each)]]
    rows += [["Items' popularity", *(words.share(b["all"].get("list_popularity")) for b in each)]]
    title, caption = "The trade-off", "base is the given order, and fair the order with prices."
    if not run.keeps_order:
        title = "The held-out check"
        caption = (
            "base is the ranker's own order, best the blend's with nothing spent, and fair the "
            "one that is repaired. Each user's list was chosen on the other half of the users, so "
            "the shortfall here is only a check on that of the delivered lists."
        )
    caption += " An item's popularity is the share of users who have had it."
    return Section(title, [Table(["Measure", *blocks], rows, caption), _trade_off(run)])


def _trade_off(run: _Reranking) -> PlotChart:
    blocks = run.variants
    if run.keeps_order:
        scale, values = 100, {"base": 100, "fair": 100 * (1 - run.score_lost)}
        y = Axis("Score kept (higher is better)", unit="%")
    else:
        scale, values = 1, {variant: quality.of_all(block) for variant, block in blocks.items()}
        y = Axis(f"{words.capitalised(quality.measure_name(run.base))} (higher is better)")
    path = [(100 * at["shortfall"], scale * at["quality"]) for at in run.document["trade_off"]]
    series = [Series("one strength for everyone", path, "curve", look="guide")]
    for variant, block in blocks.items():
        point = 100 * block["providers"]["shortfall"], values[variant]
        series.append(Series(variant, [point], "marks", ["chosen" * (variant == "fair")]))
    caption = "What exposure costs: the line runs to the left as the prices act more strongly."
    if any(half["levelled"] for half in run.chosen["halves"]):
        caption += " The chosen point can lie off the line, since groups are treated differently."
    return PlotChart([Plot(Axis("Shortfall (left is fairer)", unit="%"), y, series)], caption)


def _sections(spec: str, run: _Reranking) -> Iterator[Section]:
    """What is said of one grouping."""
    parts = {variant: block["groupings"][spec] for variant, block in run.variants.items()}
    if not parts["base"]["groups"]:
        return
    measure = quality.measure_of(run.base, spec)
    yield sections.variants_section(parts, measure, quality.control(spec, run.base))
    further, caption = {}, "Changes are in a group's raw mean, held out, with 95% intervals."
    if "best" in parts:
        given_up = run.given_up_by_group(spec)
        further["Given up, against best"] = lambda name: words.percent(given_up.get(name))
    yield sections.changes_section(
        sections.shown(parts["base"], measure.key)[0],
        {"Change from base": (parts["fair"]["baseline"]["groups"], "change")},
        further,
        "A change above 0 is a gain: the group's lists got better.",
        caption,
    )


def _method(run: _Reranking, columns: list[Figures]) -> Section:
    chosen = run.chosen
    rule = f"{_BY_SCORE if run.keeps_order else _BY_LEVEL} {_PRICES}"
    how = _SPLITS[chosen["split"]]
    if chosen["halves"]:
        how += "Active users, who have more hits at stake, get less strength. "
        how += "The delivered lists are chosen on all users"
        how += ", and trained on all interactions." if run.document["command"] == "run" else "."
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


def _verdict(run: _Reranking) -> str:
    """What went wrong comes first."""
    gaps = outcome.in_brief(each for each in run.outcomes if not each.is_worse)
    users = _gain(run.fair), quality.doubtful_harm(run.fair)
    said = *warnings(run.document), *users, gaps, exposure.against_baseline(run.providers)
    return words.sentences(*dict.fromkeys(said))


def _summary(run: _Reranking) -> Iterator[str]:
    yield f"Users: {_users(run)}"
    yield from (f"Gap: {_gap_in_detail(each, run)}" for each in run.outcomes)
    yield from (f"Providers: {exposure.gains_and_losses(c)}" for c in each_column(run.providers))
    cost_in = "the given scores" if run.keeps_order else "expected quality"
    yield from (f"Floor: {exposure.floor(name, run.floors, cost_in)}" for name in run.floors)
    yield f"Cost: {_cost(run)} {_treatment(run)}"
    yield _remedy(run)
    yield _out_of_reach(run)
    yield quality.click_rate(run.fair)
    yield _repeats(run)
    gap = run.outcomes[0].measure.gap_meaning() if run.outcomes else ""
    terms = quality.quality_meaning(run.fair), gap, exposure.meaning(run.providers)
    yield words.sentences("Terms:", *terms)


def warnings(document: Figures) -> list[str]:
    """What a verdict of one word would hide."""
    run = _Reranking(document)
    missed = [
        f"The floor {quoted(name)} was missed: it gets {words.share(floor['delivered'])} of the "
        f"exposure, not {words.share(floor['asked'])}."
        for name, floor in run.floors.items()
        if exposure.is_missed(floor)
    ]
    wider = outcome.in_brief(each for each in run.outcomes if each.is_worse)
    rise = exposure.harm(run.providers)
    return [*filter(None, (quality.harm(run.fair), wider, _overspent(run), *missed, rise))]


def _tone(run: _Reranking) -> Tone:
    has_harm = bool(warnings(run.document)) or run.document["verdict"] == "not_reduced"
    if (tone := outcome.tone(run.outcomes, has_harm)) == "warning":
        return tone
    is_fairer = tone == "good" or exposure.trend(run.providers) == "fell"
    return "good" if is_fairer and not quality.losses(run.fair) else "neutral"


def _headlines(run: _Reranking) -> Iterator[Headline]:
    if has_feedback(run.fair):
        yield quality.change_headline(run.fair)
    yield from outcome.tiles(run.outcomes)
    yield from exposure.headlines(run.providers)
    if run.keeps_order:
        yield Headline("Cost", words.share(run.score_lost), "of the given scores")
    else:
        yield Headline("Cost", words.percent(run.given_up()), "of the best order's quality")
    for name, floor in run.floors.items():
        moved = f"{words.share(floor['base'])} → {words.share(floor['delivered'])}"
        state = "missed" if exposure.is_missed(floor) else "met"
        yield Headline(f"Floor {name}", moved, f"{state}: {words.share(floor['asked'])} was asked")


def _gain(fair: Figures) -> str:
    if not has_feedback(fair) or quality.harm(fair):
        return ""
    if not findings.is_clear((change := quality.change_of_all(fair))["change_interval"]):
        return "The quality of users' lists did not clearly change."
    parts = [part["baseline"] for part in fair["groupings"].values()]
    if parts and all(len(findings.clear_changes(p)[1]) == len(p["groups"]) for p in parts):
        return "Every group gets better lists."
    return f"Users get better lists ({words.change(change['change'])})."


def _gap_in_detail(found: Outcome, run: _Reranking) -> str:
    base, best = run.base, run.best
    if found.has_any_gap:
        why_raw = "" if found.base["controlled_for"] else quality.control(found.spec, base)
        return words.sentences(found.sentence(), found.detail(), why_raw)
    said = f"{quality.grouping(found.spec, base)} That is in the base's lists."
    if findings.shows_gap(found.fair):
        now = words.gap_with_interval(gap := found.fair["gap"])
        said += f" The fair lists do show a gap: {now}, with {quoted(gap['worst'])} served worst."
    elif found.verdict in ("reduced", "not_reduced"):
        sizes = (words.gap_size(b["gap"]) for b in (best["groupings"][found.spec], found.fair))
        said += f" The verdict is on the most accurate order's gap ({' → '.join(sizes)})."
    return said


def _users(run: _Reranking) -> str:
    base, fair = run.base, run.fair
    if not has_feedback(fair):
        nor = ", nor on any gap between groups" * bool(run.options["group"])
        return f"There is no feedback, so there is no evidence on the quality of their lists{nor}."
    said, changes = quality.overall_change(fair), []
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
    if popular > min(quality.of_all(base), quality.of_all(fair)):
        said += f" A list of the most popular items scores {words.number(popular)}."
    return said


def _treatment(run: _Reranking) -> str:
    """Who gives up most is as measured. The rule only aims at the best-served groups."""
    if not (levelled := run.chosen["levelled"]):
        return "The delivered lists use none of the users' attributes."
    said = f"The delivered lists treat users by {words.joined(levelled)}."
    for spec in levelled:
        given_up = run.given_up_by_group(spec)
        if given_up and round(given_up[most := max(given_up, key=given_up.__getitem__)], 1) > 0:
            said += f" By {spec}, {quoted(most)} gives up most: {words.percent(given_up[most])}."
    return said


def _overspent(run: _Reranking) -> str:
    """Floors are met whatever they cost, so they can take more than the harm budget."""
    lost, budget = run.score_lost, run.options["max_harm"]
    budget = SCORE_BUDGET if budget is None else budget
    if not run.floors or round(100 * (lost or 0), 1) <= budget:
        return ""
    return (
        f"For the floors' sake, the lists lose {words.share(lost)} of their given score, which is "
        f"past the harm budget of {budget:g}%."
    )


def _remedy(run: _Reranking) -> str:
    """For a shortfall that rose."""
    options, ways = run.options, []
    if not exposure.harm(run.providers):
        return ""
    if options["providers"] is None:
        ways.append("name the providers to be helped with --providers")
    if not run.keeps_order and options["spend"] != 100:
        ways.append("spend more of the gain in quality on them with --spend")
    ways.append("allow a larger loss with --max-harm")
    floors = " Floors come before providers' targets, so lower floors may help too."
    floors *= bool(run.floors)
    return f"Remedy: To bring the shortfall down, {', or '.join(ways)}.{floors}"


def _cost(run: _Reranking) -> str:
    if run.keeps_order:
        visits = ", summed over users' expected visits" * bool(run.providers.get("over_visits"))
        return (
            "The given ranking was kept, and items moved in it only for exposure. The lists "
            f"lose {words.share(run.score_lost)} of their given score{visits}."
        )
    chosen, best, cost, budget = run.chosen, run.best, run.given_up(), run.options["max_harm"]
    gain, value = quality.change_of_all(best)["change"], words.number(quality.of_all(best))
    said = f"With no regard for fairness, {quality.plain_name(best)} would be {value}"
    said += (
        f". The fair lists give up {words.percent(cost)} of that."
        if round(cost, 1)
        else ", so fairness costs nothing measurable."
    )
    if not chosen["blend"] or (gain is not None and gain < LITTLE_GAIN):
        said += " No order much better than the base's was found, so there is little gain to share."
        if chosen["delivered"]["shortfall"] >= _LITTLE_SHORTFALL:
            more = "a larger harm budget" if budget else "a harm budget"
            said += f" Only {more} would do much more for providers."
    if budget:
        said += f" The harm budget lets a group's lists fall up to {budget:g}% below the base's."
    return said


def _out_of_reach(run: _Reranking) -> str:
    chosen, is_given = run.chosen, run.document["command"] == "rerank"
    least, left = chosen["least_shortfall"], chosen["delivered"]
    depth = run.document["data"]["lists"] / run.base["all"]["listed"]
    said = ""
    if least >= max(_LITTLE_SHORTFALL, left["shortfall"] / 4, left["random_shortfall"]):
        said = (
            f"The candidates cannot mend all of the shortfall by {left['spec']}: in any order, at "
            f"least {words.share(least)} would remain."
        )
    if is_given and depth < 2 * run.options["n"]:
        said += f" With {depth:.0f} candidates a user, there is little to choose from."
    more = " Give more candidates, above all of providers who are below target."
    return said + more * bool(is_given and said)


def _repeats(run: _Reranking) -> str:
    if not (repeats := run.chosen["repeats"]) or repeats["places"] < 0.001:
        return ""
    hits = f" and {words.share(repeats['hits'])} of its hits" if repeats["hits"] else ""
    return (
        f"Items that a user has had are left out, of the base's lists too. They made up "
        f"{words.share(repeats['places'])} of the given top {run.options['n']}{hits}. To "
        "keep them, allow repeats."
    )
