"""Auditing the top-N lists of any ranker."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from equirec.arrays import Ints, Mask
from equirec.compute.parallel import map_threads
from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option, TooLargeError
from equirec.evaluation.figures import plain
from equirec.evaluation.intervals import MAX_RESAMPLES, MIN_RESAMPLES, RESAMPLES
from equirec.evaluation.lists.judge import ListJudge, clicks_on_lists
from equirec.groups.forming import user_groups
from equirec.groups.providers import EACH_ITEM, ExposureTargets, expected_visits, form_targets
from equirec.measures.lists import hits
from equirec.options import (
    MAX_SEED,
    Period,
    Target,
    as_providers,
    as_specs,
    require_choice,
    require_text,
    require_whole,
)
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load_lists
from equirec.reading.options import Columns, Layout, Missing, Words, options_among
from equirec.report.documents import ListAuditDocument, origin
from equirec.report.lists.audit_result import ListAudit, list_data

_USUAL_LENGTH = 10
MAX_LENGTH = 1_000
MAX_PLACES = 200_000_000


def audit_lists(
    lists: Source,
    *,
    feedback: Source | None = None,
    history: Source | None = None,
    users: Source | None = None,
    items: Source | None = None,
    n: int | None = None,
    group: str | Sequence[str] = (),
    providers: str | Sequence[str] | None = None,
    target: Target = "demand",
    visits: str = "auto",
    baseline: Source | None = None,
    measure: str | None = None,
    click_rate: bool | None = None,
    period: Period | None = None,
    title: str | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    columns: Columns | None = None,
    missing: Missing | None = None,
    layout: Layout | None = None,
    sheet: str | Sequence[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    time_format: str | None = None,
    positive: Words | None = None,
    negative: Words | None = None,
    goal: Words | None = None,
    min_rating: float | None = None,
) -> ListAudit:
    """Measure how unequally top-N lists serve groups of users, and the providers of items.

    Args:
        lists: user, item, and rank or score; or user and a cell with the items in order. With a
            timestamp for each list, it can be a log of many lists for each user.
        feedback: What users chose after the lists were made: user and item. Without it, only
            exposure is measured.
        history: What they chose before. It gives the popular list and the providers' targets.
        users: A user column, and the attributes to group by.
        items: An item column, and the column of providers.
        n: How many places of each list count. By default 10, and in a log all of them.
        group: A SPEC such as `"gender"`, `"age:25,40"` or `"95-5"`, or a list of them.
        providers: A column of `items`, `"item"` (each item alone) or `"80-20"` (the most popular
            fifth against the rest); or a list of them. By default `"item"`, unless there is only
            feedback.
        target: What a provider is due: its share of the history (`"demand"`), its share of the
            items (`"catalogue"`), or an `"equal"` share.
        visits: How often each user is shown their list, as in `equirec.rerank`.
        baseline: Another ranker's lists for the same users, to compare with.
        measure: What the gap is in: `"ndcg"` (the default), `"recall"`, `"precision"` (the
            default for a click rate), `"hit_rate"`, `"map"` or `"mrr"`.
        click_rate: Whether the feedback is clicks on these lists. By default it is taken to be if
            over 90% of it lies inside them.
        period: For a log: `"day"` (the default), `"week"` or `"month"`, for the figures over time.
        title: What the report is about. By default, the lists' file.
        resamples: How many resamples the intervals rest on.
        seed: The same seed gives the same result.
        columns, missing, layout, sheet, encoding, delimiter, time_format: How to read the tables,
            as in `equirec.load`.
        positive, negative, goal, min_rating: Which events count, as there too.

    Returns:
        A report with a verdict for each grouping, and the tables `by_user()` and `by_provider()`.

    Example:
        >>> import equirec
        >>> lists = [{"user": u, "item": i, "rank": i} for u in range(80) for i in (1, 2, 3)]
        >>> later = [{"user": u, "item": i} for u in range(80) for i in (1 + 2 * (u % 2), 4)]
        >>> report = equirec.audit_lists(lists, feedback=later, group="50-50", n=3)
        >>> gap = report["groupings"]["50-50"]["gap"]
        >>> report.verdict, gap["worst"], round(gap["percent"])
        ('gap', 'odd', 100)
    """
    reading = options_among(locals())
    specs = [] if isinstance(group, list | tuple | None) and not group else as_specs(group)
    require_whole("n", _USUAL_LENGTH if n is None else n, 1, MAX_LENGTH)
    require_choice("period", period or "day", Period)
    providers = as_providers(providers)
    require_choice("target", target, Target)
    require_text("visits", visits)
    require_whole("resamples", resamples, MIN_RESAMPLES, MAX_RESAMPLES)
    require_whole("seed", seed, 0, MAX_SEED)
    depth, n, resamples, seed = n and int(n), int(n or _USUAL_LENGTH), int(resamples), int(seed)
    data = load_lists(
        lists,
        baseline=baseline,
        history=history,
        feedback=feedback,
        users=users,
        items=items,
        is_log=period is not None,
        **reading,
    )
    assert data.lists is not None
    options: dict[str, Any] = {"n": n, "group": specs, "providers": providers, "target": target}
    resampling = {"resamples": resamples, "seed": seed}
    if data.log is not None:
        unused = {"baseline": baseline is not None, "measure": measure not in (None, "precision")}
        unused |= {"click_rate": click_rate is False, "visits": visits not in ("auto", "none")}
        for name in filter(unused.get, unused):
            raise InputError(Option(name), " is not for a log, which is judged by its click rates.")
        options |= {"n": depth, "period": period or "day"}
        return _audit_log(data, options | resampling, title)
    if len(data.user_ids) * n > MAX_PLACES:
        raise TooLargeError(
            f"An audit covers {MAX_PLACES:,} places, and {len(data.user_ids):,} users have more. ",
            *("Lower ", Option("n"), ", or audit a sample of the users."),
        )

    notes: list[str] = []
    shown = _who_saw_lists(data, n, click_rate)
    tasks: list[Callable[[], Any]] = [
        *(partial(user_groups, spec, data, seed) for spec in specs),
        partial(_targets, providers, target, visits, data, shown is not None, notes),
    ]
    *groupings, formed = map_threads(lambda task: task(), tasks)
    judge = ListJudge(
        data.ratings, data.feedback, groupings, formed, shown, measure, seed, resamples
    )
    top = data.lists.top(n)
    earlier = None if data.baseline_lists is None else data.baseline_lists.top(n)
    _require_new_feedback(data, top)
    block = judge.block(top, earlier)
    notes += [note for groups in judge.groupings for note in groups.notes]
    if (longest := int(data.lists.lengths.max())) < n and data.feedback:
        notes.append(f"No list is longer than {longest}. Up to {n}, empty places count as misses.")
    options |= {"providers": judge.targets and (providers or EACH_ITEM), "visits": visits}
    options |= {"measure": block["measure"], "click_rate": block["click_rate"]}
    facts = origin("audit-lists", options | resampling, data, notes, title)
    document = ListAuditDocument(**block, **facts, data=list_data(data, judge))
    return ListAudit(plain(document), data, judge, top, earlier)


def _audit_log(data: Dataset, options: dict[str, Any], title: str | None) -> ListAudit:
    from equirec.report.lists.log_result import audit_log

    assert data.log is not None
    notes, later = [], data.later
    if not data.ratings and later and later.times is not None:
        before = later.take(later.times < data.log["time"].to_numpy().min())
        data = replace(data, ratings=before.pairs)
        notes += ["There is no history, so demand is that of the feedback before the first list."]
    targets, is_optional = None, options["providers"] is None and options["target"] == "demand"
    if data.ratings or not is_optional:
        targets = form_targets(options["providers"], data, data.ratings, options["target"])
    groupings = [user_groups(spec, data, options["seed"]) for spec in options["group"]]
    notes = [*notes, *targets.notes] if targets else []
    notes += [note for groups in groupings for note in groups.notes]
    settings = {name: options[name] for name in ("seed", "resamples")}
    judge = ListJudge(data.ratings, data.feedback, groupings, targets, **settings)
    return audit_log(data, judge, options, notes, title)


def _require_new_feedback(data: Dataset, lists: Ints) -> None:
    """Lists that leave out the history would score 0 against it, for everyone."""
    if not data.feedback or data.counts.get("repeats") != len(data.feedback):
        return
    if not hits(np.arange(len(lists)), lists, data.feedback).any():
        raise InputError(
            "All of the feedback is also in the history, and no list holds any of it. Give what "
            "users chose after the lists were made as ",
            Option("feedback"),
            ".",
        )


def _who_saw_lists(data: Dataset, n: int, click_rate: bool | None) -> Mask | None:
    """If the feedback is clicks on the lists, or on the baseline's: who had one of those."""
    if click_rate not in (None, True, False):
        raise InputError(Option("click_rate"), f" must be True, False or None, not {click_rate!r}.")
    if data.feedback is None or data.lists is None or click_rate is False:
        return None
    for lists in filter(None, (data.lists, data.baseline_lists)):
        if clicks_on_lists(lists, data.feedback, MAX_LENGTH if data.has_impressions else n):
            return lists.lengths > 0
    return data.lists.lengths > 0 if click_rate else None


def _targets(
    providers: str | list[str] | None,
    target: Target,
    visits: str,
    data: Dataset,
    is_click_rate: bool,
    notes: list[str],
) -> ExposureTargets | None:
    by_user = expected_visits(visits, data, data.history)
    if providers is None and data.feedback and not data.ratings and target == "demand":
        return None
    demand = data.ratings
    # Clicks on the lists follow the exposure, so they cannot say what it should be.
    if not demand and data.feedback and not is_click_rate:
        demand = data.feedback
        notes.append("There is no history, so demand and popularity are those of the feedback.")
    targets = form_targets(providers, data, demand, target, visits=by_user)
    notes += targets.notes
    return targets
