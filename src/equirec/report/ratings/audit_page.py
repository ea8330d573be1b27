"""What the report of an audit says."""

from collections.abc import Iterator

from equirec.evaluation.figures import Figures
from equirec.report import findings, sections, words
from equirec.report.documents import AuditBlock, AuditDocument
from equirec.report.findings import ERROR
from equirec.report.layout import Axis, Intervals, Page, Section, Table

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
    lead = groupings[ranked[0]]
    overall = {key: value for key, value in lead.items() if key not in _BY_GROUPING}
    is_biased = any(map(findings.has_bias, groupings.values()))
    verdict, harms = verdict_sentence(ranked[0], lead, is_biased), []
    # Groups can be served alike, and all worse.
    if lost := [each for each in findings.baseline_losses(groupings, False) if each.is_clear]:
        most = f"{findings.most_of(lost)}: {words.change(lost[0].change)}"
        harms.append(f"Against the baseline, the error rose for {most}.")
    if unserved := sum(each.get("unpredicted", 0) for each in lead["groups"].values()):
        harms.append(f"The model gave no prediction for {unserved:,} of the groups' ratings.")
    return sections.build_page(
        document,
        kind="Fairness audit",
        about=sections.subject(document),
        subtitle=f"{overall['ratings']:,} predictions, by {words.listed(list(groupings))}",
        opening=[words.sentences(verdict, *harms), *_summary(groupings, ranked)],
        tone="warning" if document["verdict"] == "gap" or is_biased or harms else "neutral",
        headlines=(),
        body=[
            sections.overview(groupings, {"Groups": lambda block: f"{len(block['groups']):,}"}),
            *(_grouping(spec, block, document["options"]) for spec, block in groupings.items()),
        ],
        limits=(*_LIMITS, *sections.RATING_LIMITS),
        method=[_statistics(groupings), _measures(overall)],
    )


def verdict_sentence(spec: str, block: AuditBlock, is_biased: bool) -> str:
    said, bias = findings.gap_found(spec, block, ERROR), _BIASED * is_biased
    if findings.shows_gap(block):
        return words.sentences("The predictions serve groups unequally.", said, bias)
    return words.sentences(bias, said)


def _summary(groupings: dict[str, AuditBlock], ranked: list[str]) -> Iterator[str]:
    lead = groupings[ranked[0]]
    yield words.sentences(findings.gap_explained(lead, ERROR), findings.grounds(lead))
    for spec in ranked[1:]:
        if (block := groupings[spec])["verdict"] != "no_detectable_gap":
            yield words.sentences(findings.gap_found(spec, block, ERROR), findings.grounds(block))
    for say in (findings.bias, findings.unpredicted):
        yield from (say(spec, block) for spec, block in groupings.items())
    for spec, block in groupings.items():
        if "baseline" in block:
            yield findings.against_baseline(spec, block["baseline"], "RMSE")
    if any(each["members"] == "users" and findings.shows_gap(each) for each in groupings.values()):
        yield "To narrow a gap, and see what that costs, run: equirec adjust"


def _statistics(groupings: dict[str, AuditBlock]) -> Section:
    rows = [
        [spec, words.number(block["r_grp"]), words.p_value(block["gap_p_value"])]
        for spec, block in groupings.items()
    ]
    caption = "R_grp is the variance of the groups' losses (mean squared errors); 0 is equal. "
    tests = Table(["Grouping", "R_grp", "Evidence"], rows, caption + findings.p_meaning(len(rows)))
    pairs = (_yao_huang(spec, block.get("yao_huang")) for spec, block in groupings.items())
    return Section("Statistics", [tests, *pairs])


def _grouping(spec: str, block: AuditBlock, options: Figures) -> Section:
    if block["individual"]:
        return _single_users(block)
    groups, members = block["groups"], block["members"]
    labels, others = sections.shown(block, marked=True)
    errors, leans = (sections.points(groups, labels, key) for key in ("rmse", "mean_error"))
    panels = [
        Intervals(ERROR.axis(), {"fair": errors}),
        Intervals(Axis("Mean error (right is too high)"), {"fair": leans}, 0),
    ]
    columns = {
        **{key.capitalize(): sections.values(groups, key) for key in (members, "ratings")},
        "RMSE": sections.estimates(groups, "rmse"),
        "Mean error": sections.estimates(groups, "mean_error", words.signed),
        **{key: sections.estimates(groups, key) for key in sections.added_measures(block)},
    }
    meaning = "How far off each group's predictions are, and whether they run high or low."
    note = sections.weighting(options, members) + others
    parts = sections.group_parts(block, labels, panels, meaning, columns, note)
    return Section(f"By {spec}", [*parts, sections.baseline_table(block, labels, "RMSE")])


def _single_users(block: AuditBlock) -> Section:
    row = [*map(words.number, block["user_rmse_quantiles"] or [])] or [words.UNKNOWN] * 5
    header = ["5%", "25%", "Median", "75%", "95%"]
    caption = "Users' own RMSE, from the best served to the worst. The JSON report has every user."
    return Section("By user", [Table(header, [row], caption, labels=0)])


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
