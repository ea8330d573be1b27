"""Choosing an adjustment on one set of ratings, and judging it on another."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from equirec.arrays import Floats
from equirec.data.dataset import Dataset, Scale
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.evaluation.evidence import heterogeneity, rank_p_value
from equirec.evaluation.verdict import give_verdict
from equirec.groups.forming import Groups, form_groups
from equirec.measures.losses import member_weights, user_losses
from equirec.mitigation.auxiliary import Advisers, Opinions
from equirec.mitigation.best import Blend, fit_blend
from equirec.mitigation.calibrated import Calibration, take_steps, user_steps
from equirec.mitigation.perturb import Perturbation, choose_perturbation
from equirec.mitigation.steps import Curves, Steps, choose_steps
from equirec.options import RunOptions
from equirec.report.outcome import Alternative, Outcome, Scored

_SHOWN_BUDGETS = (1.0, 2.0, 5.0)


class Sample(NamedTuple):
    """Ratings, and the opinions on them of models that never saw them."""

    ratings: Ratings
    opinions: Opinions


@dataclass(frozen=True)
class Repair:
    """What a method chose, and what that did."""

    choice: Perturbation | tuple[Blend, Floats]
    outcome: Outcome

    def adjustment(self, advisers: Advisers | None, scale: Scale) -> Perturbation | Calibration:
        """The same choice, for the advisers of any training."""
        if isinstance(self.choice, Perturbation):
            return self.choice
        assert advisers is not None
        blend, steps = self.choice
        return Calibration(advisers, replace(blend, scale=scale), steps, self.outcome.groups.codes)


def repairable_groups(data: Dataset, seen: Ratings, options: RunOptions) -> Groups:
    groups = form_groups(options.group, data, seen, options.seed)
    if groups.of_items:
        raise InputError(f"'{options.group}' groups items, which only `audit` can compare.")
    if not groups.rules and options.method == "calibrated":
        raise InputError(
            "Method 'calibrated' needs real groups: a step for each user would fit noise. "
            "The grouping 'user' works in an audit, and with ",
            Option("method", "perturb"),
            ".",
        )
    return groups


def visible_scale(scale: Scale, visible: Ratings) -> Scale:
    """The declared scale, or that of the `visible` ratings, so held-out ones cannot move it."""
    if scale.declared:
        return scale
    return Scale(float(visible.values.min()), float(visible.values.max()), False)


def repair(
    command: Literal["run", "adjust"],
    data: Dataset,
    groups: Groups,
    scale: Scale,
    options: RunOptions,
    seen: Sample,
    unseen: Sample,
) -> Repair:
    """Choose on `seen` alone, and judge on `unseen`."""
    method = _perturb if options.method == "perturb" else _calibrate
    chosen = method(groups, scale, options, seen, unseen)
    in_sample, held_out = chosen.scored

    def losses(scored: Scored, variant: str) -> Floats:
        ratings = scored.ratings
        errors = scored.predictions[variant] - ratings.values
        return user_losses(ratings.users, errors, ratings.n_users)

    seen_weights, unseen_weights = (
        member_weights(sample.ratings.user_counts, options.group_loss) for sample in (seen, unseen)
    )
    gap = heterogeneity(losses(in_sample, "base"), seen_weights, groups.codes, len(groups.names))
    if not groups.rules:
        # A group of one has no spread of users to be judged by, so the usual test finds nothing.
        errors = np.abs(seen.opinions.base - seen.ratings.values)
        gap = replace(gap, p_value=rank_p_value(errors, seen.ratings.users))
    before, after = losses(held_out, "base"), losses(held_out, "fair")
    outcome = Outcome(
        command=command,
        options=options,
        data=data,
        groups=groups,
        in_sample=in_sample,
        held_out=held_out,
        verdict=give_verdict(gap, before, after, unseen_weights, groups.codes),
        gap_p_value=gap.p_value,
        method=chosen.details,
        alternatives=chosen.alternatives,
    )
    return Repair(chosen.choice, outcome)


class _Chosen(NamedTuple):
    choice: Perturbation | tuple[Blend, Floats]
    scored: list[Scored]
    details: dict[str, Any]
    alternatives: tuple[Alternative, ...] = ()


def _perturb(groups: Groups, scale: Scale, options: RunOptions, *samples: Sample) -> _Chosen:
    seen = samples[0]
    perturbation, assignment = choose_perturbation(
        seen.ratings, seen.opinions.base, groups, scale, options
    )
    scored = []
    for ratings, opinions in samples:
        fair = perturbation.apply(ratings.users, ratings.items, opinions.base)
        scored.append(Scored(ratings, {"base": opinions.base, "fair": fair}))
    details = {
        "k": options.k,
        "solver": assignment.solver,
        "optimal": assignment.optimal,
        "bound": assignment.bound,
        "tolerance_met": None if options.tolerance is None else assignment.tolerance_met,
    }
    return _Chosen(perturbation, scored, details)


def _calibrate(groups: Groups, scale: Scale, options: RunOptions, *samples: Sample) -> _Chosen:
    blend = fit_blend(samples[0].ratings.values, samples[0].opinions, scale)
    bests = [blend.best(sample.opinions) for sample in samples]
    seen, unseen = (Curves.of(*sample, best) for sample, best in zip(samples, bests, strict=True))

    def choose(max_harm: float) -> Steps:
        if options.objective == "accuracy":
            return Steps(np.ones(len(groups.names)))
        return choose_steps(
            seen, groups.codes, len(groups.names), options.group_loss, options.tolerance, max_harm
        )

    chosen = choose(options.max_harm)
    steps = user_steps(chosen.steps, groups.codes)
    scored = [
        Scored(
            ratings,
            {
                "base": opinions.base,
                "fair": take_steps(steps[ratings.users], opinions, best),
                "best": best,
            },
        )
        for (ratings, opinions), best in zip(samples, bests, strict=True)
    ]
    alternatives = []
    if chosen.by_group:
        for share in np.linspace(0, 1, 11).tolist():
            alternatives.append(Alternative("path", share, unseen.at(steps + share * (1 - steps))))
        for budget in _SHOWN_BUDGETS:
            spent = user_steps(choose(budget).steps, groups.codes)
            alternatives.append(Alternative("budget", budget, unseen.at(spent)))
    details = {
        "weights": blend.weights,
        "steps": dict(zip(groups.names, chosen.steps.tolist(), strict=True)),
        "by_group": chosen.by_group,
        "tolerance_met": chosen.tolerance_met,
    }
    return _Chosen((blend, chosen.steps), scored, details, tuple(alternatives))
