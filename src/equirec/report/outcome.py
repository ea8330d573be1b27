"""What a repair, of ratings or of lists, did to the gap of one grouping, on held-out data.

Reports of version 0.1 lack some keys, and their verdict can differ from the interval beside it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from equirec.evaluation.figures import Figures
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.evaluation.verdict import BY_CONCERN, gap_trend
from equirec.report import findings, words
from equirec.report.findings import Measure, shows_gap
from equirec.report.layout import Headline, Tone

WIDER = 1.05
"""How many times its former size a gap must measure to be called wider."""
_NEARLY_ALL, _MOST = 0.8, 0.5
_MOST_TILES = 4


@dataclass
class Outcome:
    """`base` and `fair` are the grouping's blocks before and after the repair."""

    spec: str
    verdict: str
    base: Figures
    fair: Figures
    measure: Measure
    individual: bool = False
    is_unchanged: bool = False
    is_erased: bool = False
    """Whether the gap rested on a small group, which left with an erased user."""

    @property
    def lacks_data(self) -> bool:
        is_unmeasured = not self.individual and self.base["gap"] is None
        return is_unmeasured or self.is_erased or self.verdict == "too_little_data"

    @property
    def had_gap(self) -> bool:
        is_in_base = self.base.get("verdict", "gap") == "gap"
        return is_in_base and not self.lacks_data and self.verdict in ("reduced", "not_reduced")

    @property
    def has_any_gap(self) -> bool:
        """Without one, before or after, a change in the gap or in R_grp is noise."""
        is_judged = self.verdict == "not_reduced" and self.fair.get("verdict", "gap") == "gap"
        is_new = is_judged or (shows_gap(self.fair) and not shows_gap(self.base))
        return self.had_gap or (is_new and not self.lacks_data)

    @property
    def is_worse(self) -> bool:
        """Whether the gap is new, or grew beyond chance."""
        change = self.fair.get("baseline", {}).get("gap_change")
        return gap_trend(change) == "widened" or (self.has_any_gap and not self.had_gap)

    @property
    def remaining(self) -> float | None:
        """The gap under fair, as a share of that under base."""
        before, after = self.base["gap"], self.fair["gap"]
        if not (before and after and before["percent"]) or after["percent"] is None:
            return None
        return after["percent"] / before["percent"]

    def phrase(self) -> str:
        """The outcome in a few words, without figures."""
        if self.is_erased:
            return "the gap was erased with a small group"
        if self.has_any_gap and not self.had_gap:
            return f"the {self.measure.repair} leaves a gap where none was detected before"
        if self.is_worse:
            return "the gap widened"
        if not self.had_gap:
            return "there is too little data" if self.lacks_data else "no gap was detected"
        if self.is_unchanged:
            return "nothing was changed, and the gap remains"
        if self.verdict == "not_reduced":
            if (self.remaining or 0) > WIDER:
                return "there is a gap, and it measures wider than before"
            return "there is a gap, and it was not demonstrably reduced"
        remaining = self.remaining if shows_gap(self.fair) else None
        if remaining is None or remaining <= _MOST:
            return "the gap was reduced"
        if remaining >= 1:  # Version 0.1 judged by R_grp alone.
            return "inequality over all groups fell, but between the two extremes, the gap grew"
        if remaining >= _NEARLY_ALL:
            return "nearly all of the gap remains"
        return "the gap was reduced, but most of it remains"

    def sentence(self) -> str:
        """The outcome, with the gap's sizes and their intervals."""
        base, fair, spec = self.base, self.fair, self.spec
        name, held_out = self.measure.name, f"held-out {self.measure.evidence}"
        if self.is_erased:
            return (
                f"The gap by {spec} rested on a group of under {MIN_MEMBERS} users, whose figures "
                "were removed when a user was erased. Run again for a verdict."
            )
        if self.lacks_data:
            return findings.too_little(spec, {"individual": self.individual})
        if self.individual and not self.has_any_gap:
            return "No gap in error between single users was detected, which does not rule one out."
        outcome = self.phrase().capitalize()
        if self.individual:
            moved = words.movement(base["r_indv"], fair["r_indv"])
            return f"{outcome}: on {held_out}, inequality between single users {moved}."
        before = words.gap_with_interval(base["gap"])
        if not self.has_any_gap:
            doubt = findings.undetected(spec, base["gap"])
            if shows_gap(base):  # Version 0.1 tested on other ratings.
                doubt = f"which does not rule one out: by {spec}, {held_out} show {before}"
            return f"No gap in {name} between groups was detected, {doubt}."
        if outcome.startswith(("The gap", "There is a gap")):
            outcome = outcome.replace("gap", f"gap in {name} between groups", 1)
        sizes = f"went from {before} to {words.gap_with_interval(fair['gap'], '')}"
        sizes = f"is {before}" if self.is_unchanged else sizes
        return f"{outcome}: by {spec}, on {held_out} it {sizes}{findings.basis(base)}."

    def detail(self) -> str:
        """Who was served worst, before and after, and how much of the gap remains."""
        base, fair, repair = self.base, self.fair, self.measure.repair
        if not (base["gap"] and fair["gap"]):
            return ""
        said = []
        if self.had_gap:
            said.append(f"Without {repair}, {findings.extremes(base, self.measure)}.")
            said.append(findings.grounds({"gap": base["gap"] | {"small": []}}))
        elif not (self.lacks_data or self.is_unchanged or shows_gap(fair)):
            after = words.gap_with_interval(fair["gap"], "")
            said.append(f"That is before the {repair}; with it, the gap measures {after}.")
        if self.had_gap and self.is_unchanged:
            return words.sentences(*said, self._caveat())
        if shows_gap(fair):
            said.append(f"With the {repair}, {findings.extremes(fair, self.measure)}.")
            if self.had_gap and self.remaining is not None and self.remaining < 1:
                said.append(f"So {100 * self.remaining:.0f}% of the gap remains.")
        elif self.had_gap and fair["gap"]["interval"]:
            said.append(f"With the {repair}, chance can explain the gap that is left.")
        return words.sentences(*said, self._caveat())

    def tile(self) -> Headline:
        label, size = f"Gap by {self.spec}, held out", words.gap_size(self.fair["gap"])
        if self.had_gap:
            before = f"was {words.gap_size(self.base['gap'])}"
            return Headline(label, size, "unchanged" if self.is_unchanged else before)
        if shows_gap(self.fair):
            return Headline(label, size, "none detected before")
        if self.lacks_data:
            return Headline(label, "unknown", words.TOO_LITTLE)
        return Headline(label, "not detected", "which does not rule one out")

    def _caveat(self) -> str:
        """Explains a verdict that seems to contradict the interval beside it."""
        if not self.base["gap"]["interval"] or self.had_gap == shows_gap(self.base):
            return ""
        if self.had_gap:
            return "The verdict draws on more evidence than this one interval, which starts at 0."
        return "The verdict rests on a test of its own, which is stricter than this interval."


AnyOutcome = TypeVar("AnyOutcome", bound=Outcome)


def by_concern(outcomes: Iterable[AnyOutcome]) -> list[AnyOutcome]:
    return sorted(outcomes, key=lambda each: BY_CONCERN.index(each.verdict))


def in_brief(outcomes: Iterable[Outcome]) -> str:
    """A short sentence for each outcome. Groupings that show no gap share one."""
    specs: dict[str, list[str]] = {}
    for each in by_concern(outcomes):
        sizes = " → ".join(words.gap_size(block["gap"]) for block in (each.base, each.fair))
        has_sizes = each.has_any_gap and not (each.individual or each.is_unchanged)
        specs.setdefault(each.phrase() + f" ({sizes})" * has_sizes, []).append(each.spec)
    return " ".join(f"By {words.listed(names)}, {phrase}." for phrase, names in specs.items())


def tiles(outcomes: Iterable[Outcome]) -> list[Headline]:
    return [each.tile() for each in by_concern(outcomes)[:_MOST_TILES] if not each.individual]


def tone(outcomes: Sequence[Outcome], has_harm: bool) -> Tone:
    def is_worrying(each: Outcome) -> bool:
        if each.has_any_gap and each.verdict == "not_reduced":
            return True
        return shows_gap(each.fair) and (not each.had_gap or (each.remaining or 0) >= _NEARLY_ALL)

    if has_harm or any(map(is_worrying, outcomes)):
        return "warning"
    return "good" if any(each.had_gap for each in outcomes) else "neutral"
