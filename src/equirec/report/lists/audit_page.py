"""What the report of an audit of lists says."""

from collections.abc import Iterator

from equirec.evaluation.figures import Figures, each_column
from equirec.report import findings, sections, words
from equirec.report.documents import has_feedback
from equirec.report.layout import Headline, Page, Section
from equirec.report.lists import exposure, log_page, quality

_LIMITS = (
    "The lists must have been made without the feedback. An audit cannot check that, and on "
    "interactions that the ranker learnt from, its figures mean little.",
)
_MANY_REPEATS = 0.2
_LABELS = ("the baseline", "these lists")


def list_audit_page(document: Figures) -> Page:
    if "periods" in document:
        return log_page.audit_page(document)
    groupings, files = document["groupings"], document["data"]["files"]
    systems = [files[name] for name in ("lists", "baseline") if name in files and "lists" in files]
    ranked = findings.by_strength(groupings) if has_feedback(document) else []
    columns, has_gap = each_column(document["providers"]), document["verdict"] == "gap"
    said = [*filter(None, _summary(document, ranked))]
    if harm := words.sentences(quality.harm(document), exposure.harm(document["providers"])):
        said.insert(0, f"{harm} {said.pop(0)}" if has_gap else harm)
    by = f", by {words.listed(list(groupings))}" if groupings else ""
    return sections.build_page(
        document,
        kind="Audit of lists",
        about=document["title"] or " against ".join(systems),
        subtitle=f"The top {document['n']:,} of {document['all']['listed']:,} users{by}",
        opening=said,
        tone="warning" if has_gap or harm else "neutral",
        headlines=_headlines(document, ranked),
        body=[
            _overview(document) if ranked else None,
            *(quality.grouping_section(spec, document) for spec in groupings),
            *(exposure.section(each, _LABELS) for each in columns),
            quality.overall_section(document),
        ],
        limits=(*_LIMITS, *quality.LIMITS),
        method=[Section("Method", [*exposure.method(columns, _LABELS)])],
    )


def _overview(document: Figures) -> Section:
    further = {
        "Raw gap": lambda part: words.gap_size(part["raw"]["gap"]),
        "Evidence": lambda part: words.p_value(part["gap_p_value"]),
    }
    caption = (
        f"Gaps are in {quality.measure_name(document)}. The raw gap does not hold activity equal. "
        + findings.p_meaning(len(document["groupings"]))
    )
    return sections.overview(document["groupings"], further, caption)


def _summary(document: Figures, ranked: list[str]) -> Iterator[str]:
    """The first paragraph is the verdict."""
    groupings, providers = document["groupings"], document["providers"]
    name, has_gap = quality.plain_name(document), document["verdict"] == "gap"
    for spec in ranked:
        found, activity = quality.grouping(spec, document), quality.activity(spec, document)
        if spec == ranked[0]:
            yield "The lists serve groups unequally. " * has_gap + found
            found = findings.gap_explained(groupings[spec], quality.measure_of(document, spec))
            if found and groupings[spec]["controlled_for"]:
                found += f" {quality.control(spec, document)}"
        yield f"{found} {activity}"
        yield quality.without_feedback(spec, document)
    if has_feedback(document):
        ungrouped = "" if ranked else " No groups of users were compared."
        yield quality.overall_quality(document) + ungrouped
        yield quality.click_rate(document)
        yield quality.without_lists(document)
        yield _repeats(document)
        yield words.sentences(quality.overall_change(document), quality.doubtful_harm(document))
    for spec in ranked:
        if change := groupings[spec].get("baseline"):
            yield findings.against_baseline(spec, change, name)
    for each in each_column(providers):
        moves = exposure.gains_and_losses(each) if "baseline" in each else ""
        yield f"{exposure.standing(each)} {moves}"
    uneven = (quality.uneven_popularity(spec, document) for spec in groupings)
    yield words.sentences(quality.popularity(document["all"]), *uneven)
    if not has_feedback(document):
        yield "There is no feedback, so how well the lists serve their users is not judged."
    if terms := quality.quality_meaning(document) + exposure.meaning(providers):
        yield f"Terms: {terms}"
    if has_gap or (providers and providers["shortfall"] > providers["random_shortfall"] + 0.05):
        yield "To make the lists fairer, and see what that costs, run: equirec rerank"


def _repeats(document: Figures) -> str:
    data = document["data"]
    if (share := data["counts"].get("repeats", 0) / data["feedback"]) < _MANY_REPEATS:
        return ""
    if share == 1:
        return (
            "All of the feedback is also in the history. Check that the history ends before the "
            "feedback begins: if the ranker learnt from the feedback, these figures mean little."
        )
    return (
        f"{words.share(share)} of the feedback is also in the history. It counts, but only lists "
        "that repeat a user's items can hit it."
    )


def _headlines(document: Figures, ranked: list[str]) -> Iterator[Headline]:
    overall, name = document["all"], quality.plain_name(document)
    if "baseline" in overall:
        yield quality.change_headline(document)
    if ranked and (part := document["groupings"][ranked[0]])["verdict"] != "too_little_data":
        found = findings.VERDICTS[part["verdict"]]
        if part["verdict"] == "gap":
            found = f"{words.quoted(part['gap']['worst'])} is served worst"
        size = "unclear" if quality.is_vague(part) else words.gap_size(part["gap"])
        yield Headline(f"Gap by {ranked[0]}", size, found)
    if has_feedback(document) and "baseline" not in overall:
        popular = overall.get("popular")
        detail = "" if popular is None else f"the popular list: {words.number(popular)}"
        yield Headline(words.capitalised(name), words.number(quality.of_all(document)), detail)
    yield from exposure.headlines(document["providers"])
