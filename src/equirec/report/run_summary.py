"""The opening of a run's report: the verdict, what was done, and what it cost."""

import math

from equirec.evaluation.figures import Figures, Gap
from equirec.report import words
from equirec.report.documents import RunDocument
from equirec.report.layout import Headline
from equirec.report.shared_sections import caveat, extremes

_VERDICTS = {
    "reduced": "The gap in error between groups was reduced",
    "not_reduced": "There is a gap in error between groups, and it was not demonstrably reduced",
    "no_detectable_gap": "No gap in error between groups was detected, which does not rule one out",
}
_UNSEEN = {
    "run": "Held-out ratings had no part in training or in choosing the adjustment.",
    "adjust": "Held-out ratings had no part in choosing the adjustment. All this holds only if the "
    "model was not trained on them, which cannot be checked here.",
}


def verdict(document: RunDocument) -> str:
    base, fair = document["held_out"]["base"], document["held_out"]["fair"]
    if document["individual"]:
        moved = words.movement(base["r_indv"], fair["r_indv"])
        return f"On held-out ratings, inequality between single users (R_indv) {moved}."
    if base["gap"] is None:
        return (
            "There is too little data for a verdict: fewer than two groups have a held-out rating."
        )
    return (
        f"{_VERDICTS[document['verdict']]}: on held-out ratings it went from "
        f"{words.gap_with_interval(base['gap'], '95% interval ')} to "
        f"{words.gap_with_interval(fair['gap'])}."
    )


def summary(document: RunDocument) -> list[str]:
    paragraphs = [_meaning(document), _done(document), _cost(document), _side_effects(document)]
    if document["options"]["method"] == "perturb":
        paragraphs.insert(0, _overfit(document))
    return [paragraph for paragraph in paragraphs if paragraph]


def headlines(document: RunDocument) -> list[Headline]:
    held_out, seen = document["held_out"], document["in_sample"]
    base, fair = held_out["base"], held_out["fair"]

    def moved(blocks: Figures, key: str) -> str:
        return words.change(words.percent_change(blocks["base"][key], blocks["fair"][key]))

    def both(blocks: Figures, key: str) -> str:
        return f"{words.number(blocks['base'][key])} → {words.number(blocks['fair'][key])}"

    found = [
        Headline("R_grp, held out", moved(held_out, "r_grp"), both(held_out, "r_grp")),
        Headline("RMSE, held out", moved(held_out, "rmse"), both(held_out, "rmse")),
    ]
    if base["gap"]:
        before, after = words.gap_size(base["gap"]), words.gap_size(fair["gap"])
        found.insert(0, Headline("Gap, held out", after, f"was {before}"))
    if "best" in held_out:
        price = words.change(words.percent_change(held_out["best"]["rmse"], fair["rmse"]))
        return [*found, Headline("Price of equality", price, "RMSE, fair against best")]
    return [*found, Headline("R_grp, in-sample", moved(seen, "r_grp"), "not evidence of a gain")]


def _meaning(document: RunDocument) -> str:
    base, fair = document["held_out"]["base"], document["held_out"]["fair"]
    if base["gap"] is None or fair["gap"] is None:
        return ""
    return (
        "The gap is how much larger the typical error (RMSE) of the worst-served group is than "
        f"that of the best-served. Without adjustment, {extremes(base)}. With it, R_grp, which "
        f"measures inequality over all groups, {words.movement(base['r_grp'], fair['r_grp'])}. "
        + _UNSEEN[document["command"]]
        + caveat(base, document["verdict"] != "no_detectable_gap")
        + _surprise(document["verdict"], base["gap"], fair["gap"])
    )


def _surprise(verdict: str, before: Gap, after: Gap) -> str:
    """What the gap after adjustment shows, where the verdict would suggest otherwise."""
    if verdict == "no_detectable_gap" and after["interval"] and after["interval"][0] > 0:
        return " The verdict is on the unadjusted predictions: the adjusted ones do show a gap."
    if verdict == "reduced" and (after["percent"] or 0) > (before["percent"] or math.inf):
        return " The verdict weighs all groups: between the two extremes, the gap grew."
    return ""


def _overfit(document: RunDocument) -> str:
    seen, unseen = (
        words.movement(document[name]["base"]["r_grp"], document[name]["fair"]["r_grp"])
        for name in ("in_sample", "held_out")
    )
    return (
        f"In-sample, on the ratings that chose the adjustment, R_grp {seen}. Held out, it "
        f"{unseen}. Only the held-out figure says what users will get."
    )


def _done(document: RunDocument) -> str:
    method, options = document["method"], document["options"]
    if options["method"] == "perturb":
        aim = "groups most equal" if options["objective"] == "fairness" else "error smallest"
        done = (
            f"Each user's predictions were shifted at random in {options['k']:,} ways, and the "
            f"shift that made the {aim} in-sample was kept."
        )
        if method.get("optimal") is False:
            done += " The search did not prove that choice the best possible."
    elif method.get("by_group"):
        done = (
            "A more accurate prediction was built. The worst-served group gets the most of that "
            "improvement, and each other group only as much as keeps the errors level."
        )
        if lowered := [name for name, step in method["steps"].items() if step < 0]:
            done += (
                f" Under the harm budget of {options['max_harm']:g}%, predictions for "
                f"{words.listed(lowered)} were made less personal."
            )
    else:
        done = "Everyone gets the most accurate prediction available; nobody is treated by group."
    if method.get("tolerance_met") is not None:
        outcome = "was met" if method["tolerance_met"] else "could not be met"
        done += f" The tolerance of {options['tolerance']:g} on R_grp {outcome} in-sample."
    return f"What was done: {done[0].lower()}{done[1:]}"


def _side_effects(document: RunDocument) -> str:
    """Names other attributes that now show a gap, at least a point wider than it was."""
    widened = []
    for spec, blocks in document["attributes"].items():
        before, after = blocks["base"]["gap"], blocks["fair"]["gap"]
        if not (before and after and after["interval"] and after["interval"][0] > 0):
            continue
        if (after["percent"] or 0) > (before["percent"] or math.inf) + 1:
            widened.append(f"by {spec}, from {words.gap_size(before)} to {words.gap_size(after)}")
    return f"A side effect: the gap widened {'; '.join(widened)}." if widened else ""


def _cost(document: RunDocument) -> str:
    held_out = document["held_out"]
    base, fair = held_out["base"]["rmse"], held_out["fair"]["rmse"]
    cost = (
        f"What it cost: overall RMSE {words.movement(base, fair)}, from {words.number(base)} to "
        f"{words.number(fair)}."
    )
    if "best" in held_out and math.isclose(best := held_out["best"]["rmse"], fair):
        cost += " That equals the best available, so no accuracy was given up for equality."
    elif "best" in held_out:
        price = words.change(words.percent_change(best, fair))
        cost += (
            f" Giving everyone the best prediction would reach {words.number(best)}, so the price "
            f"of equality is {price} in RMSE."
        )
    changes = {
        name: effect["against_base"]
        for name, effect in document["effects"].items()
        if effect["against_base"] is not None
    }
    harmed = sorted((name for name in changes if changes[name] >= 0.05), key=changes.__getitem__)
    if document["individual"]:
        return f"{cost} The error rose for {len(harmed):,} of {len(changes):,} users."
    if not harmed:
        return f"{cost} No group's error rose."
    most = words.estimate(document["effects"][harmed[-1]], "against_base", words.change)
    others = f"{len(harmed):,} groups, most for " if len(harmed) > 1 else ""
    return f"{cost} The error rose for {others}{words.quoted(harmed[-1])}: {most}."
