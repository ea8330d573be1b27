"""What the report of an audit says."""

from typing import Any

from equirec.evaluation.figures import Figures
from equirec.report import charts, shared_sections, words
from equirec.report.documents import AuditBlock, AuditDocument
from equirec.report.layout import Bullets, Chart, Page, Section, Table

_VERDICTS = {"gap": "gap", "no_detectable_gap": "no detectable gap"}
_BY_GROUPING = ("r_grp", "gap_p_value")
_YAO_HUANG = {
    "value": "Value",
    "absolute": "Absolute",
    "under": "Underestimation",
    "over": "Overestimation",
    "non_parity": "Non-parity",
}
_LIMITS = (
    "The predictions must be for ratings that the model never saw. An audit cannot check that, "
    "and on training ratings its figures mean little.",
    "Each grouping is tested alone. Among many, one may show a gap by chance: about 1 in 40 does.",
)


def audit_page(document: AuditDocument) -> Page:
    groupings = document["groupings"]
    # The strongest evidence leads, and among clear gaps the widest.
    lead = max(groupings, key=lambda spec: _strength(groupings[spec]))
    overall = {key: value for key, value in groupings[lead].items() if key not in _BY_GROUPING}
    return Page(
        title="Fairness audit",
        subtitle=f"{overall['ratings']:,} predictions, by {words.listed(list(groupings))}",
        verdict=_verdict(lead, groupings[lead]),
        summary=_summary(document, lead),
        tone="warning" if document["verdict"] == "gap" else "neutral",
        sections=[
            _overview(groupings),
            *(_grouping(document, spec) for spec in groupings),
            _measures(overall),
            shared_sections.data_section(document, ""),
            shared_sections.settings_section(document["options"], document["version"]),
            Section("Limits", [Bullets([*_LIMITS, *shared_sections.LIMITS])], in_text=False),
        ],
    )


def _strength(block: AuditBlock) -> tuple[bool, float, float]:
    gap: Figures = block["gap"] or {"interval": None, "percent": -1}
    return block["verdict"] == "gap", (gap["interval"] or [0])[0], gap["percent"] or 0


def _verdict(spec: str, block: AuditBlock) -> str:
    gap, found = block["gap"], block["verdict"] == "gap"
    if gap is None:
        opening = "Single users are served unequally" if found else "No gap was detected"
        return f"{opening}: the variance of users' losses is {words.number(block['r_indv'])}."
    size = words.gap_with_interval(gap, "95% interval ")
    pair = f"{words.quoted(gap['worst'])} and {words.quoted(gap['best'])}"
    if found:
        return (
            f"The predictions serve groups unequally: by {spec}, the gap between {pair} is {size}."
        )
    return f"No gap was detected, which does not rule one out: by {spec}, it measures {size}."


def _summary(document: AuditDocument, lead: str) -> list[str]:
    block = document["groupings"][lead]
    paragraphs = []
    if block["gap"]:
        paragraphs.append(
            "The gap is how much larger the typical error (RMSE) of the worst-served group is "
            f"than that of the best-served. Here {shared_sections.extremes(block)}."
            + shared_sections.caveat(block, block["verdict"] == "gap")
        )
    if block["verdict"] == "gap" and block["members"] == "users" and block["gap"]:
        paragraphs.append("To close it, and see what that costs, run: equirec adjust")
    return paragraphs


def _overview(groupings: dict[str, AuditBlock]) -> Section:
    rows = [
        [
            spec,
            _VERDICTS[block["verdict"]],
            f"{len(block['groups']):,}",
            words.UNKNOWN if block["individual"] else words.gap_with_interval(block["gap"]),
            words.number(block["r_grp"]),
            words.p_value(block["gap_p_value"]),
        ]
        for spec, block in groupings.items()
    ]
    header = ["Grouping", "Verdict", "Groups", "Gap (95% interval)", "R_grp", "Evidence"]
    caption = (
        "R_grp is the variance of the groups' losses (mean squared errors); 0 is equal. p is the "
        "chance of differences this large if the groups were served alike."
    )
    return Section("Overview", [Table(header, rows, caption, labels=2)])


def _grouping(document: AuditDocument, spec: str) -> Section:
    block = document["groupings"][spec]
    if block["individual"]:
        return _single_users(block)
    groups, members = block["groups"], block["members"]
    names, others = words.shown_groups(groups)

    added = shared_sections.added_measures(block)

    def draw(figure: Any) -> None:
        left, right = charts.row_axes(figure, names, 2, legend=False)
        for axes, key, label in (
            (left, "rmse", "Error, RMSE (left is better)"),
            (right, "mean_error", "Mean error (right is too high)"),
        ):
            charts.draw_intervals(axes, {"fair": charts.points(groups, names, key)}, label)
        charts.draw_zero(right)

    rows = [
        [
            name,
            f"{groups[name][members]:,}",
            f"{groups[name]['ratings']:,}",
            words.number(groups[name]["loss"]),
            words.estimate(groups[name], "rmse"),
            words.estimate(groups[name], "mean_error", words.signed),
            *(words.estimate(groups[name], key) for key in added),
        ]
        for name in names
    ]
    return Section(
        f"By {spec}",
        [
            Chart(
                draw,
                "How far off each group's predictions are, and whether they run high or low.",
                charts.rows_height(len(names), 1) - 0.15,
            ),
            Table(
                ["Group", members.capitalize(), "Ratings", "Loss", "RMSE", "Mean error", *added],
                rows,
                f"In brackets: 95% intervals, from resampling {members}."
                f"{shared_sections.weighting(document, members)}{others}",
            ),
            shared_sections.small_groups(block, members),
            _yao_huang(block["yao_huang"]),
        ],
    )


def _single_users(block: AuditBlock) -> Section:
    quantiles = block["user_rmse_quantiles"] or []
    header = ["5%", "25%", "Median", "75%", "95%"]
    caption = "Users' own RMSE, from the best served to the worst. The JSON report has every user."
    return Section(
        "By user",
        [Table(header, [list(map(words.number, quantiles)) or [words.UNKNOWN] * 5], caption, 0)],
    )


def _yao_huang(measures: Figures | None) -> Table | None:
    if measures is None:
        return None
    return Table(
        list(_YAO_HUANG.values()),
        [[words.decimal(measures[key]) for key in _YAO_HUANG]],
        f"Yao & Huang's measures for {words.listed(measures['pair'])}, in rating points: how their "
        f"errors differ on the {measures['shared_items']:,} items that both rated, and "
        "(non-parity) how their mean predictions do. Chance alone keeps the first four above 0, "
        "the more so where items have few ratings.",
        labels=0,
    )


def _measures(overall: Figures) -> Section:
    caption = "R_pol needs a rating or a prediction for every user and item."
    table = shared_sections.measures_table({"Value": overall}, caption * (overall["r_pol"] is None))
    return Section("All users together", [table])
