"""Limits that a pipeline sets on the figures of lists."""

from equirec.errors import InputError, Option
from equirec.evaluation.figures import Figures
from equirec.options import require_number
from equirec.report import gates, words


def list_failures(
    block: Figures, above: float | None, worse: float | None, shortfall: float | None
) -> list[str]:
    """Why lists fail each limit that is set, in words."""
    failed: list[str] = []
    if above is not None:
        failed += gaps_above(block, above).values()
    if worse is not None:
        failed += groups_worse(block, worse).values()
    if shortfall is not None:
        failed += shortfall_above(block["providers"], shortfall)
    return failed


def gaps_above(block: Figures, percent: float) -> dict[str, str]:
    if not block["groupings"] or block["measure"] not in block["all"]:
        needed = Option("feedback" if block["groupings"] else "group")
        raise InputError(Option("fail_above"), " needs ", needed, ".")
    return gates.gaps_above(block["groupings"], percent)


def groups_worse(block: Figures, percent: float) -> dict[str, str]:
    """Without a grouping, all users are one group."""
    if block["measure"] not in block["all"]:
        raise InputError(Option("fail_worse"), " needs ", Option("feedback"), ".")
    return gates.groups_worse(block["groupings"] or {"all users": block["all"]}, percent)


def shortfall_above(providers: Figures | None, percent: float) -> list[str]:
    require_number("fail_shortfall", percent, 0)
    if providers is None:
        raise InputError(Option("fail_shortfall"), " needs ", Option("providers"), ".")
    if round(100 * providers["shortfall"], 9) <= percent:
        return []
    return [
        f"the shortfall by {providers['spec']} is {words.share(providers['shortfall'])}, above the "
        f"limit of {percent:g}%"
    ]
