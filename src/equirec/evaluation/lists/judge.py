"""How well lists serve each group of users, like for like, and how they share out exposure."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.parallel import map_threads
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.controls import Controls, activity_controls
from equirec.evaluation.figures import (
    UNTESTED,
    ByGroup,
    Control,
    GroupLists,
    ListBlock,
    ListGrouping,
    ProviderFigures,
    by_group,
    with_interval,
)
from equirec.evaluation.gap import QUALITY
from equirec.evaluation.intervals import MIN_MEMBERS, NORMAL_END, RESAMPLES
from equirec.evaluation.lists.providers import provider_figures
from equirec.evaluation.verdict import overall_verdict, side_by_side
from equirec.groups.forming import Groups
from equirec.groups.providers import ExposureTargets
from equirec.measures.exposure import history_popularity, list_popularity
from equirec.measures.lists import LIST_MEASURES, hits, novelty, popular_lists
from equirec.options import require_choice

CLICKS_INSIDE = 0.9
"""Feedback of which more than this lies inside the lists is taken for clicks on them."""

_MOST_SHOWN = 100
_LEAST_REPEATS = 0.01
_FEW_HITS = 30
_BOTH_WAYS = np.array([-1, 1])


def clicks_on_lists(lists: RankedLists, feedback: Ratings, n: int) -> bool:
    """Whether nearly all feedback lies inside the lists.

    More than `n` places may have been shown. But a ranking of much of the catalogue holds most
    feedback by chance, so only as much of it counts as a person might have seen.
    """
    depth = min(max(n, min(_MOST_SHOWN, feedback.n_items // 10)), int(lists.lengths.max()))
    least = CLICKS_INSIDE * len(feedback)
    if np.minimum(feedback.user_counts, depth).sum() <= least:
        return False
    return bool(hits(np.arange(feedback.n_users), lists.top(depth), feedback).sum() > least)


class _PerUser(NamedTuple):
    """What is known of each user under one system's lists."""

    listed: Mask
    values: dict[str, Floats]
    popular: Floats | None
    popularity: Floats | None
    novelty: Floats | None
    baseline: Floats | None


@dataclass(frozen=True, eq=False)
class ListJudge:
    """Judges any lists against one feedback, history, set of groupings and set of providers.

    Lists have a row of item positions for every user, padded with -1. The users with feedback are
    judged. If the feedback is clicks on lists, `shown` marks who had one, and they are judged
    instead, by their click rate.
    """

    history: Ratings
    feedback: Ratings | None
    groupings: Sequence[Groups] = ()
    targets: ExposureTargets | None = None
    shown: Mask | None = None
    measure: str | None = None
    seed: int = 0
    resamples: int = RESAMPLES

    def __post_init__(self) -> None:
        require_choice("measure", self._measure, Literal[tuple(LIST_MEASURES)])

    def values(self, lists: Ints, names: Iterable[str] = LIST_MEASURES) -> dict[str, Floats]:
        """Each user's value of each measure; NaN for a user who is not judged."""
        if self.feedback is None:
            return {}
        found, counts = hits(self._users, lists, self.feedback), self.feedback.user_counts
        if self.shown is not None:
            counts = np.maximum(counts, 1) * self.shown
        names = list(names)
        rows = map_threads(lambda name: LIST_MEASURES[name](found, counts), names)
        return dict(zip(names, rows, strict=True))

    def quality(self, lists: Ints) -> Floats:
        """Each user's value of the main measure. It needs feedback."""
        return self.values(lists, [self._measure])[self._measure]

    def among(self, users: Mask) -> "ListJudge":
        """A judge that knows only these users' feedback."""
        feedback = self.feedback and self.feedback.take(users[self.feedback.users])
        shown = None if self.shown is None else self.shown & users
        return replace(self, feedback=feedback, shown=shown)

    def comparison(self, groups: Groups) -> Comparison:
        """The judged users of each group, to be compared at equal activity."""
        controls = self._controls if self._controlled_for(groups) else None
        count = max(1, len(self.groupings))
        return Comparison(groups, self._weights, self.seed, self.resamples, controls, count)

    def block(self, lists: Ints, baseline: Ints | None = None) -> ListBlock:
        """Every figure of these lists; and their change from the `baseline` lists, if given."""
        each = _PerUser(
            listed=lists[:, 0] >= 0,
            values=self.values(lists),
            popular=self._popular_values(lists),
            popularity=self.popularity(lists),
            novelty=novelty(lists, self.history) if len(self.history) else None,
            baseline=None if baseline is None or self.feedback is None else self.quality(baseline),
        )
        tasks: list[Callable[[], Any]] = [
            *(partial(self._grouping, groups, each) for groups in (*self.groupings, self.everyone)),
            partial(self._providers, lists, baseline),
        ]
        *tested, together, providers = map_threads(lambda task: task(), tasks)
        overall = together["groups"]["all"]
        if baseline is not None and "baseline" in together:
            overall["baseline"] = together["baseline"]
            is_missed = (baseline[:, 0] < 0) & (self._weights > 0)
            overall["without_baseline"] = int(np.count_nonzero(is_missed))
        return ListBlock(
            verdict=overall_verdict(part["verdict"] for part in tested or [together]),
            n=lists.shape[1],
            measure=self._measure,
            click_rate=self.shown is not None,
            all=overall,
            groupings={g.spec: part for g, part in zip(self.groupings, tested, strict=True)},
            providers=providers,
        )

    def popularity(self, lists: Ints) -> Floats | None:
        """For each user, the mean share of users who had an item of their list."""
        return list_popularity(lists, self._item_popularity) if len(self.history) else None

    @cached_property
    def history_popularity(self) -> Floats:
        return history_popularity(self.history, self._item_popularity)

    @cached_property
    def everyone(self) -> Groups:
        return Groups.of_everyone(self.history.n_users)

    def _providers(self, lists: Ints, baseline: Ints | None) -> ProviderFigures | None:
        if self.targets is None:
            return None
        return provider_figures(lists, self.targets, baseline, self.seed)

    def _grouping(self, groups: Groups, each: _PerUser) -> ListGrouping:
        comparison, values = self.comparison(groups), each.values.get(self._measure)
        tested = raw = UNTESTED
        # Without a single hit, every group scores 0, which is no sign of equality.
        if values is not None and (values > 0).any():
            tested = raw = comparison.test(values, QUALITY)
            if comparison.controls is not None:
                raw = replace(comparison, controls=None).test(values, QUALITY)
        grouping = ListGrouping(
            **tested,
            measure=self._measure,
            controlled_for=self._controlled_for(groups),
            comparable=comparison.comparable,
            raw=raw,
            groups=self._groups(comparison, each),
        )
        if values is not None and each.baseline is not None:
            change = side_by_side(comparison, each.baseline, values, QUALITY)
            if not (each.baseline > 0).any():
                change["before"], change["gap_change"] = UNTESTED, None
            if not (values > 0).any():
                change["after"], change["gap_change"] = UNTESTED, None
            grouping["baseline"] = change
        return grouping

    def _groups(self, comparison: Comparison, each: _PerUser) -> ByGroup[GroupLists]:
        listed = comparison.totals(each.listed)
        users = listed if self.feedback is None else comparison.sizes
        columns: dict[str, Iterable[Any]] = {
            "users": users.tolist(),
            "enough_data": (users >= MIN_MEMBERS).tolist(),
            "listed": listed.tolist(),
        }
        if self.feedback is not None:
            counts = self.feedback.user_counts
            silent = comparison.totals(each.listed & (counts == 0))
            columns |= {
                "without_list": comparison.totals(~each.listed & (counts > 0)).tolist(),
                "without_feedback": (silent / np.where(listed, listed, np.nan)).tolist(),
                "feedback_per_user": comparison.means(counts.astype(np.float64)).tolist(),
                **quality_columns(comparison, each.values, self._measure),
            }
        if each.popular is not None:
            columns["popular"] = comparison.means(each.popular).tolist()
        if each.novelty is not None:
            everyone = replace(comparison, weights=1.0 * each.listed, controls=None)
            columns["novelty"] = everyone.means(each.novelty).tolist()
        if each.popularity is not None:
            before, after = self.history_popularity, each.popularity
            both = replace(comparison, weights=1.0 * ~np.isnan(before + after), controls=None)
            columns |= {
                "history_popularity": both.means(before).tolist(),
                "list_popularity": both.means(after).tolist(),
                **with_interval("popularity_lift", *both.change(before, after, QUALITY)),
            }
        return by_group(comparison.groups.names, columns)

    def _popular_values(self, lists: Ints) -> Floats | None:
        """The popular list may repeat a user's history only if the judged lists do.

        Nobody could click on it, so clicks on other lists say nothing of it.
        """
        if self.feedback is None or self.shown is not None or not len(self.history):
            return None
        repeated = np.count_nonzero(hits(self._users, lists, self.history))
        repeats = bool(repeated > _LEAST_REPEATS * np.count_nonzero(lists >= 0))
        return self.quality(popular_lists(self.history, lists.shape[1], repeats))

    def _controlled_for(self, groups: Groups) -> Control | None:
        if groups.by_activity or self.feedback is None or len(groups.names) < 2:
            return None
        if self.shown is None:
            return "feedback"
        return "history" if len(self.history) else None

    @cached_property
    def _controls(self) -> Controls:
        """The number of clicks on lists is their outcome: controlling for it would hide harm."""
        activity = self.feedback if self.feedback and self.shown is None else self.history
        return activity_controls(activity.user_counts, self._weights > 0)

    @cached_property
    def _weights(self) -> Floats:
        if self.feedback is None:
            return np.zeros(self.history.n_users)
        return 1.0 * (self.feedback.user_counts > 0 if self.shown is None else self.shown)

    @cached_property
    def _item_popularity(self) -> Floats:
        return self.history.item_counts / (np.count_nonzero(self.history.user_counts) or 1)

    @cached_property
    def _users(self) -> Ints:
        return np.arange(self.history.n_users, dtype=np.int32)

    @property
    def _measure(self) -> str:
        return self.measure or ("ndcg" if self.shown is None else "precision")


def quality_columns(
    comparison: Comparison, values: dict[str, Floats], measure: str
) -> dict[str, Iterable[Any]]:
    """Each measure's raw mean, and the like-for-like value of `measure`, with their intervals."""
    adjusted, slack = comparison.like_for_like(values[measure])
    bounds = comparison.intervals(values | {"like_for_like": adjusted})
    has_few_hits = comparison.totals((values[measure] > 0) & (comparison.weights > 0)) < _FEW_HITS
    columns: dict[str, Iterable[Any]] = {}
    least_arms = {}
    for name, row in values.items():
        means = comparison.means(row)
        arms = abs(bounds[name] - means[:, None])
        is_sparse = has_few_hits | (arms.sum(axis=1) < 1e-12)
        least_arms[name] = np.zeros_like(arms)
        if is_sparse.any():
            least_arms[name][is_sparse] = _wilson_arms(row, means, comparison)[is_sparse]
        columns |= _bounded(name, means, np.maximum(arms, least_arms[name]))

    means = comparison.means(adjusted)
    arms = np.maximum(abs(bounds["like_for_like"] - means[:, None]), least_arms[measure])
    arms = np.hypot(arms, NORMAL_END * np.linalg.norm(slack, axis=1)[:, None])
    return columns | _bounded(
        "like_for_like", means + (0 if comparison.comparable else np.nan), arms
    )


def _wilson_arms(values: Floats, means: Floats, comparison: Comparison) -> Floats:
    """Resampling cannot show hits that a small group happened not to have.

    So its mean is also taken as a rate of hits of everyone's typical size, Σv² / Σv, and that rate
    gets Wilson's interval.
    """
    measured = values[comparison.weights > 0]
    size = np.nansum(measured**2) / np.nansum(measured) if np.nansum(measured) > 0 else 1.0
    rates = (means / size).clip(0, 1)[:, None]
    weight = NORMAL_END**2 / np.maximum(comparison.sizes, 1)[:, None]
    half_width = np.sqrt(weight * rates * (1 - rates) + weight**2 / 4)
    return size * abs((rates + weight / 2 + _BOTH_WAYS * half_width) / (1 + weight) - rates)


def _bounded(name: str, means: Floats, arms: Floats) -> dict[str, Iterable[Any]]:
    means = means.clip(0, 1)
    return with_interval(name, means, (means[:, None] + _BOTH_WAYS * arms).clip(0, 1))
