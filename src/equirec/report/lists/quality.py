"""What a report says of how well lists serve their users: its sentences, tables and charts."""

from equirec.evaluation.figures import Figures
from equirec.report import findings, sections, words
from equirec.report.documents import has_feedback
from equirec.report.findings import Loss, Measure
from equirec.report.layout import Headline, Intervals, Section, Table
from equirec.report.words import quoted

LIMITS = (
    "Logged clicks reflect what the old system showed, so a gain or a gap that is measured "
    "offline is no A/B test.",
    "A target is a choice of values. Taking demand as the target keeps past inequality between "
    "providers.",
    "Exposure is not sales: it counts places in lists, and not what users did with them.",
    "A gap shows that groups are served unequally, and not why. Like for like holds users' "
    "activity equal, and nothing else.",
)
_FAR_BELOW_POPULAR = 0.2
_UNEVEN_SILENCE = 0.15
_LEAST_TO_SET_APART = 30
_HARMED_NAMED = 3
_LARGE_LOSS = 5.0
_SAME_IDS = "Check that the lists and the feedback use the same ids."
_MEANINGS = {
    "ndcg": "how many of the items that users went on to choose are in their lists, and how high",
    "recall": "the share of the items that users went on to choose which are in their lists",
    "precision": "the share of the listed items that users went on to choose",
    "hit_rate": "the share of users who went on to choose an item of their list",
    "map": "the precision at each listed item that users went on to choose, per item chosen",
    "mrr": "one over the place of the first listed item that a user went on to choose",
}
_CONTROLS = {"feedback": "equal amounts of feedback", "history": "histories of equal length"}
_NOT_MEASURES = ("like_for_like", "popularity_lift")


def measure_title(key: str, block: Figures) -> str:
    return "Click rate" if block["click_rate"] and key == "precision" else words.measure_title(key)


def measure_name(block: Figures) -> str:
    """Such as `NDCG@10`, for the middle of a sentence."""
    title = measure_title(block["measure"], block)
    name = title if title.isupper() else title.lower()
    return name if title == "Click rate" else f"{name}@{block['n']}"


def plain_name(block: Figures) -> str:
    """The measure, for the top of a page."""
    return "click rate" if measure_name(block) == "click rate" else "list quality"


def measure_of(block: Figures, spec: str) -> Measure:
    """Groups are compared like for like, unless they share no level of activity."""
    key = "like_for_like" if block["groupings"][spec]["comparable"] else block["measure"]
    title = measure_title(block["measure"], block)
    return Measure(key, title, plain_name(block), True, "feedback", "re-ranking")


def of_all(block: Figures) -> float:
    """All users' mean of the block's measure."""
    return block["all"][block["measure"]]


def quality_meaning(block: Figures) -> str:
    if not has_feedback(block) or block["measure"] not in _MEANINGS:
        return ""
    name = f"{plain_name(block).capitalize()} ({measure_name(block)})".removesuffix(" (click rate)")
    return f"{name} measures {_MEANINGS[block['measure']]}, from 0 to 1. "


def is_vague(part: Figures) -> bool:
    """Whether no gap was found, yet its interval reaches so far that its size says nothing."""
    if part["verdict"] != "no_detectable_gap":
        return False
    return (high := part["gap"]["interval"][1]) is None or high >= 100


def grouping(spec: str, block: Figures) -> str:
    """What the test of one grouping found."""
    part, name = block["groupings"][spec], plain_name(block)
    gap, basis = part["gap"], findings.basis(part)
    if not part["comparable"]:
        return (
            f"There is no verdict by {spec}: its groups differ so far in activity that they "
            "cannot be compared like for like."
        )
    if of_all(block) == 0:
        return f"There is no verdict by {spec}, since no list has a hit."
    if is_vague(part):
        return (
            f"No gap in {name} was detected by {spec}{basis}, but there are too few hits to rule "
            "out that one group's lists are twice as good as another's."
        )
    if part["verdict"] == "gap" and part["groups"][gap["worst"]][block["measure"]] == 0:
        best = words.number(part["groups"][gap["best"]][block["measure"]])
        return (
            f"By {spec}, {quoted(gap['worst'])} is served worst: none of its lists has a hit, "
            f"while {quoted(gap['best'])} reaches {best} in {name}."
        )
    found = findings.gap_found(spec, part, measure_of(block, spec))
    return words.sentences(found, findings.grounds(part))


def control(spec: str, block: Figures) -> str:
    """What is held equal between a grouping's groups, or why nothing is."""
    part = block["groupings"][spec]
    if not part["comparable"]:
        return "The groups differ too far in activity to be compared like for like."
    if part["controlled_for"]:
        return f"Like for like compares users who have {_CONTROLS[part['controlled_for']]}."
    if not part["gap"]:
        return ""
    if block["click_rate"] and "history_popularity" not in block["all"]:
        return "Without a history, activity cannot be held equal."
    return (
        "These groups are made from activity, so it is not held equal, and more feedback alone "
        "can move the measure."
    )


def activity(spec: str, block: Figures) -> str:
    """Follows `grouping`: what the raw means show, and whether that is a matter of activity."""
    part = block["groupings"][spec]
    raw = part["raw"]
    if not part["controlled_for"]:
        return control(spec, block)
    if raw["verdict"] != "gap":
        return "The raw means alone show no clear gap." if part["verdict"] == "gap" else ""
    size, worst = words.gap_size(raw["gap"]), quoted(raw["gap"]["worst"])
    said = f"The gap in raw means is {size}, with {worst} lowest"
    if part["verdict"] == "gap":
        return f"{said}; a gap remains at equal activity."
    if part["verdict"] == "no_detectable_gap":
        return f"{said}, but none is detected at equal activity."
    return f"{said}, which may be a matter of activity alone."


def overall_quality(block: Figures) -> str:
    """All users together, and the popular list beside them."""
    overall, name = block["all"], plain_name(block)
    value, users = of_all(block), words.counted(overall["users"], "user")
    if not value:
        return f"No user chose an item of their list. {_SAME_IDS}"
    said = (
        f"Over {users}, {'the ' * (name == 'click rate')}{name} is {words.number(value)}, and "
        f"{words.share(overall['hit_rate'])} chose at least one item of their list."
    )
    if (popular := overall.get("popular")) is None:
        return said
    more = ", which is more" * (words.number(popular) != words.number(value) and popular > value)
    said += f" A list of the most popular items scores {words.number(popular)}{more}."
    # A matrix's positions, taken for ids, match some items by chance.
    with_list = 1 - overall["without_list"] / overall["users"]
    return said + f" {_SAME_IDS}" * (value < _FAR_BELOW_POPULAR * popular * with_list)


def click_rate(block: Figures) -> str:
    if not block["click_rate"]:
        return ""
    return (
        "The feedback is taken for clicks on the lists themselves. So everyone who had a list is "
        "judged, also those who never clicked, and the number of clicks is not held equal."
    )


def without_lists(block: Figures) -> str:
    if not (count := block["all"].get("without_list")):
        return ""
    who = f"{count:,} users have" if count > 1 else "One user has"
    fate = "which counts as a score of 0"
    return f"{who} feedback and no list, {'which is left out' if block['click_rate'] else fate}."


def without_feedback(spec: str, block: Figures) -> str:
    """Where far more of one group chose nothing, the judged users may not stand for it."""
    shares = {
        name: group["without_feedback"]
        for name, group in block["groupings"][spec]["groups"].items()
        if group["listed"] >= _LEAST_TO_SET_APART
    }
    if block["click_rate"] or not shares:
        return ""
    most, least = (end(shares, key=shares.__getitem__) for end in (max, min))
    if shares[most] - shares[least] < _UNEVEN_SILENCE:
        return ""
    return (
        f"By {spec}, {words.share(shares[most])} of {quoted(most)} have no feedback, against "
        f"{words.share(shares[least])} of {quoted(least)}. They are not judged, so any harm that "
        "keeps users away does not show in the gap."
    )


def popularity(overall: Figures) -> str:
    """Popularity bias, where chance does not explain it."""
    bounds = overall.get("popularity_lift_interval")
    if not findings.is_clear(bounds) or abs(lift := overall["popularity_lift"]) < 0.05:
        return ""
    return (
        f"The listed items are {words.percent(abs(lift))} {'more' if lift > 0 else 'less'} popular "
        "than those that the same users chose before."
    )


def uneven_popularity(spec: str, block: Figures) -> str:
    """The groups with the most and the least popularity bias, if their intervals lie apart."""
    groups = {
        name: group
        for name, group in block["groupings"][spec]["groups"].items()
        if group.get("popularity_lift_interval") and group["listed"] >= _LEAST_TO_SET_APART
    }
    if not groups:
        return ""
    most, least = (end(groups, key=lambda g: groups[g]["popularity_lift"]) for end in (max, min))
    high, low = groups[most], groups[least]
    if high["popularity_lift_interval"][0] <= low["popularity_lift_interval"][1]:
        return ""
    return (
        f"By {spec}, popularity bias runs from {words.change(low['popularity_lift'])} for "
        f"{quoted(least)} to {words.change(high['popularity_lift'])} for {quoted(most)}."
    )


def change_of_all(block: Figures) -> Figures:
    """The figures of all users' change from the baseline."""
    return block["all"]["baseline"]["groups"]["all"]


def overall_change(block: Figures) -> str:
    """All users' change from the baseline."""
    if "baseline" not in block["all"]:
        return ""
    change = change_of_all(block)
    before, after = (words.number(change[side]) for side in ("before", "after"))
    said = f"Over all users, {plain_name(block)} went from {before} to {after}"
    if bounds := change["change_interval"]:
        span = words.span(bounds, words.change)
        said += f", {words.change(change['change'])} (95% interval {span})"
    if missed := block["all"].get("without_baseline"):
        said += f". The baseline has no list for {missed:,} of them, which counts as a score of 0"
    if block["click_rate"]:
        said += ". Users could click only on the lists that they saw, so this favours those"
    return f"{said}."


def change_headline(block: Figures) -> Headline:
    change = change_of_all(block)
    values = " → ".join(words.number(change[side]) for side in ("before", "after"))
    size = words.change(change["change"])
    return Headline(plain_name(block).capitalize(), size, f"over all users: {values}")


def losses(block: Figures) -> list[Loss]:
    """Who measures worse than under the baseline: all users together, then from the worst."""
    if "baseline" not in block["all"]:
        return []
    overall = findings.baseline_losses({"": block["all"]}, True)
    overall = [loss._replace(who="users as a whole") for loss in overall]
    return overall + findings.baseline_losses(block["groupings"], True)


def harm(block: Figures) -> str:
    """Whose lists got worse, beyond chance."""
    named = _named([loss for loss in losses(block) if loss.is_clear])
    return named and f"The lists got worse for {named}."


def doubtful_harm(block: Figures) -> str:
    """Losses that chance can explain, yet that are too large to pass over."""
    large = [loss for loss in losses(block) if loss.change <= -_LARGE_LOSS]
    named = _named([loss for loss in large if not loss.is_clear])
    return named and f"The lists measure worse for {named}, though that may be chance."


def _named(found: list[Loss]) -> str:
    named = [f"{loss.who} ({words.change(loss.change)})" for loss in found[:_HARMED_NAMED]]
    named += [f"{len(found) - _HARMED_NAMED:,} more"] * (len(found) > _HARMED_NAMED)
    return words.joined(named) if named else ""


def grouping_section(spec: str, block: Figures) -> Section:
    part, measure = block["groupings"][spec], measure_of(block, spec)
    groups, raw = part["groups"], block["measure"]
    is_ranked = has_feedback(block) and part["comparable"]
    labels, others = sections.shown(part, measure.key if is_ranked else "users", marked=True)
    if not has_feedback(block):
        return Section(f"By {spec}", [_reach_table(groups, labels)])
    keys = {measure.title: raw}
    if part["controlled_for"] and part["comparable"]:
        keys = {f"{measure.title}, like for like": measure.key, f"{measure.title}, raw": raw}
    series = {title: sections.points(groups, labels, key) for title, key in keys.items()}
    columns = {"Users": sections.values(groups, "users")}
    columns |= {title: sections.estimates(groups, key) for title, key in keys.items()}
    if "popular" in block["all"]:
        columns["Popular list, raw"] = sections.values(groups, "popular", words.number)
    panels, note = [Intervals(measure.axis(), series)], control(spec, block) + others
    meaning = "How good each group's lists are."
    parts = [
        *sections.group_parts(part, labels, panels, meaning, columns, note),
        _measures_table(groups, labels, block),
        sections.baseline_table(part, labels, measure.title),
        _reach_table(groups, labels),
    ]
    return Section(f"By {spec}", parts)


def overall_section(block: Figures) -> Section:
    overall, labels = {"all": block["all"]}, {"all": "All users"}
    measures = _measures_table(overall, labels, block) if has_feedback(block) else None
    return Section("All users together", [measures, _reach_table(overall, labels)])


def _measures_table(groups: Figures, labels: dict[str, str], block: Figures) -> Table:
    """Of clicks on the lists, NDCG and recall say little: each click is a hit."""
    hidden = {*_NOT_MEASURES, *(("ndcg", "recall") if block["click_rate"] else ())}
    keys = [k for k in words.estimated(block["all"]) if k not in hidden or k == block["measure"]]
    rows = [[labels[name], *(words.give_or_take(groups[name], k) for k in keys)] for name in labels]
    header = ["Group", *(measure_title(key, block) for key in keys)]
    caption = f"Raw means at {block['n']} places, with their 95% margins."
    return Table(header, rows, caption, title="Every measure")


def _reach_table(groups: Figures, labels: dict[str, str]) -> Table:
    """Who has lists and feedback, and how popular their items are."""
    first, caption = next(iter(groups.values())), ""
    columns = {"With a list": sections.values(groups, "listed")}
    if "without_feedback" in first:
        columns["No feedback"] = sections.values(groups, "without_feedback", words.share)
        columns["No list"] = sections.values(groups, "without_list")
        columns["Feedback a user"] = sections.values(groups, "feedback_per_user", words.tenths)
        caption = (
            "No feedback is the share of those with a list who chose nothing; no list counts those "
            "who chose something and had none. "
        )
    if "popularity_lift" in first:
        columns["Popularity bias"] = sections.estimates(groups, "popularity_lift", words.change)
        caption += (
            "Popularity bias is how much more popular the listed items are than the users' own."
        )
    return sections.group_table(labels, columns, caption, "Users and their items")
