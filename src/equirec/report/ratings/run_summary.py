"""The opening of a run's report: the verdict, who paid for it, and why a gap remains."""

import math
from collections.abc import Iterator, Sequence

from equirec.evaluation.figures import Figures, Gap
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.options import Tolerance
from equirec.report import findings, outcome, words
from equirec.report.documents import RunPart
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


class Run(Outcome):
    """One grouping's `part` of a run's `document`. `base`, `fair` and any `best` are held out."""

    def __init__(self, document: Figures, spec: str, part: RunPart) -> None:
        base, fair = part["held_out"]["base"], part["held_out"]["fair"]
        super().__init__(spec, part["verdict"], base, fair, ERROR, part["individual"])
        self.document, self.options = document, document["options"]
        self.part, self.method, self.best = part, part["method"], part["held_out"].get("best")
        self.is_levelled = bool(self.method.get("by_group"))
        self.lost_groups = "erased_groups" in part
        is_erased = self.lost_groups and self.verdict != "too_little_data"
        self.is_erased = is_erased and None in (base["gap"], fair["gap"])
        self.is_unchanged = self.took_no_step or self._is_as_accurate

    @property
    def step_ranges(self) -> dict[str, list[float]]:
        """The least and the largest step of each group's users."""
        steps = self.method.get("steps", {})
        return self.method.get("step_ranges") or {name: [step] * 2 for name, step in steps.items()}

    @property
    def took_no_step(self) -> bool:
        steps = {step for ends in self.step_ranges.values() for step in ends}
        return steps == {0} and not self.lost_groups

    @property
    def price(self) -> float:
        """The percent by which RMSE lies above `best`'s; 0 where that is too little to show."""
        above = _rmse_change(self.best or self.fair, self.fair)
        return above if above >= findings.VISIBLE else 0

    @property
    def _is_as_accurate(self) -> bool:
        changes = (effect["against_base"] or 0 for effect in self.part["effects"].values())
        is_same = math.isclose(self.base["rmse"], self.fair["rmse"], abs_tol=1e-12)
        return is_same and all(abs(change) < 1e-9 for change in changes)


def _rmse_change(before: Figures, after: Figures) -> float:
    return words.percent_change(before["rmse"], after["rmse"]) or 0


def verdict(runs: Sequence[Run]) -> str:
    found = outcome.in_brief(runs) if runs[1:] else runs[0].sentence()
    return words.sentences(found, *harms(runs), *map(_small_group, runs))


def summary(runs: Sequence[Run]) -> Iterator[str]:
    first, runs = runs[0], outcome.by_concern(runs)
    unseen = _UNSEEN[first.document["command"]]
    meaning = words.sentences(ERROR.gap_meaning() * (not first.individual), unseen)
    if len(runs) == 1:
        yield words.sentences(_found(first), meaning)
    else:
        yield from (words.sentences(r.sentence(), _found(r)) for r in runs if not _is_quiet(r))
        yield _within_chance(list(filter(_is_quiet, runs)))
        yield meaning
    yield _cost(runs)
    yield from (_why_it_remains(run) for run in runs if shows_gap(run.fair))
    yield from map(_bias_removed, runs)
    yield from (findings.unpredicted(run.spec, run.base) for run in runs)
    yield _behind_popular(first.part["lists"])
    yield _ERASED * any(run.lost_groups for run in runs)


def headlines(runs: Sequence[Run]) -> Iterator[Headline]:
    yield from outcome.tiles(runs)
    first = runs[0]
    before, after = first.base["rmse"], first.fair["rmse"]
    value, detail = words.number(after), "unchanged"
    if not first.is_unchanged:
        detail = f"{words.number(before)} → {value}"
        value = words.change(words.percent_change(before, after))
    yield Headline("Typical error (RMSE)", value, detail)
    if first.price:
        yield Headline("Price of equality", words.change(first.price), "in error, against the best")


def harms(runs: Sequence[Run]) -> list[str]:
    """The ways, besides a gap, in which users are served badly or worse than before."""
    said = [_setback(runs), *map(_bias, runs), _side_effects(runs[0])]
    return [each for each in said if each]


def _bias(run: Run) -> str:
    """A step makes one where the base leans for all, and only some groups are rid of that."""
    base, fair = run.base, run.fair
    if not (findings.has_bias(fair) and (now := fair["bias"]["gap"])):
        return ""
    said, size = "A bias remains", f"{words.gap_size(now)} of the typical error"
    if not run.is_unchanged and (before := base["bias"] and base["bias"]["gap"]):
        size += f", where it was {words.gap_size(before)}"
        if (now["percent"] or 0) > outcome.WIDER * (before["percent"] or 0):
            said = f"The adjustment {'widens' if findings.has_bias(base) else 'creates'} a bias"
    return f"{said}: by {run.spec}, {findings.leaning(fair)}, a difference of {size}."


def _small_group(run: Run) -> str:
    """A verdict must not hide a small group that is served worse."""
    for gap, when in ((run.fair["gap"], ""), (run.base["gap"], "Before the adjustment: ")):
        if gap and gap.get("small"):
            worst = f"By {run.spec}, {words.quoted(gap['worst'])} is served worst."
            return f"{when}{worst} {findings.grounds({'gap': gap | {'clearest': None}})}"
    return ""


def _found(run: Run) -> str:
    took_steps = run.is_levelled and not run.is_unchanged
    if run.had_gap or not (took_steps and run.base["gap"] and run.fair["gap"]):
        return run.detail()
    return words.sentences(
        run.detail(),
        "The ratings that chose the adjustment did show a gap, so steps were taken by group, "
        "but the held-out ratings do not confirm it for the base.",
    )


def _is_quiet(run: Run) -> bool:
    """Whether this grouping showed no gap at any point, and so was not levelled."""
    is_level = run.verdict == "no_detectable_gap" and not run.lacks_data
    return is_level and not (shows_gap(run.fair) or run.is_levelled)


def _within_chance(runs: Sequence[Run]) -> str:
    each = "; ".join(
        f"by {run.spec}, {words.gap_size(run.base['gap'])} before the adjustment "
        f"and {words.gap_with_interval(run.fair['gap'])} with it"
        for run in runs
    )
    return each and f"Chance can explain these measured gaps, which does not rule one out: {each}."


def _bias_removed(run: Run) -> str:
    before, after = findings.bias(run.spec, run.base), findings.bias(run.spec, run.fair)
    said = f"Without adjustment there is a bias. {before} With the adjustment, none is detected."
    return said if before and not after else ""


def _side_effects(run: Run) -> str:
    """Names other attributes that now show a gap, at least a point wider than it was."""
    widened = []
    for spec, blocks in run.part["attributes"].items():
        before, after = blocks["base"]["gap"], blocks["fair"]["gap"]
        if not (before and after and shows_gap(blocks["fair"]) and before["percent"] is not None):
            continue
        if after["percent"] is None or after["percent"] > before["percent"] + 1:
            widened.append(f"by {spec}, from {words.gap_size(before)} to {words.gap_size(after)}")
    return f"The adjustment widens the gap {'; '.join(widened)}." if widened else ""


def _behind_popular(lists: Figures | None) -> str:
    """Says so where the lists are clearly worse than one list for everyone."""
    if not lists or not (popular := lists["all"].get("popular")):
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


def done(runs: Sequence[Run]) -> str:
    first, options = runs[0], runs[0].options
    levelled = [run for run in runs if run.is_levelled]
    if options["method"] == "perturb":
        aim = "groups most equal" if options["objective"] == "fairness" else "error smallest"
        said = [
            f"each user's predictions were shifted at random in {options['k']:,} ways, and the "
            f"shift that made the {aim} in-sample was kept."
        ]
        if first.method.get("optimal") is False:
            said.append("The search did not prove that choice the best possible.")
    elif not levelled:
        said = ["everyone gets the most accurate prediction found; nobody is treated by group."]
        if options["objective"] == "fairness":
            said.append("The in-sample ratings gave no evidence that it leaves a gap.")
    elif all(run.took_no_step for run in runs):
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
            *(f"By {run.spec}, on average: {_steps(run)}." for run in levelled),
        ]
    # Known only with one grouping: with several, each may lack other users.
    block, is_known = first.part["in_sample"]["base"], len(runs) == 1 and not first.lost_groups
    if levelled and is_known and block["users"] > sum(g["users"] for g in block["groups"].values()):
        said.append("Users with no group get the most accurate prediction.")
    return " ".join(("What was done:", *said))


def _cost(runs: Sequence[Run]) -> str:
    first, levelled = runs[0], [run for run in runs if run.is_levelled]
    before, after = words.number(first.base["rmse"]), words.number(first.fair["rmse"])
    moved = f"{words.movement(first.base['rmse'], first.fair['rmse'])}, from {before} to {after}"
    if before == after and abs(_rmse_change(first.base, first.fair)) < findings.VISIBLE:
        moved = f"stays at {after}"
    said = [f"What it cost: the typical error (RMSE) {moved}."]
    if first.best and first.price:
        said.append(
            "Giving everyone the most accurate prediction would reach "
            f"{words.number(first.best['rmse'])}, so the price of equality is "
            f"{words.percent(first.price)} more error."
        )
        if payers := _losses(levelled, "against_best"):
            name, denied = payers[0].who, words.percent(payers[0].change)
            several = f"{len(payers):,} groups pay it, most of all {name}"
            who = several if payers[1:] else f"{name} pays it"
            said.append(f"{who}: its error is {denied} larger than it could have been.")
    elif first.best and levelled and not first.is_unchanged:
        said.append("Overall, no accuracy was given up for equality.")
    return words.sentences(*said, _harm(runs), _budget(runs), _tolerance(runs))


def _setback(runs: Sequence[Run]) -> str:
    """For the verdict: a gap can also narrow because a group is served worse."""
    if sure := [each for each in _losses(runs, "against_base") if each.is_clear]:
        whom = sure[0].who + f" and {len(sure) - 1:,} more" * bool(sure[1:])
        size = "up to " * bool(sure[1:]) + words.percent(sure[0].change)
        return f"The adjustment serves {whom} worse than before, with {size} more error."
    overall = _rmse_change(runs[0].base, runs[0].fair)
    is_higher = overall >= findings.VISIBLE
    return f"The error measures {words.percent(overall)} higher overall." * is_higher


def _losses(runs: Sequence[Run], key: str) -> list[findings.Loss]:
    return findings.losses({run.spec: run.part["effects"] for run in runs}, key, False)


def _steps(run: Run) -> str:
    """Each group's step, from the largest; of many, the outermost and the worst-served one's."""
    steps, base = run.method["steps"], run.base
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


def _budget(runs: Sequence[Run]) -> str:
    if not (budget := runs[0].options["max_harm"]):
        return ""
    lowered = [name for run in runs for name, (least, _) in run.step_ranges.items() if least < 0]
    if not lowered:
        return "" if runs[0].lost_groups else f"The harm budget of {budget:g}% was not spent."
    whom = words.listed(lowered) if len(runs) == 1 else "some combinations"
    return f"Under the harm budget of {budget:g}%, predictions for {whom} were made less personal."


def _tolerance(runs: Sequence[Run]) -> str:
    given, met = runs[0].options["tolerance"], runs[0].method.get("tolerance_met")
    if given is None:
        return ""
    tolerance = Tolerance.of(given)
    fate = "was not needed" if met is None else f"{'was' if met else 'could not be'} met in-sample"
    if tolerance.is_gap:
        return f"The tolerance, a gap of {tolerance.value:g}%, {fate}."
    said = f"The tolerance of {tolerance.value:g} on R_grp {fate}."
    gaps = [_as_gap(tolerance.value, run) for run in runs if not run.individual]
    if not gaps:
        return said
    if max(gaps) < math.inf:
        return f"{said} Here that value allows a gap of up to {words.percent(max(gaps))}."
    return f"{said} Here that value allows any gap; to limit the gap, give it with a percent sign."


def _as_gap(r_grp: float, run: Run) -> float:
    """The widest gap with this R_grp: two groups far apart, and the others at the mean."""
    losses = [g["loss"] for g in run.part["in_sample"]["fair"]["groups"].values() if g["loss"]]
    mean, reach = sum(losses) / max(len(losses), 1), math.sqrt(r_grp * len(losses) / 2)
    return 100 * math.sqrt((mean + reach) / (mean - reach)) - 100 if reach < mean else math.inf


def _harm(runs: Sequence[Run]) -> str:
    """A rise that chance can explain is counted, and names nobody."""
    harmed = _losses(runs, "against_base")
    if runs[0].individual:
        judged = sum(
            effect["against_base"] is not None for effect in runs[0].part["effects"].values()
        )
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


def _why_it_remains(run: Run) -> str:
    """For a grouping that shows a gap under fair."""
    remainder = run.part.get("remainder")
    cause = _habits(run.fair["gap"], remainder) if remainder else ""
    is_held_back = any(low < 1 for low, _ in run.method.get("step_ranges", {}).values())
    if is_held_back and run.best and run.best["verdict"] == "no_detectable_gap":
        cause = "The gap stays because some users are held back, to level another grouping."
    opening = f"Why a gap remains by {run.spec}:"
    return words.sentences(opening, _under_best(run), cause, _remedy(run))


def _under_best(run: Run) -> str:
    if not run.best:
        return "random shifts add no accuracy that could be shared out."
    if run.best["gap"] is None:
        return "its size under the most accurate prediction is unknown."
    gain = _rmse_change(run.base, run.best)
    more = f"{'only ' * (gain > -5)}{words.percent(-gain)} more" if gain <= -0.05 else "no more"
    return (
        f"given to everyone, the most accurate prediction found has a gap of "
        f"{words.gap_size(run.best['gap'])}, and it is {more} accurate than the base one."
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


def _remedy(run: Run) -> str:
    options, remainder, said = run.options, run.part.get("remainder"), []
    if options["method"] == "perturb":
        return "Method 'calibrated' builds a more accurate prediction first."
    if options["objective"] == "accuracy":
        return "The objective 'accuracy' does not level the groups."
    if not run.is_levelled:
        return "It was not levelled, since in-sample the most accurate prediction showed no gap."
    if options["tolerance"] is not None and run.method["tolerance_met"]:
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
            for choice in run.part["trade_off"]
            if (choice["kind"], choice["setting"]) == ("budget", budget["percent"])
            and budget["closes"]
            and (choice["worst_change"] or 0) > 0
        ]
    if run.document["command"] == "adjust" and not run.document["data"]["ratings"]:
        said.append(
            "The model's training ratings were not given. With them a more accurate prediction "
            "can be built, which usually closes far more of the gap."
        )
    return " ".join(said)
