"""The opening of a run's report: the verdict, who paid for it, and why a gap remains.

A `run` here is the document as it would be with one grouping alone.
"""

import math
from collections.abc import Sequence

from equirec.evaluation.figures import Figures, Gap
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.evaluation.verdict import BY_CONCERN
from equirec.options import Tolerance
from equirec.report import findings, outcome, words
from equirec.report.documents import RunDocument
from equirec.report.findings import ERROR, shows_gap
from equirec.report.layout import Headline
from equirec.report.outcome import Outcome

_ERASED = (
    f"A user was erased, so groups of under {MIN_MEMBERS} users were removed from this report. "
    "What it says of groups is about the others."
)
_UNSEEN = {
    "run": "Held-out ratings had no part in training or in choosing the adjustment.",
    "adjust": "Held-out ratings had no part in choosing the adjustment. All this holds only if the "
    "model was not trained on them, which cannot be checked here.",
}
_MOST_NAMED = 4
_ALIKE = {
    "activity": "among users with equally many ratings",
    "variety": "among users with equally varied ratings",
    "both": "with both equal",
}
_LITTLE_LESS = 0.8
_NOTABLY_MANY, _NOTABLY_VARIED = 1.1, 1.02
"""How many times as many, or as varied, ratings must be for the difference to be mentioned."""


def outcome_of(run: RunDocument) -> Outcome:
    base, fair = run["held_out"]["base"], run["held_out"]["fair"]
    is_erased = "erased_groups" in run and run["verdict"] != "too_little_data"
    return Outcome(
        _spec(run),
        run["verdict"],
        base,
        fair,
        ERROR,
        individual=run["individual"],
        is_unchanged=is_unchanged(run),
        is_erased=is_erased and None in (base["gap"], fair["gap"]),
    )


def verdict(runs: Sequence[RunDocument]) -> str:
    found = outcome.in_brief(map(outcome_of, runs)) if runs[1:] else outcome_of(runs[0]).sentence()
    return words.sentences(found, *harms(runs), *map(_small_group, runs))


def summary(runs: Sequence[RunDocument]) -> list[str]:
    first, runs = runs[0], sorted(runs, key=lambda run: BY_CONCERN.index(run["verdict"]))
    meaning = words.sentences(
        ERROR.gap_meaning() * (not first["individual"]), _UNSEEN[first["command"]]
    )
    if len(runs) == 1:
        found = [words.sentences(_found(first), meaning)]
    else:
        notable = [
            words.sentences(outcome_of(run).sentence(), _found(run))
            for run in runs
            if not _is_quiet(run)
        ]
        found = [*notable, _within_chance(list(filter(_is_quiet, runs))), meaning]
    return [
        *found,
        cost(runs),
        *(why_it_remains(run) for run in runs if shows_gap(run["held_out"]["fair"])),
        *map(_bias_removed, runs),
        *(findings.unpredicted(_spec(run), run["held_out"]["base"]) for run in runs),
        _behind_popular(first),
        _ERASED * any("erased_groups" in run for run in runs),
    ]


def headlines(runs: Sequence[RunDocument]) -> list[Headline]:
    first, tiles = runs[0], outcome.tiles(map(outcome_of, runs))
    before, after = (first["held_out"][variant]["rmse"] for variant in ("base", "fair"))
    value, detail = words.number(after), "unchanged"
    if not is_unchanged(first):
        detail = f"{words.number(before)} → {value}"
        value = words.change(words.percent_change(before, after))
    tiles.append(Headline("Typical error (RMSE)", value, detail))
    if above := price(first):
        tiles.append(
            Headline("Price of equality", words.change(above), "in error, against the best")
        )
    return tiles


def harms(runs: Sequence[RunDocument]) -> list[str]:
    """The ways, besides a gap, in which users are served badly or worse than before."""
    said = [setback(runs), *map(_bias, runs), _side_effects(runs[0])]
    return [each for each in said if each]


def _bias(run: RunDocument) -> str:
    """A step makes one where the base leans for all, and only some groups are rid of that."""
    base, fair = run["held_out"]["base"], run["held_out"]["fair"]
    if not (findings.has_bias(fair) and (now := fair["bias"] and fair["bias"]["gap"])):
        return ""
    said, size = "A bias remains", f"{words.gap_size(now)} of the typical error"
    if not is_unchanged(run) and (before := base["bias"] and base["bias"]["gap"]):
        size += f", where it was {words.gap_size(before)}"
        if (now["percent"] or 0) > outcome.WIDER * (before["percent"] or 0):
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
    found = outcome_of(run)
    is_levelled = run["method"].get("by_group") and not found.is_unchanged
    if found.had_gap or not (is_levelled and found.base["gap"] and found.fair["gap"]):
        return found.detail()
    return words.sentences(
        found.detail(),
        "The ratings that chose the adjustment did show a gap, so steps were taken by group, "
        "but the held-out ratings do not confirm it for the base.",
    )


def _is_quiet(run: RunDocument) -> bool:
    """Whether this grouping showed no gap at any point, and so was not levelled."""
    is_level = run["verdict"] == "no_detectable_gap" and not outcome_of(run).lacks_data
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


def _spec(run: RunDocument) -> str:
    return run["options"]["group"]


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
    return above if above >= findings.VISIBLE else 0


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
        and abs(words.percent_change(base, fair) or 0) < findings.VISIBLE
    ):
        said = [f"the typical error (RMSE) stays at {words.number(fair)}."]
    else:
        moved = words.movement(base, fair)
        said = [
            f"the typical error (RMSE) {moved}, from {words.number(base)} to {words.number(fair)}."
        ]
    levelled = [run for run in runs if run["method"].get("by_group")]
    payers = _losses(levelled, "against_best")
    if above := price(first):
        said.append(
            "Giving everyone the most accurate prediction would reach "
            f"{words.number(first['held_out']['best']['rmse'])}, so the price of equality is "
            f"{words.percent(above)} more error."
        )
    elif "best" in first["held_out"] and levelled and not is_unchanged(first):
        said.append("Overall, no accuracy was given up for equality.")
    if above and payers:
        name, denied = payers[0].who, words.percent(payers[0].change)
        who = (
            f"{len(payers):,} groups pay it, most of all {name}"
            if payers[1:]
            else f"{name} pays it"
        )
        said.append(f"{who}: its error is {denied} larger than it could have been.")
    return words.sentences("What it cost:", *said, _harm(runs), _budget(runs), _tolerance(runs))


def setback(runs: Sequence[RunDocument]) -> str:
    """For the verdict: a gap can also narrow because a group is served worse."""
    if sure := [each for each in _losses(runs, "against_base") if each.is_clear]:
        whom = sure[0].who + f" and {len(sure) - 1:,} more" * bool(sure[1:])
        size = "up to " * bool(sure[1:]) + words.percent(sure[0].change)
        return f"The adjustment serves {whom} worse than before, with {size} more error."
    overall = words.percent_change(*(runs[0]["held_out"][v]["rmse"] for v in ("base", "fair"))) or 0
    is_higher = overall >= findings.VISIBLE
    return f"The error measures {words.percent(overall)} higher overall." * is_higher


def _losses(runs: Sequence[RunDocument], key: str) -> list[findings.Loss]:
    return findings.losses({_spec(run): run["effects"] for run in runs}, key, False)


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


def _harm(runs: Sequence[RunDocument]) -> str:
    """A rise that chance can explain is counted, and names nobody."""
    harmed = _losses(runs, "against_base")
    if runs[0]["individual"]:
        judged = sum(effect["against_base"] is not None for effect in runs[0]["effects"].values())
        return f"The error rose for {len(harmed):,} of {judged:,} users."
    sure, said = [each for each in harmed if each.is_clear], []
    if sure:
        most = words.with_interval(sure[0].change, sure[0].interval, words.change)
        said.append(f"The error rose for {findings.most_of(sure)}: {most}.")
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
    return words.sentences(f"Why a gap remains by {_spec(run)}:", *filter(None, said))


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
