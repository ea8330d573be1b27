"""Limits, in percent, that a pipeline sets on the figures of the delivered system.

A gate looks at one block: a grouping's, or a column of providers'. It returns why that fails.
"""

from equirec.errors import InputError, Option
from equirec.evaluation.figures import Figures, each_column
from equirec.options import require_number
from equirec.report import words
from equirec.report.documents import has_feedback


def failures(system: Figures, option: str, percent: float) -> dict[str, str]:
    """For each grouping or column of providers that fails the limit `option`, why it does."""
    gate = {"fail_above": _gap, "fail_worse": _harm, "fail_shortfall": _shortfall}[option]
    blocks = _blocks(system, option)
    require_number(option, percent, 0)
    reasons = {spec: gate(spec, block, percent) for spec, block in blocks.items()}
    return {spec: reason for spec, reason in reasons.items() if reason}


def _blocks(system: Figures, option: str) -> Figures:
    """What a limit applies to. For harm without a grouping, all users are one group."""
    if option == "fail_shortfall":
        if "providers" not in system:
            raise InputError(Option(option), " belongs to lists, not to ratings.")
        if system["providers"] is None:
            raise InputError(Option(option), " needs ", Option("providers"), ".")
        return {each["spec"]: each for each in each_column(system["providers"])}
    if option == "fail_above" and not system["groupings"]:
        raise InputError(Option(option), " needs ", Option("group"), ".")
    if not has_feedback(system):
        raise InputError(Option(option), " needs ", Option("feedback"), ".")
    return system["groupings"] or {"all users": system["all"]}


def _gap(spec: str, block: Figures, percent: float) -> str:
    """The gap counts as measured; a bias counts only where chance does not explain it."""
    gap, bias, limit = block["gap"], block.get("bias"), f"above the limit of {percent:g}%"
    if block.get("individual"):
        raise InputError("The grouping 'user' has no gap in percent to limit. Leave it out.")
    if gap is None:
        return f"the gap by {spec} could not be measured"
    if gap["percent"] is None or gap["percent"] > percent:
        found = "there is too little data to tell it from chance"
        if gap["interval"]:
            worst = f"{words.quoted(gap['worst'])} is served worst"
            found = worst if gap["interval"][0] > 0 else "chance could explain it"
        return f"the gap by {spec} is {words.gap_size(gap)}, {limit}; {found}"
    if bias and bias["verdict"] == "gap" and bias["gap"]["percent"] > percent:
        high, low = (words.quoted(bias["gap"][end]) for end in ("worst", "best"))
        return (
            f"by {spec}, the mean errors of {high} and {low} differ by "
            f"{words.gap_size(bias['gap'])} of the overall RMSE, {limit}"
        )
    return ""


def _harm(spec: str, block: Figures, percent: float) -> str:
    if block.get("individual"):
        raise InputError("The grouping 'user' has no groups to limit. Leave it out.")
    if "baseline" not in block:
        raise InputError(Option("fail_worse"), " needs a ", Option("baseline"), ".")
    harms = harm_by_group(block["baseline"])
    if not (worse := [name for name, harm in harms.items() if harm > percent]):
        return ""
    most = max(worse, key=harms.__getitem__)
    size = "without bound" if harms[most] == float("inf") else f"by {words.percent(harms[most])}"
    others = f", as did {len(worse) - 1:,} more" * (len(worse) > 1)
    limit = f"above the limit of {percent:g}%"
    return f"by {spec}, {words.quoted(most)} got worse {size}, {limit}{others}"


def _shortfall(spec: str, block: Figures, percent: float) -> str:
    if round(100 * block["shortfall"], 9) <= percent:
        return ""
    size = words.share(block["shortfall"])
    return f"the shortfall by {spec} is {size}, above the limit of {percent:g}%"


def harm_by_group(baseline: Figures) -> dict[str, float]:
    """The percent by which each group with enough evidence got worse; below 0, better."""
    sign = -1 if baseline["higher_is_better"] else 1
    return {
        name: sign * (float("inf") if group["change"] is None else group["change"])
        for name, group in baseline["groups"].items()
        if group["gated"] and group["members"]
    }
