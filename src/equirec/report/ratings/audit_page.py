"""What the report of an audit says."""

from collections.abc import Iterator

from equirec.evaluation.figures import Figures
from equirec.report import findings, sections, words
from equirec.report.documents import AuditBlock, AuditDocument
from equirec.report.layout import Axis, Intervals, Page, RowChart, Section, Table

_BY_GROUPING = ("r_grp", "gap_p_value")
_YAO_HUANG = {
    "value": "Value",
    "absolute": "Absolute",
    "under": "Underestimation",
    "over": "Overestimation",
    "non_parity": "Non-parity",
}
_BIASED = "Predictions are systematically too high or too low for some groups. "
_LIMITS = (
    "The predictions must be for ratings that the model never saw. An audit cannot check that, "
    "and on training ratings its figures mean little.",
)


def audit_page(document: AuditDocument) -> Page:
    groupings = document["groupings"]
    ranked = findings.by_strength(groupings)
    lead, about = ranked[0], sections.subject(document)
    overall = {key: value for key, value in groupings[lead].items() if key not in _BY_GROUPING}
    is_biased = any(map(findings.has_bias, groupings.values()))
    setback = _setback(groupings)
    if unserved := sum(each.get("unpredicted", 0) for each in groupings[lead]["groups"].values()):
        setback += f" The model gave no prediction for {unserved:,} of the groups' ratings."
    return Page(
        title=f"Fairness audit: {about}" if about else "Fairness audit",
        subtitle=f"{overall['ratings']:,} predictions, by {words.listed(list(groupings))}",
        verdict=verdict_sentence(lead, groupings[lead], is_biased) + setback,
        summary=[paragraph for paragraph in _summary(groupings, ranked) if paragraph],
        tone="warning" if document["verdict"] == "gap" or is_biased or setback else "neutral",
        sections=[
            _overview(groupings),
            *(_grouping(document, spec) for spec in groupings),
            sections.data_section(document, ""),
            sections.limits_section(*_LIMITS, *sections.LIMITS),
            *sections.as_method(
                _statistics(groupings),
                _measures(overall),
                sections.settings_section(document["options"], document["version"]),
            ),
        ],
    )


def verdict_sentence(spec: str, block: AuditBlock, is_biased: bool) -> str:
    gap, verdict = block["gap"], block["verdict"]
    if verdict == "too_little_data":
        said = findings.too_little(spec, block)
    elif gap is None:
        opening = "Single users are served unequally" if verdict == "gap" else "No gap was detected"
        said = f"{opening}: the variance of users' losses is {words.number(block['r_indv'])}."
    elif verdict == "gap":
        return (
            f"The predictions serve groups unequally: by {spec}, {words.quoted(gap['worst'])} is "
            f"served worst, and its gap to {words.quoted(gap['best'])} is "
            f"{words.gap_with_interval(gap, '95% interval ')}. {_BIASED * is_biased}"
        ).rstrip()
    else:
        said = f"No gap in the size of errors was detected, {findings.undetected(spec, gap)}."
    return _BIASED * is_biased + said


def _setback(groupings: dict[str, AuditBlock]) -> str:
    """The largest clear loss against a baseline. Groups can be served alike, and all worse."""
    losses = [
        (block["baseline"]["groups"][name]["change"], name, spec)
        for spec, block in groupings.items()
        if "baseline" in block
        for name in findings.clear_changes(block["baseline"])[0]
    ]
    if not losses:
        return ""
    change, name, spec = max(losses)
    whom = f"{len(losses):,} groups, most for " * (len(losses) > 1) + words.quoted(name)
    whom += f" ({spec})" * (len(groupings) > 1)
    return f" Against the baseline, the error rose for {whom}: {words.change(change)}."


def _summary(groupings: dict[str, AuditBlock], ranked: list[str]) -> Iterator[str]:
    gaps = [spec for spec in ranked if groupings[spec]["verdict"] == "gap"]
    if (lead := groupings[ranked[0]])["gap"]:
        meaning = findings.GAP_IN_ERROR
        if gaps:
            grounds = findings.grounds(lead, lead["members"])
            meaning += f" Here {sections.extremes(lead)}. {grounds}".rstrip()
        yield meaning
    for spec in gaps[1:]:
        if gap := groupings[spec]["gap"]:
            yield (
                f"There is also a gap by {spec}, of {words.gap_with_interval(gap)}: "
                f"{words.quoted(gap['worst'])} is served worst. "
                + findings.grounds(groupings[spec], groupings[spec]["members"])
            ).rstrip()
        else:
            yield "Single users are served unequally too."
    for spec in ranked[1:]:
        if groupings[spec]["verdict"] == "too_little_data":
            yield findings.too_little(spec, groupings[spec])
    for say in (findings.bias, findings.unpredicted):
        yield from (say(spec, block) for spec, block in groupings.items())
    for spec, block in groupings.items():
        if "baseline" in block:
            yield findings.against_baseline(spec, block["baseline"], "RMSE")
    if any(groupings[spec]["members"] == "users" and groupings[spec]["gap"] for spec in gaps):
        yield "To narrow a gap, and see what that costs, run: equirec adjust"


def _overview(groupings: dict[str, AuditBlock]) -> Section:
    rows = [
        [
            spec,
            findings.VERDICTS[block["verdict"]],
            block["gap"]["worst"] if block["gap"] and block["verdict"] == "gap" else "",
            f"{len(block['groups']):,}",
            words.UNKNOWN if block["individual"] else words.gap_with_interval(block["gap"]),
        ]
        for spec, block in groupings.items()
    ]
    header = ["Grouping", "Verdict", "Served worst", "Groups", "Gap (95% interval)"]
    if not (is_named := any(row[2] for row in rows)):
        header, *rows = (row[:2] + row[3:] for row in (header, *rows))
    return Section("Overview", [Table(header, rows, labels=2 + is_named)])


def _statistics(groupings: dict[str, AuditBlock]) -> Section:
    rows = [
        [spec, words.number(block["r_grp"]), words.p_value(block["gap_p_value"])]
        for spec, block in groupings.items()
    ]
    caption = "R_grp is the variance of the groups' losses (mean squared errors); 0 is equal. "
    tests = Table(["Grouping", "R_grp", "Evidence"], rows, caption + findings.p_meaning(len(rows)))
    pairs = (_yao_huang(spec, block.get("yao_huang")) for spec, block in groupings.items())
    return Section("Statistics", [tests, *pairs])


def _grouping(document: AuditDocument, spec: str) -> Section:
    block = document["groupings"][spec]
    if block["individual"]:
        return _single_users(block)
    groups, members = block["groups"], block["members"]
    labels, others = sections.marked_groups(block)
    names = list(labels)
    added = sections.added_measures(block)

    def panel(key: str, title: str, reference: float | None = None) -> Intervals:
        return Intervals(Axis(title), {"fair": sections.points(groups, names, key)}, reference)

    rows = [
        [
            labels[name],
            f"{groups[name][members]:,}",
            f"{groups[name]['ratings']:,}",
            words.estimate(groups[name], "rmse"),
            words.estimate(groups[name], "mean_error", words.signed),
            *(words.estimate(groups[name], key) for key in added),
        ]
        for name in names
    ]
    return Section(
        f"By {spec}",
        [
            RowChart(
                names,
                [
                    panel("rmse", "Error, RMSE (left is better)"),
                    panel("mean_error", "Mean error (right is too high)", 0),
                ],
                "How far off each group's predictions are, and whether they run high or low.",
            ),
            Table(
                ["Group", members.capitalize(), "Ratings", "RMSE", "Mean error", *added],
                rows,
                f"In brackets: 95% intervals, from resampling {members}."
                f"{sections.weighting(document, members)}{others}",
            ),
            sections.small_groups(block, members),
            findings.baseline_table(block["baseline"], names, "RMSE")
            if "baseline" in block
            else None,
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


def _yao_huang(spec: str, measures: Figures | None) -> Table | None:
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
        title=f"By {spec}",
    )


def _measures(overall: Figures) -> Section:
    caption = "R_pol needs a rating or a prediction for every user and item."
    table = sections.measures_table({"Value": overall}, caption * (overall["r_pol"] is None))
    return Section("All users together", [table])
