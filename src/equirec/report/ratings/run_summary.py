"""The opening of a run's report: the verdict, what was found, and the large figures.

A `run` here is the document as it would be with one grouping alone. Reports of version 0.1 lack
some keys, and their verdict can differ from the interval beside it.
"""

from collections.abc import Sequence

from equirec.evaluation.figures import Figures
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.evaluation.verdict import BY_CONCERN
from equirec.report import findings, words
from equirec.report.documents import RunDocument
from equirec.report.layout import Headline, Tone
from equirec.report.ratings import run_cost
from equirec.report.ratings.run_cost import is_unchanged, why_it_remains
from equirec.report.sections import caveat, extremes

_WIDER, _NEARLY_ALL, _MOST = 1.05, 0.8, 0.5
_MOST_GAP_TILES = 4
_ERASED = (
    f"A user was erased, so groups of under {MIN_MEMBERS} users were removed from this report. "
    "What it says of groups is about the others."
)
_UNSEEN = {
    "run": "Held-out ratings had no part in training or in choosing the adjustment.",
    "adjust": "Held-out ratings had no part in choosing the adjustment. All this holds only if the "
    "model was not trained on them, which cannot be checked here.",
}


def had_gap(run: RunDocument) -> bool:
    """Whether a gap was found before the adjustment."""
    is_in_base = run["held_out"]["base"].get("verdict", "gap") == "gap"
    return is_in_base and not _lacks_data(run) and run["verdict"] in ("reduced", "not_reduced")


def shows_gap(block: Figures) -> bool:
    return bool(block["gap"] and block["gap"]["interval"] and block["gap"]["interval"][0] > 0)


def shows_any_gap(run: RunDocument) -> bool:
    """Without one, before or after, a change in R_grp is noise."""
    return had_gap(run) or _is_new_gap(run)


def _is_new_gap(run: RunDocument) -> bool:
    """Earlier versions gave such a run the verdict of its base."""
    base, fair = run["held_out"]["base"], run["held_out"]["fair"]
    is_shown = run["verdict"] == "not_reduced" or (shows_gap(fair) and not shows_gap(base))
    return is_shown and not (had_gap(run) or _lacks_data(run))


def verdict(runs: Sequence[RunDocument]) -> str:
    alarms = [*_harms(runs), *map(_small_group, runs)]
    if len(runs) == 1:
        return _sentences(_verdict(runs[0]), *alarms)
    outcomes: dict[str, list[str]] = {}
    for run in _by_concern(runs):
        outcomes.setdefault(_outcome(run), []).append(_spec(run))
    said = [f"By {words.listed(specs)}, {outcome}." for outcome, specs in outcomes.items()]
    return _sentences(*said, *alarms)


def tone(runs: Sequence[RunDocument]) -> Tone:
    def is_worrying(run: RunDocument) -> bool:
        fair = run["held_out"]["fair"]
        if shows_any_gap(run) and run["verdict"] == "not_reduced":
            return True
        return shows_gap(fair) and (not had_gap(run) or (_remaining(run) or 0) >= _NEARLY_ALL)

    if _harms(runs) or any(map(is_worrying, runs)):
        return "warning"
    return "good" if any(map(had_gap, runs)) else "neutral"


def summary(runs: Sequence[RunDocument]) -> list[str]:
    first, runs = runs[0], _by_concern(runs)
    meaning = _sentences(
        findings.GAP_IN_ERROR * (not first["individual"]), _UNSEEN[first["command"]]
    )
    if len(runs) == 1:
        found = [_sentences(_found(first), meaning)]
    else:
        notable = [_sentences(_verdict(run), _found(run)) for run in runs if not _is_quiet(run)]
        found = [*notable, _within_chance(list(filter(_is_quiet, runs))), meaning]
    paragraphs = [
        *found,
        run_cost.cost(runs),
        *(why_it_remains(run) for run in runs if shows_gap(run["held_out"]["fair"])),
        *map(_bias_removed, runs),
        *(findings.unpredicted(_spec(run), run["held_out"]["base"]) for run in runs),
        _behind_popular(first),
        _ERASED * any("erased_groups" in run for run in runs),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def headlines(runs: Sequence[RunDocument]) -> list[Headline]:
    first, ranked = runs[0], _by_concern(runs)[:_MOST_GAP_TILES]
    tiles = [_gap_tile(run) for run in ranked if not run["individual"]]
    before, after = (first["held_out"][variant]["rmse"] for variant in ("base", "fair"))
    value, detail = words.number(after), "unchanged"
    if not is_unchanged(first):
        detail = f"{words.number(before)} → {value}"
        value = words.change(words.percent_change(before, after))
    tiles.append(Headline("Typical error (RMSE)", value, detail))
    if price := run_cost.price(first):
        tiles.append(
            Headline("Price of equality", words.change(price), "in error, against the best")
        )
    return tiles


def _by_concern(runs: Sequence[RunDocument]) -> list[RunDocument]:
    return sorted(runs, key=lambda run: BY_CONCERN.index(run["verdict"]))


def _gap_tile(run: RunDocument) -> Headline:
    base, fair = run["held_out"]["base"], run["held_out"]["fair"]
    label = f"Gap by {_spec(run)}, held out"
    if had_gap(run):
        before = "unchanged" if is_unchanged(run) else f"was {words.gap_size(base['gap'])}"
        return Headline(label, words.gap_size(fair["gap"]), before)
    if shows_gap(fair):
        return Headline(label, words.gap_size(fair["gap"]), "none detected before")
    if _lacks_data(run):
        return Headline(label, "unknown", words.TOO_LITTLE)
    return Headline(label, "not detected", "which does not rule one out")


def _outcome(run: RunDocument) -> str:
    if _is_erased(run):
        return "the gap was erased with a small group"
    if _is_new_gap(run):
        return "the adjustment leaves a gap where none was detected before"
    if not had_gap(run):
        return "there is too little data" if _lacks_data(run) else "no gap was detected"
    if is_unchanged(run):
        return "nothing was changed, and the gap remains"
    if run["verdict"] == "not_reduced":
        if (_remaining(run) or 0) > _WIDER:
            return "there is a gap, and it measures wider than before"
        return "there is a gap, and it was not demonstrably reduced"
    remaining = _remaining(run) if shows_gap(run["held_out"]["fair"]) else None
    if remaining is None or remaining <= _MOST:
        return "the gap was reduced"
    if remaining >= 1:  # Version 0.1 judged by R_grp alone.
        return "inequality over all groups fell, but between the two extremes, the gap grew"
    if remaining >= _NEARLY_ALL:
        return "nearly all of the gap remains"
    return "the gap was reduced, but most of it remains"


def _verdict(run: RunDocument) -> str:
    base, fair, spec = run["held_out"]["base"], run["held_out"]["fair"], _spec(run)
    if _is_erased(run):
        return (
            f"The gap by {spec} rested on a group of under {MIN_MEMBERS} users, whose figures were "
            "removed when a user was erased. Run again for a verdict."
        )
    if _lacks_data(run):
        return findings.too_little(spec, {"individual": run["individual"]})
    if run["individual"] and not shows_any_gap(run):
        return "No gap in error between single users was detected, which does not rule one out."
    if not shows_any_gap(run):
        assert base["gap"] is not None
        doubt = findings.undetected(spec, base["gap"])
        if shows_gap(base):  # Version 0.1 tested on other ratings.
            measured = words.gap_with_interval(base["gap"], "95% interval ")
            doubt = f"which does not rule one out: by {spec}, held-out ratings show {measured}"
        return f"No gap in error between groups was detected, {doubt}."
    outcome = _outcome(run).capitalize()
    if outcome.startswith(("The gap", "There is a gap")) and not run["individual"]:
        outcome = outcome.replace("gap", "gap in error between groups", 1)
    if run["individual"]:
        moved = words.movement(base["r_indv"], fair["r_indv"])
        return f"{outcome}: on held-out ratings, inequality between single users {moved}."
    before = words.gap_with_interval(base["gap"], "95% interval ")
    if is_unchanged(run):
        return f"{outcome}: by {spec}, on held-out ratings it is {before}."
    after = words.gap_with_interval(fair["gap"])
    return f"{outcome}: by {spec}, on held-out ratings it went from {before} to {after}."


def _harms(runs: Sequence[RunDocument]) -> list[str]:
    """The ways, besides a gap, in which users are served badly or worse than before."""
    said = [run_cost.setback(runs), *map(_bias, runs), _side_effects(runs[0])]
    return [each for each in said if each]


def _bias(run: RunDocument) -> str:
    """A step makes one where the base leans for all, and only some groups are rid of that."""
    base, fair = run["held_out"]["base"], run["held_out"]["fair"]
    if not (findings.has_bias(fair) and (now := fair["bias"] and fair["bias"]["gap"])):
        return ""
    said, size = "A bias remains", f"{words.gap_size(now)} of the typical error"
    if not is_unchanged(run) and (before := base["bias"] and base["bias"]["gap"]):
        size += f", where it was {words.gap_size(before)}"
        if (now["percent"] or 0) > _WIDER * (before["percent"] or 0):
            said = f"The adjustment {'widens' if findings.has_bias(base) else 'creates'} a bias"
    return f"{said}: by {_spec(run)}, {findings.leaning(fair)}, a difference of {size}."


def _small_group(run: RunDocument) -> str:
    """A verdict must not hide a small group that is served worse."""
    for variant, when in (("fair", ""), ("base", "Before the adjustment: ")):
        if (gap := run["held_out"][variant]["gap"]) and gap.get("small"):
            worst = f"By {_spec(run)}, {words.quoted(gap['worst'])} is served worst."
            return f"{when}{worst} {findings.grounds({'gap': gap | {'clearest': None}})}"
    return ""


def _found(run: RunDocument) -> str:
    """Who was served worst, before and after, and how much of the gap remains."""
    base, fair = run["held_out"]["base"], run["held_out"]["fair"]
    if not (base["gap"] and fair["gap"]):
        return ""
    said = []
    if had_gap(run):
        said.append(f"Without adjustment, {extremes(base)}.")
        said.append(findings.grounds({"gap": base["gap"] | {"small": []}}))
    elif not (_lacks_data(run) or is_unchanged(run) or shows_gap(fair)):
        after = words.gap_with_interval(fair["gap"])
        said.append(f"That is before the adjustment; with it, the gap measures {after}.")
    if not had_gap(run) and run["method"].get("by_group") and not is_unchanged(run):
        said.append(
            "The ratings that chose the adjustment did show a gap, so steps were taken by group, "
            "but the held-out ratings do not confirm it for the base."
        )
    if had_gap(run) and is_unchanged(run):
        return _sentences(*said, caveat(base, True))
    if shows_gap(fair):
        said.append(f"With the adjustment, {extremes(fair)}.")
        remaining = _remaining(run) if had_gap(run) else None
        if remaining is not None and remaining < 1:
            said.append(f"So {100 * remaining:.0f}% of the gap remains.")
    elif had_gap(run) and fair["gap"]["interval"]:
        said.append("With the adjustment, chance can explain the gap that is left.")
    return _sentences(*said, caveat(base, had_gap(run)))


def _is_quiet(run: RunDocument) -> bool:
    """Whether this grouping showed no gap at any point, and so was not levelled."""
    is_level = run["verdict"] == "no_detectable_gap" and not _lacks_data(run)
    return is_level and not (shows_gap(run["held_out"]["fair"]) or run["method"].get("by_group"))


def _within_chance(runs: Sequence[RunDocument]) -> str:
    each = "; ".join(
        f"by {_spec(run)}, {words.gap_size(run['held_out']['base']['gap'])} before the adjustment "
        f"and {words.gap_with_interval(run['held_out']['fair']['gap'], '95% interval ')} with it"
        for run in runs
    )
    return each and f"Chance can explain these measured gaps, which does not rule one out: {each}."


def _bias_removed(run: RunDocument) -> str:
    before, after = (findings.bias(_spec(run), run["held_out"][v]) for v in ("base", "fair"))
    said = f"Without adjustment there is a bias. {before} With the adjustment, none is detected."
    return said if before and not after else ""


def _side_effects(run: RunDocument) -> str:
    """Names other attributes that now show a gap, at least a point wider than it was."""
    widened = []
    for spec, blocks in run["attributes"].items():
        before, after = blocks["base"]["gap"], blocks["fair"]["gap"]
        if not (before and after and shows_gap(blocks["fair"]) and before["percent"] is not None):
            continue
        if after["percent"] is None or after["percent"] > before["percent"] + 1:
            widened.append(f"by {spec}, from {words.gap_size(before)} to {words.gap_size(after)}")
    return f"The adjustment widens the gap {'; '.join(widened)}." if widened else ""


def _behind_popular(run: RunDocument) -> str:
    """Says so where the lists are clearly worse than one list for everyone."""
    if not (lists := run["lists"]) or not (popular := lists["all"].get("popular")):
        return ""
    fair = lists["all"]["fair"]
    ours, theirs = fair.get("ndcg_interval"), popular.get("ndcg_interval")
    if not (ours and theirs and ours[1] < theirs[0]):
        return ""
    return (
        "The lists find fewer of the items that users liked than a list of the most rated items "
        f"does: NDCG@{lists['n']} is {words.number(fair['ndcg'])}, against "
        f"{words.number(popular['ndcg'])}."
    )


def _remaining(run: RunDocument) -> float | None:
    """The gap under fair, as a share of that under base."""
    before, after = (run["held_out"][variant]["gap"] for variant in ("base", "fair"))
    if not (before and after and before["percent"]) or after["percent"] is None:
        return None
    return after["percent"] / before["percent"]


def _lacks_data(run: RunDocument) -> bool:
    is_unmeasured = not run["individual"] and run["held_out"]["base"]["gap"] is None
    return is_unmeasured or _is_erased(run) or run["verdict"] == "too_little_data"


def _is_erased(run: RunDocument) -> bool:
    gaps = (run["held_out"][variant]["gap"] for variant in ("base", "fair"))
    return "erased_groups" in run and run["verdict"] != "too_little_data" and None in gaps


def _spec(run: RunDocument) -> str:
    return run["options"]["group"]


def _sentences(*sentences: str) -> str:
    return " ".join(sentence.strip() for sentence in sentences if sentence)
