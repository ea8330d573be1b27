"""Why a gap remains after the adjustment, and what would close it."""

import math

from equirec.evaluation.figures import Figures, Gap
from equirec.report import words
from equirec.report.documents import RunDocument

_ALIKE = {
    "activity": "among users with equally many ratings",
    "variety": "among users with equally varied ratings",
    "both": "with both equal",
}
_LITTLE_LESS = 0.8
_NOTABLY_MANY, _NOTABLY_VARIED = 1.1, 1.02
"""How many times as many, or as varied, ratings must be for the difference to be mentioned."""


def why_it_remains(run: RunDocument) -> str:
    """For a grouping that shows a gap under fair."""
    gap, remainder = run["held_out"]["fair"]["gap"], run.get("remainder")
    if gap is None:
        return ""
    said = [_under_best(run), remainder and _habits(gap, remainder), _remedy(run)]
    is_held_back = any(low < 1 for low, _ in run["method"].get("step_ranges", {}).values())
    if is_held_back and run["held_out"]["best"]["verdict"] == "no_detectable_gap":
        said[1] = "The gap stays because some users are held back, to level another grouping."
    return " ".join(filter(None, (f"Why a gap remains by {run['options']['group']}:", *said)))


def _under_best(run: RunDocument) -> str:
    held_out = run["held_out"]
    if "best" not in held_out:
        return "random shifts add no accuracy that could be shared out."
    if held_out["best"]["gap"] is None:
        return "its size under the most accurate prediction is unknown."
    gain = words.percent_change(held_out["base"]["rmse"], held_out["best"]["rmse"]) or 0
    more = f"{'only ' * (gain > -5)}{words.percent(-gain)} more" if gain <= -0.05 else "no more"
    return (
        f"given to everyone, the most accurate prediction found has a gap of "
        f"{words.gap_size(held_out['best']['gap'])}, and it is {more} accurate than the base one."
    )


def _habits(gap: Gap, remainder: Figures) -> str:
    worst, best = words.quoted(gap["worst"]), words.quoted(gap["best"])
    (few, many), (varied, steady) = remainder["ratings_per_user"], remainder["rating_deviation"]
    alike, percent, found = remainder["gap_among_alike"], gap["percent"] or math.inf, {}
    if many > _NOTABLY_MANY * few:
        found["activity"] = f"fewer ratings ({few:,.1f} a user, against {many:,.1f})"
    if varied > _NOTABLY_VARIED * steady:
        deviations = f"{words.number(varied)}, against {words.number(steady)}"
        found["variety"] = f"more varied ratings (a standard deviation of {deviations})"
    if not found:
        return f"Users in {worst} do not give notably fewer or more varied ratings than {best}."
    habits = " and ".join(found.values())
    said = f"Held-out ratings aside, users in {worst} give {habits} than those in {best}."
    left = {key: alike[key] for key in found}
    left = {key: size for key, size in left.items() if size is not None and size < percent}
    if not left:
        return f"{said} But the gap is no smaller among users who are alike in that."
    if len(left) > 1 and alike["both"] is not None:
        left["both"] = alike["both"]
    sizes = [
        f"{words.percent(size) if size > 0 else 'gone'} {_ALIKE[key]}" for key, size in left.items()
    ]
    little = ", so that explains little of it" * (min(left.values()) > _LITTLE_LESS * percent)
    return f"{said} The gap of {words.gap_size(gap)} would be {', '.join(sizes)}{little}."


def _remedy(run: RunDocument) -> str:
    options, remainder, said = run["options"], run.get("remainder"), []
    if options["method"] == "perturb":
        return "Method 'calibrated' builds a more accurate prediction first."
    if options["objective"] == "accuracy":
        return "The objective 'accuracy' does not level the groups."
    if not run["method"]["by_group"]:
        return "It was not levelled, since in-sample the most accurate prediction showed no gap."
    if options["tolerance"] is not None and run["method"]["tolerance_met"]:
        said.append("The tolerance accepts a gap; a smaller one may leave less.")
    elif remainder and (budget := remainder["budget"]):
        size = f"{budget['percent']:g}%"
        gap = "unbounded" if budget["gap"] is None else words.percent(budget["gap"])
        said.append(
            f"A harm budget of {size} would bring it to {gap}, which chance can explain."
            if budget["closes"]
            else f"No harm budget up to {size} would close it: the largest leaves a gap of {gap}."
        )
        said += [
            f"It would raise a group's error by {words.percent(choice['worst_change'])}."
            for choice in run["trade_off"]
            if (choice["kind"], choice["setting"]) == ("budget", budget["percent"])
            and budget["closes"]
            and (choice["worst_change"] or 0) > 0
        ]
    if run["command"] == "adjust" and not run["data"]["ratings"]:
        said.append(
            "The model's training ratings were not given. With them a more accurate prediction "
            "can be built, which usually closes far more of the gap."
        )
    return " ".join(said)
