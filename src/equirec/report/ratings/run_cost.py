"""What a run changed for whom, who paid for it, and why a gap remains."""

import math
from collections.abc import Sequence

from equirec.evaluation.figures import Figures, Gap
from equirec.options import Tolerance
from equirec.report import words
from equirec.report.documents import RunDocument

_VISIBLE = 0.05
"""The least change in percent that does not round to 0.0%."""
_MOST_NAMED = 4
_ALIKE = {
    "activity": "among users with equally many ratings",
    "variety": "among users with equally varied ratings",
    "both": "with both equal",
}
_LITTLE_LESS = 0.8
_NOTABLY_MANY, _NOTABLY_VARIED = 1.1, 1.02
"""How many times as many, or as varied, ratings must be for the difference to be mentioned."""


def is_unchanged(run: RunDocument) -> bool:
    """Whether every group kept the base prediction, or one that is just as accurate."""
    if _took_no_step(run):
        return True
    base, fair = (run["held_out"][variant]["rmse"] for variant in ("base", "fair"))
    changes = (effect["against_base"] or 0 for effect in run["effects"].values())
    return math.isclose(base, fair, abs_tol=1e-12) and all(abs(each) < 1e-9 for each in changes)


def price(run: RunDocument) -> float:
    """The percent by which RMSE lies above that of `best`; 0 where that is too little to show."""
    held_out = run["held_out"]
    best = held_out.get("best", held_out["fair"])
    above = words.percent_change(best["rmse"], held_out["fair"]["rmse"]) or 0
    return above if above >= _VISIBLE else 0


def done(runs: Sequence[RunDocument]) -> str:
    first, options = runs[0], runs[0]["options"]
    levelled = [run for run in runs if run["method"].get("by_group")]
    if options["method"] == "perturb":
        aim = "groups most equal" if options["objective"] == "fairness" else "error smallest"
        said = [
            f"each user's predictions were shifted at random in {options['k']:,} ways, and the "
            f"shift that made the {aim} in-sample was kept."
        ]
        if first["method"].get("optimal") is False:
            said.append("The search did not prove that choice the best possible.")
    elif not levelled:
        said = ["everyone gets the most accurate prediction found; nobody is treated by group."]
        if options["objective"] == "fairness":
            said.append("The in-sample ratings gave no evidence that it leaves a gap.")
    elif all(map(_took_no_step, runs)):
        said = ["nothing, for any group. No step would have made the errors more level."]
    elif len(runs) == 1:
        said = [
            "each group takes a step from the base prediction (0%) towards the most accurate one "
            f"found (100%): {_steps(first)}."
        ]
    else:
        said = [
            "each combination of groups takes a step from the base prediction (0%) towards the "
            "most accurate one found (100%).",
            *(f"By {run['options']['group']}, on average: {_steps(run)}." for run in levelled),
        ]
    if levelled and _has_ungrouped(runs):
        said.append("Users with no group get the most accurate prediction.")
    return " ".join(("What was done:", *said))


def cost(runs: Sequence[RunDocument]) -> str:
    first = runs[0]
    base, fair = (first["held_out"][variant]["rmse"] for variant in ("base", "fair"))
    if (
        words.number(base) == words.number(fair)
        and abs(words.percent_change(base, fair) or 0) < _VISIBLE
    ):
        said = [f"the typical error (RMSE) stays at {words.number(fair)}."]
    else:
        moved = words.movement(base, fair)
        said = [
            f"the typical error (RMSE) {moved}, from {words.number(base)} to {words.number(fair)}."
        ]
    levelled = [run for run in runs if run["method"].get("by_group")]
    payers = _largest(levelled, "against_best")
    if above := price(first):
        said.append(
            "Giving everyone the most accurate prediction would reach "
            f"{words.number(first['held_out']['best']['rmse'])}, so the price of equality is "
            f"{words.percent(above)} more error."
        )
    elif "best" in first["held_out"] and levelled and not is_unchanged(first):
        said.append("Overall, no accuracy was given up for equality.")
    if above and payers:
        name, effect = payers[0]
        who = (
            f"{len(payers):,} groups pay it, most of all {name}"
            if payers[1:]
            else f"{name} pays it"
        )
        denied = words.percent(effect["against_best"])
        said.append(f"{who}: its error is {denied} larger than it could have been.")
    return " ".join(
        filter(None, ("What it cost:", *said, _harm(runs), _budget(runs), _tolerance(runs)))
    )


def setback(runs: Sequence[RunDocument]) -> str:
    """For the verdict: a gap can also narrow because a group is served worse."""
    if sure := _surely_harmed(runs):
        name, rise = sure[0][0], words.percent(sure[0][1]["against_base"])
        whom = f"{name} and {len(sure) - 1:,} more" if sure[1:] else name
        size = f"up to {rise}" if sure[1:] else rise
        return f"The adjustment serves {whom} worse than before, with {size} more error."
    overall = words.percent_change(*(runs[0]["held_out"][v]["rmse"] for v in ("base", "fair"))) or 0
    return f"The error measures {words.percent(overall)} higher overall." * (overall >= _VISIBLE)


def _took_no_step(run: RunDocument) -> bool:
    steps = {} if "erased_groups" in run else run["method"].get("steps", {})
    return bool(steps) and all(_extent(run, name) == (0, 0) for name in steps)


def _extent(run: RunDocument, name: str) -> tuple[float, float]:
    """The least and the largest step of a group's users."""
    step = run["method"]["steps"][name]
    low, high = run["method"].get("step_ranges", {}).get(name, (step, step))
    return low, high


def _steps(run: RunDocument) -> str:
    """Each group's step, from the largest; of many, the outermost and the worst-served one's."""
    steps, base = run["method"]["steps"], run["held_out"]["base"]
    takers: dict[str, list[str]] = {}
    for name in sorted(steps, key=steps.__getitem__, reverse=True):
        takers.setdefault(f"{100 * steps[name]:z.0f}%", []).append(name)
    sizes = list(takers)
    if len(sizes) > _MOST_NAMED:
        worst = base["gap"] and base.get("verdict") == "gap" and base["gap"]["worst"]
        sizes = [s for s in sizes if s in (sizes[0], sizes[-1]) or worst in takers[s]]
    said = [f"{size} for {words.listed(takers[size], 3)}" for size in sizes]
    if others := len(steps) - sum(len(takers[size]) for size in sizes):
        said.append(f"the other {others:,} lie between {sizes[-1]} and {sizes[0]}")
    return "; ".join(said) or "no longer known"


def _has_ungrouped(runs: Sequence[RunDocument]) -> bool:
    """Known only with one grouping: with several, each may lack other users."""
    block = runs[0]["in_sample"]["base"]
    is_known = len(runs) == 1 and "erased_groups" not in runs[0]
    return is_known and block["users"] > sum(g["users"] for g in block["groups"].values())


def _budget(runs: Sequence[RunDocument]) -> str:
    first, budget = runs[0], runs[0]["options"]["max_harm"]
    if not budget:
        return ""
    lowered = [n for run in runs for n in run["method"]["steps"] if _extent(run, n)[0] < 0]
    if not lowered and "erased_groups" in first:
        return ""
    if not lowered:
        return f"The harm budget of {budget:g}% was not spent."
    whom = words.listed(lowered) if len(runs) == 1 else "some combinations"
    return f"Under the harm budget of {budget:g}%, predictions for {whom} were made less personal."


def _tolerance(runs: Sequence[RunDocument]) -> str:
    given, met = runs[0]["options"]["tolerance"], runs[0]["method"].get("tolerance_met")
    if given is None:
        return ""
    tolerance = Tolerance.of(given)
    outcome = (
        "was not needed" if met is None else f"{'was' if met else 'could not be'} met in-sample"
    )
    if tolerance.is_gap:
        return f"The tolerance, a gap of {tolerance.value:g}%, {outcome}."
    said = f"The tolerance of {tolerance.value:g} on R_grp {outcome}."
    gaps = [_as_gap(tolerance.value, run) for run in runs if not run["individual"]]
    if not gaps:
        return said
    if max(gaps) < math.inf:
        return f"{said} Here that value allows a gap of up to {words.percent(max(gaps))}."
    return f"{said} Here that value allows any gap; to limit the gap, give it with a percent sign."


def _as_gap(r_grp: float, run: RunDocument) -> float:
    """The widest gap with this R_grp: two groups far apart, and the others at the mean."""
    losses = [g["loss"] for g in run["in_sample"]["fair"]["groups"].values() if g["loss"]]
    mean, reach = sum(losses) / max(len(losses), 1), math.sqrt(r_grp * len(losses) / 2)
    return 100 * math.sqrt((mean + reach) / (mean - reach)) - 100 if reach < mean else math.inf


def _largest(runs: Sequence[RunDocument], key: str) -> list[tuple[str, Figures]]:
    """The groups whose error under fair is visibly larger, from the most, with their effects."""
    found = [
        (words.quoted(name) + f" ({run['options']['group']})" * (len(runs) > 1), effect)
        for run in runs
        for name, effect in run["effects"].items()
        if (effect.get(key) or 0) >= _VISIBLE
    ]
    return sorted(found, key=lambda entry: entry[1][key], reverse=True)


def _surely_harmed(runs: Sequence[RunDocument]) -> list[tuple[str, Figures]]:
    harmed = _largest(runs, "against_base")
    return [each for each in harmed if (each[1].get("against_base_interval") or [0])[0] > 0]


def _harm(runs: Sequence[RunDocument]) -> str:
    """A rise that chance can explain is counted, and names nobody."""
    harmed = _largest(runs, "against_base")
    if runs[0]["individual"]:
        judged = sum(effect["against_base"] is not None for effect in runs[0]["effects"].values())
        return f"The error rose for {len(harmed):,} of {judged:,} users."
    sure, said = _surely_harmed(runs), []
    if sure:
        (name, effect), others = sure[0], f"{len(sure):,} groups, most for " * (len(sure) > 1)
        most = words.estimate(effect, "against_base", words.change)
        said.append(f"The error rose for {others}{name}: {most}.")
    if unsure := len(harmed) - len(sure):
        said.append(
            f"The error measures higher for {unsure:,} {'more ' * bool(sure)}"
            f"group{'s' * (unsure > 1)}, with too little evidence to tell that from chance."
        )
    return " ".join(said) or "No group's error rose."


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
