"""A report's figures, as the data of charts."""

from collections.abc import Sequence

from equirec.evaluation.figures import Figures
from equirec.report.layout import Axis, Estimate, Plot, Series


def points(groups: Figures, names: Sequence[str], key: str) -> list[Estimate]:
    return [(groups[name][key], groups[name][f"{key}_interval"]) for name in names]


def trade_off(blocks: Figures, others: Sequence[Figures]) -> Plot:
    """R_grp against RMSE: the choices made, the path from fair to best, and harm budgets."""

    def places(*entries: Figures) -> list[tuple[float | None, float | None]]:
        return [(entry["rmse"], entry["r_grp"]) for entry in entries]

    def of_kind(kind: str) -> list[Figures]:
        return sorted((o for o in others if o["kind"] == kind), key=lambda other: other["setting"])

    series = [Series(variant, places(block), "marks") for variant, block in blocks.items()]
    if "best" in blocks and (path := of_kind("path")):
        line = places(blocks["fair"], *path, blocks["best"])
        series.append(Series("between fair and best", line, "curve", look="guide"))
    if budgets := of_kind("budget"):
        labels = [f"{budget['setting']:g}%" for budget in budgets]
        series.append(Series("with a harm budget", places(*budgets), "marks", labels, "budget"))
    return Plot(
        Axis("Overall error, RMSE (left is more accurate)"),
        Axis("R_grp (lower is more equal)", from_zero=True),
        series,
    )
