"""Sentences on gaps and on harm, for ratings and lists. Each follows from the figures given."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from equirec.evaluation.figures import Figures, Gap
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.evaluation.verdict import BY_CONCERN, gap_trend
from equirec.report import words
from equirec.report.gates import harm_by_group
from equirec.report.layout import Axis
from equirec.report.words import quoted

_MOST_NAMED = 5
VERDICTS = {
    "gap": "gap",
    "no_detectable_gap": "no detectable gap",
    "too_little_data": words.TOO_LITTLE,
    "reduced": "reduced",
    "not_reduced": "not reduced",
}
VISIBLE = 0.05
"""The least change in percent that does not round to 0.0%."""


class Measure(NamedTuple):
    """How a page speaks of what groups are compared in: ratings' error, or lists' quality."""

    key: str
    """Of a group's figure in `report.json`."""
    title: str
    """For tables and charts."""
    name: str
    """For sentences."""
    higher_is_better: bool
    evidence: str
    repair: str

    @property
    def plain_title(self) -> str:
        """For the top of a page, where RMSE has been explained and NDCG has not."""
        return self.name if self.higher_is_better else self.title

    def axis(self, unit: str = "") -> Axis:
        return Axis(
            f"{self.title} ({'right' if self.higher_is_better else 'left'} is better)", unit
        )

    def gap_meaning(self) -> str:
        if self.higher_is_better:
            return (
                f"The gap is how much higher the best-served group's {self.name} is than the "
                "worst-served's."
            )
        return (
            "The gap is how much larger the typical error (RMSE) of the worst-served group is than "
            "that of the best-served."
        )


ERROR = Measure("rmse", "RMSE", "error", False, "ratings", "adjustment")


class Loss(NamedTuple):
    """A group that measures visibly worse, by the percent `change` in its measure."""

    who: str
    change: float
    interval: Sequence[float] | None

    @property
    def is_clear(self) -> bool:
        return is_clear(self.interval)


def losses(groupings: Mapping[str, Figures], key: str, higher_is_better: bool) -> list[Loss]:
    """Who loses, from the most. `groupings` holds each one's groups, with a change under `key`."""
    sign, ends = -1 if higher_is_better else 1, f"{key}_interval"
    found = [
        Loss(quoted(name) + f" ({spec})" * (len(groupings) > 1), each[key], each.get(ends))
        for spec, groups in groupings.items()
        for name, each in groups.items()
        if sign * (each.get(key) or 0) >= VISIBLE and each.get("gated", True)
    ]
    return sorted(found, key=lambda loss: abs(loss.change), reverse=True)


def baseline_losses(groupings: Figures, higher_is_better: bool) -> list[Loss]:
    """The same for the groupings of a system that was set beside a baseline."""
    changes = {
        spec: block.get("baseline", {}).get("groups", {}) for spec, block in groupings.items()
    }
    return losses(changes, "change", higher_is_better)


def most_of(found: Sequence[Loss]) -> str:
    """Such as `2 groups, most for "F"`."""
    return f"{len(found):,} groups, most for " * (len(found) > 1) + found[0].who


def by_strength(groupings: Figures) -> list[str]:
    """The report's own verdict leads, and among gaps the one that is surely widest.

    A gap between levels of activity is to be expected, so one that holds activity equal is first.
    """

    def rank(spec: str) -> tuple[float, ...]:
        block = groupings[spec]
        gap = block["gap"] or {"interval": None, "percent": -1}
        sizes = -(gap["interval"] or [0])[0], -(gap["percent"] or 0)
        return BY_CONCERN.index(block["verdict"]), not block.get("controlled_for"), *sizes

    return sorted(groupings, key=rank)


def shows_gap(block: Figures) -> bool:
    return bool(block["gap"] and block["gap"]["interval"] and block["gap"]["interval"][0] > 0)


def basis(block: Figures) -> str:
    return ", like for like" * bool(block.get("controlled_for"))


def gap_found(spec: str, block: Figures, measure: Measure) -> str:
    """What the test of one grouping found."""
    gap, verdict = block["gap"], block["verdict"]
    if verdict == "too_little_data":
        return too_little(spec, block)
    if gap is None:
        opening = "Single users are served unequally" if verdict == "gap" else "No gap was detected"
        return f"{opening}: the variance of users' losses is {words.number(block['r_indv'])}."
    if verdict != "gap":
        return f"No gap in {measure.name} was detected{basis(block)}, {undetected(spec, gap)}."
    return (
        f"By {spec}, {quoted(gap['worst'])} is served worst, and its gap to {quoted(gap['best'])} "
        f"in {measure.name} is {words.gap_with_interval(gap)}{basis(block)}."
    )


def gap_explained(block: Figures, measure: Measure) -> str:
    """What the gap is; and if one was found, the two values that it comes from."""
    if not block["gap"] or block["verdict"] == "too_little_data":
        return ""
    values = f" Here {extremes(block, measure)}." * (block["verdict"] == "gap")
    return measure.gap_meaning() + values


def extremes(block: Figures, measure: Measure) -> str:
    """Such as `"F" is served worst (RMSE 0.880) and "M" best (0.841)`."""
    worst, best = (block["gap"][end] for end in ("worst", "best"))
    first, second = (words.number(block["groups"][name][measure.key]) for name in (worst, best))
    first = f"{measure.plain_title} {first}"
    if block["gap"]["percent"] == 0:
        return f"the groups are served alike ({first})"
    return f"{quoted(worst)} is served worst ({first}) and {quoted(best)} best ({second})"


def is_clear(bounds: Sequence[float] | None) -> bool:
    """Whether there is an interval, and it lies on one side of 0."""
    return bool(bounds and bounds[0] * bounds[1] > 0)


def p_meaning(groupings: int) -> str:
    allowing = f", allowing for {groupings} groupings" * (groupings > 1)
    return f"p is the chance of differences this large if the groups were served alike{allowing}."


def grounds(block: Figures) -> str:
    """What a gap that was found rests on, where that is not simply its two ends."""
    gap, members, said = block["gap"] or {}, block.get("members", "users"), []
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
    size = words.gap_with_interval(gap)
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
    size = words.gap_with_interval(block["bias"]["gap"])
    return f"By {spec}, {leaning(block)}: a difference of {size} of the typical error."


def unpredicted(spec: str, block: Figures) -> str:
    """Whose ratings the model gave no prediction for: unequal service that no error shows."""
    counts = {name: group.get("unpredicted", 0) for name, group in block["groups"].items()}
    if block.get("individual") or not any(counts.values()):
        return ""
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    each = ", ".join(f"{counts[name]:,} for {quoted(name)}" for name in ranked[:_MOST_NAMED])
    rest = sum(counts[name] for name in ranked[_MOST_NAMED:])
    each += f", and {rest:,} for other groups" * bool(rest)
    return f"Some ratings have no prediction, and are in no figure here. By {spec}, that is {each}."


def clear_changes(baseline: Figures) -> tuple[list[str], list[str]]:
    """The groups that lost, and those that gained, beyond chance; each from the most."""
    groups, harms = baseline["groups"], harm_by_group(baseline)
    ranked = sorted(harms, key=harms.__getitem__)
    sure = [name for name in ranked if is_clear(groups[name]["change_interval"])]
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
    if tiny := [n for n in harms if harms[n] > VISIBLE and not groups[n]["change_interval"]]:
        said += (
            f" It measures worse for {words.listed(tiny)}, with too little data for an interval."
        )
    return f"{said} {_gap_change(baseline, bool(worse) and not better)}".rstrip()


def _gap_change(baseline: Figures, only_losses: bool) -> str:
    """Figures are given only where there is a gap, or a change beyond chance."""
    if not (change := baseline["gap_change"]):
        return ""
    bounds, way = change["interval"], gap_trend(change) or "went"
    if way == "went" and all(baseline[side]["verdict"] != "gap" for side in ("before", "after")):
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
