"""Sentences on what the test for a gap found. Each follows from the figures that it is given."""

from collections.abc import Sequence

from equirec.evaluation.figures import Figures, Gap
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.evaluation.verdict import BY_CONCERN
from equirec.report import words
from equirec.report.gates import harm_by_group
from equirec.report.layout import Table
from equirec.report.words import quoted

_MOST_NAMED = 5
VERDICTS = {
    "gap": "gap",
    "no_detectable_gap": "no detectable gap",
    "too_little_data": words.TOO_LITTLE,
    "reduced": "reduced",
    "not_reduced": "not reduced",
}
GAP_IN_ERROR = (
    "The gap is how much larger the typical error (RMSE) of the worst-served group is than that "
    "of the best-served."
)


def by_strength(groupings: Figures) -> list[str]:
    """The report's own verdict leads, and among gaps the one that is surely widest."""
    return sorted(groupings, key=lambda spec: _strength(groupings[spec]), reverse=True)


def _strength(block: Figures) -> tuple[int, float, float]:
    gap: Figures = block["gap"] or {"interval": None, "percent": -1}
    return -BY_CONCERN.index(block["verdict"]), (gap["interval"] or [0])[0], gap["percent"] or 0


def is_clear(bounds: Sequence[float] | None) -> bool:
    """Whether there is an interval, and it lies on one side of 0."""
    return bool(bounds and bounds[0] * bounds[1] > 0)


def p_meaning(groupings: int) -> str:
    allowing = f", allowing for {groupings} groupings" * (groupings > 1)
    return f"p is the chance of differences this large if the groups were served alike{allowing}."


def grounds(block: Figures, members: str = "users") -> str:
    """What a gap that was found rests on, where that is not simply its two ends."""
    gap, said = block["gap"], []
    if small := gap.get("small"):
        verbs = ("has", "lies") if len(small) == 1 else ("each have", "lie")
        said.append(
            f"{words.listed(small)} {verbs[0]} under {MIN_MEMBERS} {members}, but {verbs[1]} "
            "further from the others than chance explains."
        )
    if (pair := gap.get("clearest")) and pair != [gap["worst"], gap["best"]]:
        worse, better = map(quoted, pair)
        said.append(f"The surest difference is that {worse} is served worse than {better}.")
    return " ".join(said)


def undetected(spec: str, gap: Gap) -> str:
    """The size of a gap that was not detected. No group is named, since that would be noise."""
    size = words.gap_with_interval(gap, "95% interval ")
    return f"which does not rule one out: by {spec}, chance can explain the measured {size}"


def too_little(spec: str, block: Figures) -> str:
    """Why there is no verdict."""
    members = block.get("members", "users")
    if block.get("individual"):
        return "There is too little data for a verdict on single users."
    return (
        f"There is too little data for a verdict by {spec}: fewer than two groups have "
        f"{MIN_MEMBERS} {members} or more."
    )


def has_bias(block: Figures) -> bool:
    return bool(block.get("bias")) and block["bias"]["verdict"] == "gap"


def leaning(block: Figures) -> str:
    def lean(name: str) -> str:
        error = block["groups"][name]["mean_error"]
        way = f"{abs(error):.2f} too {'high' if error > 0 else 'low'}"
        return f"{way if round(error, 2) else 'right'} for {quoted(name)}"

    gap = block["bias"]["gap"]
    return f"predictions are on average {lean(gap['worst'])} and {lean(gap['best'])}"


def bias(spec: str, block: Figures) -> str:
    """Systematic over- and under-prediction, if any was found."""
    if not has_bias(block):
        return ""
    size = words.gap_with_interval(block["bias"]["gap"], "95% interval ")
    return f"By {spec}, {leaning(block)}: a difference of {size} of the typical error."


def unpredicted(spec: str, block: Figures) -> str:
    """Whose ratings the model gave no prediction for: unequal service that no error shows."""
    counts = {name: group.get("unpredicted", 0) for name, group in block["groups"].items()}
    if block.get("individual") or not any(counts.values()):
        return ""
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    each = ", ".join(f"{counts[name]:,} for {quoted(name)}" for name in ranked[:_MOST_NAMED])
    rest = sum(counts[name] for name in ranked[_MOST_NAMED:])
    return (
        f"Some ratings have no prediction, and are in no figure here. By {spec}, that is {each}"
        + f", and {rest:,} for other groups" * bool(rest)
        + "."
    )


def clear_changes(baseline: Figures) -> tuple[list[str], list[str]]:
    """The groups that lost, and those that gained, beyond chance; each from the most."""
    groups, harms = baseline["groups"], harm_by_group(baseline)
    sure = [
        name
        for name in sorted(harms, key=harms.__getitem__)
        if is_clear(groups[name]["change_interval"])
    ]
    return [n for n in sure[::-1] if harms[n] > 0], [n for n in sure if harms[n] < 0]


def against_baseline(spec: str, baseline: Figures, measure: str) -> str:
    """Who gained and who lost against an earlier system, and what became of the gap."""
    groups, harms = baseline["groups"], harm_by_group(baseline)
    worse, better = clear_changes(baseline)

    def largest(names: list[str]) -> str:
        size = words.change(groups[names[0]]["change"])
        return f"most for {quoted(names[0])}: {size}" if names[1:] else size

    moves = [
        f"{way} for {words.listed(names)} ({largest(names)})"
        for way, names in (("got worse", worse), ("improved", better))
        if names
    ]
    moved = f"{measure} {' and '.join(moves)}" if moves else f"no group's {measure} clearly changed"
    said = f"Against the baseline, by {spec}, {moved}."
    if tiny := [n for n in harms if harms[n] > 0.05 and not groups[n]["change_interval"]]:
        said += (
            f" It measures worse for {words.listed(tiny)}, with too little data for an interval."
        )
    return f"{said} {_gap_change(baseline, bool(worse) and not better)}".rstrip()


def _gap_change(baseline: Figures, only_losses: bool) -> str:
    """Figures are given only where there is a gap, or a change beyond chance."""
    if not (change := baseline["gap_change"]):
        return ""
    bounds, way = change["interval"], "went"
    if is_clear(bounds):
        way = "widened" if change["points"] > 0 else "narrowed"
    elif all(baseline[side]["verdict"] != "gap" for side in ("before", "after")):
        return "The gap did not clearly change." * bool(bounds)
    before, after = (words.gap_size(baseline[side]["gap"]) for side in ("before", "after"))
    if before == after:
        return f"The gap stays at {after}."
    doubt = ", which chance can explain" * (bool(bounds) and way == "went")
    size = f"{change['points']:+z.1f} points"
    if bounds:
        size += f" (95% interval {bounds[0]:+z.1f} to {bounds[1]:+z.1f})"
    if way == "narrowed" and only_losses:
        doubt = ", but no group clearly gained"
    return f"The gap {way} from {before} to {after}, {size}{doubt}."


def baseline_table(baseline: Figures, names: list[str], measure: str) -> Table:
    rows = [
        [
            name,
            *(words.number(baseline["groups"][name][side]) for side in ("before", "after")),
            words.estimate(baseline["groups"][name], "change", words.change),
        ]
        for name in names
    ]
    good = "above" if baseline["higher_is_better"] else "below"
    caption = f"Both systems on the same data, paired. A change {good} 0 is a gain."
    return Table(["Group", f"{measure}, baseline", f"{measure}, now", "Change"], rows, caption)
