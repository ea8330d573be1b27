"""Limits that a pipeline sets on a report's figures. Each gate says what failed, by grouping.

A `system` is what `kinds.delivered` gives, for ratings or for lists.
"""

from equirec.errors import InputError, Option
from equirec.evaluation.figures import Figures
from equirec.options import require_number
from equirec.report import words


def gaps_above(system: Figures, percent: float) -> dict[str, str]:
    """The gap counts as measured; a bias counts only where chance does not explain it."""
    if not (blocks := system["groupings"]):
        raise InputError(Option("fail_above"), " needs ", Option("group"), ".")
    _require_feedback(system, "fail_above")
    require_number("fail_above", percent, 0)
    failures, limit = {}, f"above the limit of {percent:g}%"
    for spec, block in blocks.items():
        gap, bias = block["gap"], block.get("bias")
        if block.get("individual"):
            raise InputError("The grouping 'user' has no gap in percent to limit. Leave it out.")
        if gap is None:
            failures[spec] = f"the gap by {spec} could not be measured"
        elif gap["percent"] is None or gap["percent"] > percent:
            found = "there is too little data to tell it from chance"
            if gap["interval"]:
                worst = f"{words.quoted(gap['worst'])} is served worst"
                found = worst if gap["interval"][0] > 0 else "chance could explain it"
            failures[spec] = f"the gap by {spec} is {words.gap_size(gap)}, {limit}; {found}"
        elif bias and bias["verdict"] == "gap" and bias["gap"]["percent"] > percent:
            high, low = (words.quoted(bias["gap"][end]) for end in ("worst", "best"))
            failures[spec] = (
                f"by {spec}, the mean errors of {high} and {low} differ by "
                f"{words.gap_size(bias['gap'])} of the overall RMSE, {limit}"
            )
    return failures


def groups_worse(system: Figures, percent: float) -> dict[str, str]:
    """Without a grouping, all users are one group."""
    _require_feedback(system, "fail_worse")
    blocks = system["groupings"] or {"all users": system["all"]}
    require_number("fail_worse", percent, 0)
    failures = {}
    for spec, block in blocks.items():
        if block.get("individual"):
            raise InputError("The grouping 'user' has no groups to limit. Leave it out.")
        if "baseline" not in block:
            raise InputError(Option("fail_worse"), " needs a ", Option("baseline"), ".")
        harms = harm_by_group(block["baseline"])
        if worse := [name for name, harm in harms.items() if harm > percent]:
            most = max(worse, key=harms.__getitem__)
            size = (
                "without bound"
                if harms[most] == float("inf")
                else f"by {words.percent(harms[most])}"
            )
            others = f", as did {len(worse) - 1:,} more" * (len(worse) > 1)
            failures[spec] = (
                f"by {spec}, {words.quoted(most)} got worse {size}, above the limit of "
                f"{percent:g}%{others}"
            )
    return failures


def shortfall_above(system: Figures, percent: float) -> dict[str, str]:
    if "providers" not in system:
        raise InputError(Option("fail_shortfall"), " belongs to lists, not to ratings.")
    require_number("fail_shortfall", percent, 0)
    if (providers := system["providers"]) is None:
        raise InputError(Option("fail_shortfall"), " needs ", Option("providers"), ".")
    return {
        spec: f"the shortfall by {spec} is {words.share(each['shortfall'])}, above the limit of "
        f"{percent:g}%"
        for spec, each in providers.get("columns", {providers["spec"]: providers}).items()
        if round(100 * each["shortfall"], 9) > percent
    }


def harm_by_group(baseline: Figures) -> dict[str, float]:
    """The percent by which each group with enough evidence got worse; below 0, better."""
    sign = -1 if baseline["higher_is_better"] else 1
    return {
        name: sign * (float("inf") if group["change"] is None else group["change"])
        for name, group in baseline["groups"].items()
        if group["gated"] and group["members"]
    }


def _require_feedback(system: Figures, gate: str) -> None:
    """Lists that were measured without feedback have no figure of quality."""
    if "measure" in system and system["measure"] not in system["all"]:
        raise InputError(Option(gate), " needs ", Option("feedback"), ".")
