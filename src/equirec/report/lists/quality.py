"""What a report says of how well lists serve their users: its sentences, tables and charts."""

from collections.abc import Mapping
from dataclasses import replace

from equirec.evaluation.figures import Figures
from equirec.report import findings, sections, words
from equirec.report.layout import Axis, Bullets, Headline, Intervals, Part, RowChart, Section, Table
from equirec.report.sections import marked_groups, small_groups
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
_SAME_IDS = "Check that the lists and the feedback use the same ids."
_MEANINGS = {
    "ndcg": "how many of the items that users went on to choose are in their lists, and how high",
    "recall": "the share of the items that users went on to choose which are in their lists",
    "precision": "the share of the listed items that users went on to choose",
    "hit_rate": "the share of users who went on to choose an item of their list",
}
_CONTROLS = {"feedback": "equal amounts of feedback", "history": "histories of equal length"}
_NOT_MEASURES = ("like_for_like", "popularity_lift")
_LIKE_FOR_LIKE = {
    "feedback": "Like for like is each group's mean at an equal number of feedback items.",
    "history": "Like for like is each group's mean at an equal length of history.",
}


def measure_title(measure: str, click_rate: bool = False) -> str:
    if click_rate and measure == "precision":
        return "Click rate"
    return "NDCG" if measure == "ndcg" else measure.replace("_", " ").capitalize()


def measure_name(block: Figures) -> str:
    """Such as `NDCG@10`, for the middle of a sentence."""
    title = measure_title(block["measure"], block["click_rate"])
    name = title if title.isupper() else title.lower()
    return name if title == "Click rate" else f"{name}@{block['n']}"


def plain_name(block: Figures) -> str:
    """The measure, for the top of a page."""
    return "click rate" if measure_name(block) == "click rate" else "list quality"


def quality_meaning(block: Figures) -> str:
    if not is_judged(block) or block["measure"] not in _MEANINGS:
        return ""
    name = f"{plain_name(block).capitalize()} ({measure_name(block)})".removesuffix(" (click rate)")
    return f"{name} measures {_MEANINGS[block['measure']]}, from 0 to 1. "


def is_judged(block: Figures) -> bool:
    """Whether there was feedback."""
    return block["measure"] in block["all"]


def is_vague(part: Figures) -> bool:
    """Whether no gap was found, yet its interval reaches so far that its size says nothing."""
    if part["verdict"] != "no_detectable_gap":
        return False
    return (high := part["gap"]["interval"][1]) is None or high >= 100


def grouping(spec: str, block: Figures) -> str:
    """What the test of one grouping found."""
    part, name = block["groupings"][spec], plain_name(block)
    gap, basis = part["gap"], ", like for like" * bool(part["controlled_for"])
    if not part["comparable"]:
        return (
            f"There is no verdict by {spec}: its groups differ so far in activity that they "
            "cannot be compared like for like."
        )
    if block["all"][block["measure"]] == 0:
        return f"There is no verdict by {spec}, since no list has a hit."
    if part["verdict"] == "too_little_data":
        return findings.too_little(spec, part)
    if is_vague(part):
        return (
            f"No gap in {name} was detected by {spec}{basis}, but there are too few hits to rule "
            "out that one group's lists are twice as good as another's."
        )
    if part["verdict"] == "no_detectable_gap":
        return f"No gap in {name} was detected{basis}, {findings.undetected(spec, gap)}."
    if part["groups"][gap["worst"]][block["measure"]] == 0:
        best = words.number(part["groups"][gap["best"]][block["measure"]])
        return (
            f"By {spec}, {quoted(gap['worst'])} gets the worst lists: none has a hit, while "
            f"{quoted(gap['best'])} reaches {best} in {name}."
        )
    return (
        f"By {spec}, {quoted(gap['worst'])} gets the worst lists. Its gap to {quoted(gap['best'])} "
        f"in {name} is {words.gap_with_interval(gap, '95% interval ')}{basis}. "
        + findings.grounds(part)
    ).rstrip()


def meaning(part: Figures, name: str) -> str:
    """What the gap is, and the two values that it comes from."""
    said = f"The gap is how much higher the best-served group's {name} is than the worst-served's"
    if part["verdict"] == "gap":
        groups, gap = part["groups"], part["gap"]
        best, worst = (words.number(groups[gap[end]]["like_for_like"]) for end in ("best", "worst"))
        said += f": here {best} against {worst}"
    if control := part["controlled_for"]:
        said += f". Like for like compares users who have {_CONTROLS[control]}"
    return f"{said}."


def no_control(block: Figures) -> str:
    """Why a grouping's means are raw."""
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
        return no_control(block) if part["gap"] else ""
    if raw["verdict"] != "gap":
        hidden = part["verdict"] == "gap"
        return "The raw means alone show no clear gap." * hidden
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
    value, users = (
        overall[block["measure"]],
        f"{overall['users']:,} user{'s' * (overall['users'] != 1)}",
    )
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


def harm(block: Figures) -> str:
    """Whose lists measure worse than under the baseline. Those who surely lose are named first."""
    sure, doubtful = losses(block)
    if not (named := sure or doubtful):
        return ""
    if more := named[_HARMED_NAMED:]:
        named = [*named[:_HARMED_NAMED], f"{len(more):,} more"]
    if sure:
        return f"The lists got worse for {words.joined(named)}."
    return f"The lists measure worse for {words.joined(named)}, though that may be chance."


def losses(block: Figures) -> tuple[list[str], list[str]]:
    """Who loses beyond chance, and who within it: all users together, then from the worst."""
    if "baseline" not in block["all"]:
        return [], []
    groups = [
        (quoted(name) + f" by {spec}" * (len(block["groupings"]) > 1), group)
        for spec, part in block["groupings"].items()
        for name, group in part["baseline"]["groups"].items()
        if group["gated"]
    ]
    groups.sort(key=lambda pair: pair[1]["change"] or 0)
    sure: list[str] = []
    doubtful: list[str] = []
    for who, group in (("users as a whole", change_of_all(block)), *groups):
        if round(group["change"] or 0, 1) < 0:
            among = sure if findings.is_clear(group["change_interval"]) else doubtful
            among.append(f"{who} ({words.change(group['change'])})")
    return sure, doubtful


def overview(block: Figures) -> Section | None:
    rows = [
        [
            spec,
            findings.VERDICTS[part["verdict"]],
            part["gap"]["worst"] if part["verdict"] == "gap" else "",
            words.gap_with_interval(part["gap"]),
            words.gap_size(part["raw"]["gap"]),
            words.p_value(part["gap_p_value"]),
        ]
        for spec, part in block["groupings"].items()
    ]
    if not rows or not is_judged(block):
        return None
    header = ["Grouping", "Verdict", "Served worst", "Gap (95% interval)", "Raw gap", "Evidence"]
    caption = (
        f"Gaps are in {measure_name(block)}. The raw gap does not hold activity equal. "
        + findings.p_meaning(len(rows))
    )
    return Section("Overview", [Table(header, rows, caption, labels=3)])


def grouping_section(spec: str, block: Figures) -> Section:
    part = block["groupings"][spec]
    groups = part["groups"]
    key = "like_for_like" if is_judged(block) and part["comparable"] else "users"
    labels, others = marked_groups(part, key)
    names = list(labels)
    parts: list[Part | None] = []
    if is_judged(block):
        parts += [
            _quality_chart(part, names, block),
            _quality_table(part, labels, block, others),
            small_groups(part),
            _measures_table(groups, names, block),
        ]
    if "baseline" in part:
        title = measure_title(block["measure"], block["click_rate"])
        table = findings.baseline_table(part["baseline"], names, title)
        parts.append(replace(table, title="Against the baseline"))
    return Section(f"By {spec}", [*parts, _reach_table(groups, names)])


def overall_section(block: Figures) -> Section:
    overall, parts = {"All users": block["all"]}, []
    if is_judged(block):
        parts.append(_measures_table(overall, [*overall], block))
    return Section("All users together", [*parts, _reach_table(overall, [*overall])])


def data_section(document: Figures) -> Section:
    data = document["data"]
    tables = [f"{data['lists']:,} places in lists"] * bool(data["lists"])
    tables += [f"{data[key]:,} pairs of {key}" for key in ("history", "feedback") if data[key]]
    read = words.joined(tables)
    if data["files"]:
        read += f", from {', '.join(dict.fromkeys(data['files'].values()))}"
    return Section(
        "What was read",
        [
            f"{read}. In all tables together, there are {data['users']:,} users and "
            f"{data['items']:,} items.",
            Bullets(document["notes"]) if document["notes"] else None,
        ],
    )


def _quality_chart(part: Figures, names: list[str], block: Figures) -> RowChart:
    groups, name = part["groups"], measure_name(block)
    series = {"Raw mean": sections.points(groups, names, block["measure"])}
    if _is_adjusted(part):
        series = {"Like for like": sections.points(groups, names, "like_for_like"), **series}
    axis = Axis(f"{words.capitalised(name)} (right is better)")
    return RowChart(names, [Intervals(axis, series)], "How good each group's lists are.")


def _quality_table(part: Figures, labels: Mapping[str, str], block: Figures, others: str) -> Table:
    groups, measure = part["groups"], block["measure"]
    title = measure_title(measure, block["click_rate"])
    estimates = {title: measure}
    if _is_adjusted(part):
        estimates = {f"{title}, like for like": "like_for_like", f"{title}, raw": measure}
    has_popular = "popular" in block["all"]
    rows = [
        [
            labels[name],
            f"{groups[name]['users']:,}",
            *(words.estimate(groups[name], key) for key in estimates.values()),
            *([words.number(groups[name]["popular"])] if has_popular else []),
        ]
        for name in labels
    ]
    header = ["Group", "Users", *estimates, *["Popular list, raw"] * has_popular]
    if not part["comparable"]:
        control = "The groups differ too far in activity to be compared like for like."
    elif part["controlled_for"]:
        control = _LIKE_FOR_LIKE[part["controlled_for"]]
    else:
        control = no_control(block) if part["gap"] else ""
    return Table(header, rows, f"In brackets: 95% intervals. {control}{others}".rstrip())


def _measures_table(groups: Figures, names: list[str], block: Figures) -> Table:
    """Of clicks on the lists, NDCG and recall say little: each click is a hit."""
    hidden = {*_NOT_MEASURES, *(("ndcg", "recall") if block["click_rate"] else ())}
    keys = [k for k in words.estimated(block["all"]) if k not in hidden or k == block["measure"]]
    rows = [[name, *(words.give_or_take(groups[name], key) for key in keys)] for name in names]
    header = ["Group", *(measure_title(key, block["click_rate"]) for key in keys)]
    return Table(
        header,
        rows,
        f"Raw means at {block['n']} places, with their 95% margins.",
        title="Every measure",
    )


def _reach_table(groups: Figures, names: list[str]) -> Table:
    """Who has lists and feedback, and how popular their items are."""
    first, captions = groups[names[0]], []
    columns = {"With a list": lambda group: f"{group['listed']:,}"}
    if "without_feedback" in first:
        columns |= {
            "No feedback": lambda group: words.share(group["without_feedback"]),
            "No list": lambda group: f"{group['without_list']:,}",
            "Feedback a user": lambda group: _tenths(group["feedback_per_user"]),
        }
        captions.append(
            "No feedback is the share of those with a list who chose nothing; no list counts those "
            "who chose something and had none."
        )
    if "popularity_lift" in first:
        columns["Popularity bias"] = lambda g: words.estimate(g, "popularity_lift", words.change)
        captions.append(
            "Popularity bias is how much more popular the listed items are than the users' own."
        )
    rows = [[name, *(cell(groups[name]) for cell in columns.values())] for name in names]
    return Table(["Group", *columns], rows, " ".join(captions), title="Users and their items")


def _is_adjusted(part: Figures) -> bool:
    return bool(part["controlled_for"] and part["comparable"])


def _tenths(value: float | None) -> str:
    return words.UNKNOWN if value is None else f"{value:,.1f}"
