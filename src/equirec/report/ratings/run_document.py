"""The report of `run` and `adjust`: what the adjustment did, and what it cost."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Floats
from equirec.compute.parallel import map_threads
from equirec.data.dataset import Dataset
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.controls import Controls
from equirec.evaluation.figures import (
    ByGroup,
    Disparity,
    Figures,
    Gap,
    by_group,
    plain,
    with_interval,
)
from equirec.evaluation.gap import LOSS
from equirec.evaluation.ratings.errors import Errors, compare, count_unpredicted
from equirec.evaluation.ratings.lists import HeldOutLists
from equirec.evaluation.verdict import give_verdict, overall_verdict
from equirec.fairness.ratings.method import Alternative, Method, Sample
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups, form_groups
from equirec.groups.specs import spec_for
from equirec.measures.losses import overall_rmse
from equirec.options import RunOptions
from equirec.report.documents import (
    Budget,
    JointRunDocument,
    Remainder,
    RunDocument,
    RunPart,
    TradeOff,
    provenance,
)

MAX_ATTRIBUTES = 12


def run_document(
    command: str,
    data: Dataset,
    groupings: Groupings,
    options: RunOptions,
    method: Method,
    samples: tuple[Sample, Sample],
    visible: Ratings,
    lists: HeldOutLists | None = None,
    notes: Sequence[str] = (),
    title: str | None = None,
) -> RunDocument | JointRunDocument:
    """Measure a method on the sample that it chose by, and then on the held-out one.

    `visible` is all that is not held out.
    """
    seen, unseen = (
        {name: Errors(sample.ratings, values) for name, values in method.predict(sample).items()}
        for sample in samples
    )
    map_threads(lambda errors: errors.overall, [*seen.values(), *unseen.values()])
    losses = {variant: errors.by_user["loss"] for variant, errors in unseen.items()}
    others = method.alternatives(samples[1])
    budgets = [x for x in others if x.kind == "budget" and x.setting > options.max_harm]
    attributes = _other_attributes(unseen, data, options)
    habits = Habits.of(visible)
    qualities = lists.quality(groupings, options.seed) if lists else None

    def part(number: int, groups: Groups) -> RunPart:
        in_sample, held_out = (
            compare(
                each.ratings, groups, options.group_loss, options.seed, groupings=len(groupings)
            )
            for each in samples
        )
        blocks = {variant: errors.block(held_out) for variant, errors in unseen.items()}
        count_unpredicted(blocks["base"], held_out, data.unpredicted)
        expected = in_sample.means(seen["base"].by_user["loss"])
        tested, values = (blocks["base"], blocks["fair"]), (losses["base"], losses["fair"])
        gap = blocks["fair"]["gap"] if blocks["fair"]["verdict"] == "gap" else None
        return RunPart(
            verdict=give_verdict(held_out, tested, values, expected),
            gap_p_value=blocks["base"]["gap_p_value"],
            individual=groups.individual,
            held_out=blocks,
            in_sample={variant: errors.block(in_sample) for variant, errors in seen.items()},
            effects=_effects(held_out, losses),
            trade_off=[_trade_off(held_out, unseen["base"], other) for other in others],
            remainder=gap and remainder(held_out, losses["fair"], gap, habits, budgets),
            attributes=attributes,
            lists=qualities[number] if qualities else None,
            method=method.figures_for(number),
        )

    parts = {groups.spec: part(number, groups) for number, groups in enumerate(groupings)}
    notes = [*(note for groups in groupings for note in groups.notes), *notes]
    facts = provenance(command, asdict(options), data, notes, title)
    if len(parts) == 1:
        return plain(RunDocument(**parts.popitem()[1], **facts))
    verdict = overall_verdict(each["verdict"] for each in parts.values())
    return plain(JointRunDocument(verdict=verdict, groupings=parts, **facts))


def _effects(comparison: Comparison, losses: dict[str, Floats]) -> ByGroup[Figures]:
    """The percent by which each group's RMSE under `fair` differs from that under the others."""
    columns: dict[str, Any] = {}
    for name, other in losses.items():
        if name != "fair":
            columns |= with_interval(f"against_{name}", *comparison.change(other, losses["fair"]))
    return by_group(comparison.groups.names, columns)


def _trade_off(comparison: Comparison, base: Errors, other: Alternative) -> TradeOff:
    before, after = comparison.means(base.by_user["loss"]), comparison.means(other.user_losses)
    return TradeOff(
        kind=other.kind,
        setting=other.setting,
        rmse=overall_rmse(other.user_losses, base.ratings.user_counts),
        r_grp=comparison.r_grp(other.user_losses),
        worst_change=np.fmax.reduce(LOSS.percent(before, after)),
    )


def _other_attributes(
    errors: dict[str, Errors], data: Dataset, options: RunOptions
) -> dict[str, dict[str, Disparity]]:
    """The same predictions, seen through each other column of the users file."""
    found, ratings = {}, errors["base"].ratings
    levelled = {spec.strip().casefold() for spec in options.specs}
    for column in data.user_attributes:
        spec = spec_for(column)
        if spec is None or spec.casefold() in levelled:
            continue
        try:
            other = compare(
                ratings, form_groups(spec, data, ratings), options.group_loss, options.seed
            )
        except InputError:
            continue  # One value, or nearly as many as users: nothing to compare.
        found[spec] = {variant: errors[variant].disparity(other) for variant in ("base", "fair")}
        if len(found) == MAX_ATTRIBUTES:
            break
    return found


_PRIOR_RATINGS = 2


class Habits(NamedTuple):
    """Each user's number of ratings, and the variance of those."""

    counts: Floats
    variances: Floats

    @classmethod
    def of(cls, ratings: Ratings) -> "Habits":
        """The variance of a user with few ratings is pulled towards the usual one."""
        counts, sums, squares = (
            np.bincount(ratings.users, ratings.values**power, ratings.n_users) for power in range(3)
        )
        scatter = np.maximum(squares - sums**2 / np.maximum(counts, 1), 0)
        freedom = np.maximum(counts - 1, 0)
        usual = scatter.sum() / max(freedom.sum(), 1)
        variances = (scatter + _PRIOR_RATINGS * usual) / (freedom + _PRIOR_RATINGS)
        return cls(counts.astype(np.float64), variances)


def remainder(
    comparison: Comparison,
    losses: Floats,
    gap: Gap,
    habits: Habits,
    budgets: Sequence[Alternative],
) -> Remainder:
    """For the `gap` in the held-out `losses` under fair. `budgets` ascend."""
    pair = [comparison.groups.names.index(name) for name in (gap["worst"], gap["best"])]
    # A model's error falls roughly with the root of the number of ratings that it learns from.
    activity = 1 / np.sqrt(habits.counts + _PRIOR_RATINGS)

    def among_alike(*controls: Floats) -> float:
        table = np.column_stack([(each - each.mean()) / (each.std() or 1) for each in controls])
        alike = replace(comparison, controls=Controls(np.arange(len(table)), table))
        adjusted, _ = alike.like_for_like(losses)
        worst, best = comparison.means(adjusted)[pair]
        return float(LOSS.percent(best, worst))

    return Remainder(
        ratings_per_user=comparison.means(habits.counts)[pair].tolist(),
        rating_deviation=np.sqrt(comparison.means(habits.variances)[pair]).tolist(),
        gap_among_alike={
            "activity": among_alike(activity),
            "variety": among_alike(habits.variances),
            "both": among_alike(activity, habits.variances),
        },
        budget=_closing_budget(comparison, gap, budgets),
    )


def _closing_budget(
    comparison: Comparison, gap: Gap, budgets: Sequence[Alternative]
) -> Budget | None:
    """The least budget that halves the gap and leaves none to detect; else the largest."""
    found = None
    for budget in budgets:
        tested = comparison.test(budget.user_losses)
        left = tested["gap"] and tested["gap"]["percent"]
        is_halved = left is not None and left <= (gap["percent"] or np.inf) / 2
        closes = is_halved and tested["verdict"] == "no_detectable_gap"
        found = Budget(percent=budget.setting, gap=left, closes=closes)
        if closes:
            break
    return found
