"""The plain summary of a re-ranking. Each sentence follows from the figures of the document."""

from collections.abc import Iterator

from equirec.evaluation.figures import Figures
from equirec.evaluation.verdict import BY_CONCERN
from equirec.report import findings, kinds, words
from equirec.report.layout import Headline, Tone
from equirec.report.top_n import exposure, sentences
from equirec.report.top_n.sentences import change_of_all, is_judged
from equirec.report.words import quoted

LITTLE_GAIN = 3.0
"""A gain over the base, in percent, that buys little."""

_LITTLE_SHORTFALL = 0.01
_GROUPS_NAMED = 5
_GAP_VERDICTS = {"reduced": "was reduced", "not_reduced": "was not clearly reduced"}


def verdict(document: Figures) -> str:
    """What went wrong comes first."""
    fair, providers = _fair(document), exposure.against_baseline(_providers(document))
    gaps = [_gap(spec, document) for spec in by_concern(document)]
    good = [_gain(fair), *filter(None, gaps), providers]
    return " ".join(dict.fromkeys(filter(None, (sentences.harm(fair), *_faults(document), *good))))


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
        sentences.click_rate(_fair(document)),
        _repeats(document),
        f"Terms: {sentences.quality_meaning(_fair(document))}{gap}{exposure.meaning(providers)}",
    ]
    return [paragraph.strip() for paragraph in said if paragraph]


def warnings(document: Figures) -> list[str]:
    """What a verdict of one word would hide."""
    fair = _fair(document)
    return [sentences.harm(fair)] * bool(sentences.losses(fair)[0]) + _faults(document)


def by_concern(document: Figures) -> list[str]:
    verdicts = document["verdicts"]
    return sorted(verdicts, key=lambda spec: BY_CONCERN.index(verdicts[spec]))


def tone(document: Figures) -> Tone:
    if warnings(document) or document["verdict"] == "not_reduced":
        return "warning"
    is_fairer = document["verdict"] == "reduced" or exposure.way(_providers(document)) == "fell"
    return "good" if is_fairer and not sentences.harm(_fair(document)) else "neutral"


def headlines(document: Figures) -> Iterator[Headline]:
    base, fair = document["held_out"]["base"], _fair(document)
    if is_judged(fair):
        yield sentences.change_headline(fair)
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
    return kinds.delivered(document)["providers"]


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
    if not is_judged(fair) or sentences.harm(fair):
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
        said = f"Gap: {sentences.grouping(spec, base)} That is in the base's lists."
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
    return f"{said}. {'' if before['controlled_for'] else sentences.no_control(base)}"


def _users(document: Figures) -> str:
    base, fair = document["held_out"]["base"], _fair(document)
    if not is_judged(fair):
        return (
            "Users: There is no feedback, so there is no evidence on the quality of their lists"
            + ", nor on any gap between groups" * bool(document["options"]["group"])
            + "."
        )
    said = f"Users: {sentences.overall_change(fair)}"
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
    said = f"With no regard for fairness, {sentences.plain_name(best)} would be {value}"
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
