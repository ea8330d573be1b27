"""The plain summary of a re-ranking. Each sentence follows from the figures of the document."""

from collections.abc import Iterator

from equirec.evaluation.figures import Figures
from equirec.evaluation.verdict import BY_CONCERN
from equirec.report import findings, words
from equirec.report.layout import Headline, Tone
from equirec.report.top_n import sentences
from equirec.report.words import quoted

LITTLE_GAIN = 3.0
"""A gain over the base, in percent, that buys little."""

_LITTLE_SHORTFALL = 0.01
_VISIBLY_MORE = 0.02
_BLEND = "the blend (equirec's own order of the candidates)"
_GAP_VERDICTS = {
    "reduced": "The gap by {spec} was reduced",
    "not_reduced": "The gap by {spec} was not clearly reduced",
}


def summary(document: Figures) -> list[str]:
    """The first paragraph is the verdict."""
    gaps = [_gap(spec, document) for spec in by_concern(document)]
    has_gap = any(verdict in _GAP_VERDICTS for verdict in document["verdicts"].values())
    # Where no gap was found, the news is what became of the exposure.
    said = [*gaps, _shortfall(document)] if has_gap else [_shortfall(document), *gaps]
    if sentences.is_judged(document["held_out"]["base"]):
        said += [f"{_quality(document)} {_groups(document)}", _spending(document)]
        said += [_little_gain(document), _clicks(document)]
    else:
        said.append(_score(document))
    said += [_out_of_reach(document), _repeats(document)]
    return [paragraph.strip() for paragraph in said if paragraph]


def by_concern(document: Figures) -> list[str]:
    verdicts = document["verdicts"]
    return sorted(verdicts, key=lambda spec: BY_CONCERN.index(verdicts[spec]))


def tone(document: Figures) -> Tone:
    before, after = (round(value, 3) for value in _shortfalls(document))
    is_harmful = after > before or any(_changes(document, sure=True)) or _is_worse(document)
    if is_harmful or document["verdict"] == "not_reduced":
        return "warning"
    after = _missed_in_delivery(document) or after
    return "good" if document["verdict"] == "reduced" or after < before else "neutral"


def headlines(document: Figures) -> Iterator[Headline]:
    base, fair, best = (document["held_out"][variant] for variant in ("base", "fair", "best"))
    for spec in by_concern(document)[:1]:
        sizes = (words.gap_size(block["groupings"][spec]["gap"]) for block in (base, fair))
        if (verdict := document["verdicts"][spec]) != "too_little_data":
            is_wider = verdict == "not_reduced" and _widened(fair["groupings"][spec])
            note = "widened" if is_wider else findings.VERDICTS[verdict]
            yield Headline(f"Gap by {spec}", " → ".join(sizes), note)
    if sentences.is_judged(base):
        name, values = sentences.measure_name(base), [_value(b) for b in (base, fair, best)]
        label = words.capitalised(name)
        yield Headline(label, " → ".join(values[:2]), f"with nothing spent: {values[2]}")
    else:
        lost = words.share(document["reranking"]["score_lost"])
        yield Headline("Score lost", lost, "quality is not judged")
    before, after = base["providers"], fair["providers"]
    moved = " → ".join(map(words.share, _shortfalls(document)))
    chance = f"at random: {words.share(after['random_shortfall'])}"
    if delivered := _missed_in_delivery(document):
        moved = f"{words.share(before['shortfall'])} → {words.share(delivered)}"
        chance = f"as delivered; held out: {words.share(after['shortfall'])}"
    yield Headline(f"Shortfall by {after['spec']}", moved, chance)
    among = f"of {after['count']:,} {sentences.provider_noun(after)}s"
    yield Headline("Never shown", f"{before['never_shown']:,} → {after['never_shown']:,}", among)


def _gap(spec: str, document: Figures) -> str:
    base, fair = (document["held_out"][variant] for variant in ("base", "fair"))
    before, after = base["groupings"][spec], fair["groupings"][spec]
    name, like = sentences.measure_name(base), ", like for like" * bool(before["controlled_for"])
    now = words.gap_with_interval(after["gap"], "95% interval ")
    if opening := _GAP_VERDICTS.get(document["verdicts"][spec]):
        if _widened(after):
            opening = "The gap by {spec} widened"
        said = (
            f"{opening.format(spec=spec)}: in {name}{like}, it went from "
            f"{words.gap_size(before['gap'])} to {now} on held-out users. The base served "
            f"{quoted(before['gap']['worst'])} worst."
        )
        if after["verdict"] == "gap":
            said += f" A gap remains, with {quoted(after['gap']['worst'])} served worst."
        return f"{said} {'' if like else sentences.no_control(base)}"
    said = f"{sentences.grouping(spec, base)} That is in the base's lists."
    if after["verdict"] == "gap":
        worst = quoted(after["gap"]["worst"])
        said += f" The fair lists do show a gap: {now}, with {worst} served worst."
    return said


def _widened(grouping: Figures) -> bool:
    bounds = (change := grouping["baseline"]["gap_change"]) and change["interval"]
    return bool(bounds and bounds[0] is not None and bounds[0] > 0)


def _shortfall(document: Figures) -> str:
    base, fair = (document["held_out"][variant]["providers"] for variant in ("base", "fair"))
    before, after = map(words.share, _shortfalls(document))
    way = "fell" if fair["shortfall"] < base["shortfall"] else "rose"
    moved = f"stayed at {before}" if before == after else f"{way} from {before} to {after}"
    if delivered := _missed_in_delivery(document):
        moved = (
            f"is {words.share(delivered)} in the delivered lists, against {before} in the base's, "
            f"though the held-out lists reached {after}"
        )
    return (
        f"The shortfall by {fair['spec']} {moved}. That is the part of all exposure that would "
        f"have to move to give each {sentences.provider_noun(fair)} "
        f"{sentences.TARGETS[fair['target']]}."
    )


def _quality(document: Figures) -> str:
    base, fair = (document["held_out"][variant] for variant in ("base", "fair"))
    said = (
        f"Over {base['all']['users']:,} held-out users, {sentences.measure_name(base)} went from "
        f"{_value(base)} to {_value(fair)}"
    )
    said += sentences.size_of_change(sentences.change_of_all(fair))
    return f"{said}." + " The lists got worse." * _is_worse(document) + _beside_popular(base, fair)


def _beside_popular(base: Figures, fair: Figures) -> str:
    """A gain means less where one list for everyone does as well."""
    if (popular := base["all"].get("popular")) is None:
        return ""
    shown = words.number(popular)
    beaten = [
        f"the {name} lists"
        for name, block in (("base", base), ("fair", fair))
        if block["all"][block["measure"]] < popular and _value(block) != shown
    ]
    said = f" A list of the most popular items scores {shown}, which is more than "
    return f"{said}{' and '.join(beaten)} do." if beaten else ""


def _groups(document: Figures) -> str:
    if not document["verdicts"]:
        return ""
    lower, worse = (list(_changes(document, sure)) for sure in (False, True))
    if not lower:
        return "No group's lists measure worse than under the base."
    said = f"The lists got worse for {words.listed(worse)}. " if worse else ""
    if doubtful := [name for name in lower if name not in worse]:
        said += f"They measure worse for {words.listed(doubtful)}, which chance can explain."
    return said


def _changes(document: Figures, sure: bool) -> Iterator[str]:
    """The groups whose lists measure worse; if `sure`, by more than chance explains."""
    groupings = document["held_out"]["fair"]["groupings"]
    for spec in document["verdicts"]:
        for name, group in groupings[spec]["baseline"]["groups"].items():
            bounds = group["change_interval"]
            if round(group["change"] or 0, 1) < 0 and (not sure or (bounds and bounds[1] < 0)):
                yield f"{spec}: {name}" if len(groupings) > 1 else name


def _is_worse(document: Figures) -> bool:
    fair = document["held_out"]["fair"]
    bounds = sentences.is_judged(fair) and sentences.change_of_all(fair)["change_interval"]
    return bool(bounds and bounds[1] < 0)


def _spending(document: Figures) -> str:
    chosen, best = document["reranking"], document["held_out"]["best"]
    said = (
        f"With nothing spent, {sentences.measure_name(best)} would be {_value(best)} and the "
        f"shortfall {words.share(best['providers']['shortfall'])}."
    )
    said += f" {_treatment(chosen)}"
    if chosen["levelled"] and (ungrouped := chosen.get("ungrouped")):
        said += (
            f" Users in no group ({ungrouped:,}) keep all of their gain, which counts in the "
            "figures for all users."
        )
    if budget := document["options"]["max_harm"]:
        said += f" The harm budget lets a group's lists fall up to {budget:g}% below the base's."
        said += " Only prices can use it, and no anchor does." * ("anchors" in chosen)
    if any(_kind(half) != _kind(chosen) for half in chosen["halves"]):
        said += (
            " One half of the users, taken alone, led to another choice, so the held-out figures "
            "are a rough guide to the delivered lists. Their shortfall is "
            f"{words.share(chosen['delivered']['shortfall'])}."
        )
    return said


def _treatment(chosen: Figures) -> str:
    by = f"The delivered lists treat users by {' and '.join(chosen['levelled'])}"
    if "anchors" in chosen:
        return (
            f"{by}. Prices alone could not level the groups, or keep each at the base's quality, "
            "so anchors hold some nearer to the base's order. That gives up exposure as well as "
            "quality. To give everyone the blend's order, make accuracy the objective."
        )
    if not chosen["strength"]:
        return "The delivered lists spend nothing on exposure."
    if chosen["levelled"]:
        return f"{by}: those who are served better give up more of their gain, which buys exposure."
    return "The delivered lists treat all users alike, and use none of their attributes."


def _kind(chosen: Figures) -> object:
    anchors = chosen.get("anchors", {})
    anchored = [[n for n, a in anchors.get(spec, {}).items() if a] for spec in chosen["levelled"]]
    return (
        chosen["blend"],
        chosen["levelled"] if chosen["strength"] else None,
        [*filter(None, anchored)],
    )


def _little_gain(document: Figures) -> str:
    gain = sentences.change_of_all(document["held_out"]["best"])["change"]
    if document["reranking"]["blend"] and (gain is None or gain >= LITTLE_GAIN):
        return ""
    found = (
        f"{_BLEND} changes the base's quality by {words.change(gain)}"
        if document["reranking"]["blend"]
        else f"{_BLEND} is no better than the base, whose order is kept"
    )
    if document["reranking"]["delivered"]["shortfall"] < _LITTLE_SHORTFALL:
        remedy = "No provider is short, so a harm budget would buy nothing more."
    else:
        more = "a larger harm budget" if document["options"]["max_harm"] else "a harm budget"
        remedy = f"Only {more} would buy much more."
    return f"There is little gain to spend: {found}. {remedy}"


def _score(document: Figures) -> str:
    return (
        "There is no feedback, so there is no blend and no evidence on quality"
        + ", nor on any gap between groups" * bool(document["options"]["group"])
        + ". The prices act on the given scores, and the lists lose "
        f"{words.share(document['reranking']['score_lost'])} of their summed score."
    )


def _out_of_reach(document: Figures) -> str:
    chosen, is_given = document["reranking"], document["command"] == "rerank"
    least, left = chosen["least_shortfall"], chosen["delivered"]
    depth = document["data"]["lists"] / document["held_out"]["base"]["all"]["listed"]
    said = ""
    if least >= max(_LITTLE_SHORTFALL, left["shortfall"] / 4, left["random_shortfall"]):
        said = (
            "The candidates cannot mend all of the shortfall: in any order, at least "
            f"{words.share(least)} of all exposure would have to move."
        )
    if is_given and depth < 2 * document["options"]["n"]:
        said += f" With {depth:.0f} candidates a user, there is little to choose from."
    return said + " Give more candidates, above all of short providers." * bool(is_given and said)


def _clicks(document: Figures) -> str:
    if not (said := sentences.click_rate(document["held_out"]["base"])):
        return ""
    return f"{said} Users could click only on what they saw, which favours the base."


def _repeats(document: Figures) -> str:
    if not (repeats := document["reranking"]["repeats"]) or repeats["places"] < 0.001:
        return ""
    hits = f" and {words.share(repeats['hits'])} of its hits" if repeats["hits"] else ""
    return (
        f"Items that a user has had are left out, of the base's lists too. They made up "
        f"{words.share(repeats['places'])} of the given top {document['options']['n']}{hits}. To "
        "keep them, allow repeats."
    )


def _shortfalls(document: Figures) -> list[float]:
    return [document["held_out"][v]["providers"]["shortfall"] for v in ("base", "fair")]


def _missed_in_delivery(document: Figures) -> float | None:
    """The delivered lists' shortfall, where the held-out one promises visibly more than they give.

    Exposure needs no feedback, so the delivered figure is no estimate.
    """
    delivered: float = document["reranking"]["delivered"]["shortfall"]
    return delivered if delivered > _shortfalls(document)[1] + _VISIBLY_MORE else None


def _value(block: Figures) -> str:
    return words.number(block["all"][block["measure"]])
