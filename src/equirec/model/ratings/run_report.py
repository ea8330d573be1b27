"""The report of `run` and `adjust`: what the adjustment did, and what it cost."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from equirec.arrays import Floats
from equirec.compute.parallel import map_threads
from equirec.data.dataset import Dataset
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.figures import ByGroup, Disparity, Figures, by_group, plain, with_interval
from equirec.evaluation.ratings.errors import Errors, compare, count_unpredicted
from equirec.evaluation.ratings.lists import ListTrial
from equirec.evaluation.verdict import give_verdict, overall_verdict
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups, form_groups
from equirec.groups.specs import spec_for
from equirec.measures.losses import overall_rmse
from equirec.measures.sense import LOSS
from equirec.mitigation.method import Alternative, Method, Sample
from equirec.model.provenance import provenance
from equirec.model.ratings.remainder import Habits, remainder
from equirec.options import RunOptions
from equirec.report.documents import JointRunDocument, RunDocument, RunPart, TradeOff

MAX_ATTRIBUTES = 12


def run_document(
    command: str,
    data: Dataset,
    groupings: Groupings,
    options: RunOptions,
    method: Method,
    samples: tuple[Sample, Sample],
    visible: Ratings,
    lists: ListTrial | None = None,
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
