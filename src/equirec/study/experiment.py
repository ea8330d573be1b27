"""The experiment itself: `perturb` for every grouping, k and objective, repeated with new draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl

from equirec.arrays import Floats, Mask
from equirec.data.dataset import Dataset, Scale
from equirec.data.ratings import Ratings
from equirec.data.splits import held_out_mask, split_for_judging
from equirec.evaluation.ratings.errors import compare
from equirec.fairness.ratings.perturb import BOOK_SCALE, Candidates, assign_users, perturbed_scale
from equirec.fairness.ratings.training import Job, repairable_groups
from equirec.groups.forming import Groups
from equirec.measures.losses import overall_rmse, user_losses
from equirec.models.ratings import create
from equirec.models.ratings.predictor import Training, learn_rater
from equirec.options import MAX_SEED, Objective, RunOptions

Row = dict[str, Any]
KEYS = ("group", "recommender", "objective", "k")
HELD_OUT = "held_out_"
"""Starts the name of every figure that is not in-sample."""


class Predicted(NamedTuple):
    ratings: Ratings
    base: Floats

    def take(self, chosen: Mask) -> "Predicted":
        return Predicted(self.ratings.take(chosen), self.base[chosen])


@dataclass(frozen=True, eq=False)
class Case:
    """`seen` chooses the candidates. `unseen`, if any, only judges them."""

    recommender: str
    groupings: Sequence[Groups]
    scale: Scale
    seen: Predicted
    unseen: Predicted | None = None

    def halved(self, seed: int) -> "Case":
        """The same, with a random half of `seen` held out."""
        held_out = held_out_mask(self.seen.ratings, 0.5, "random", seed)
        return replace(self, seen=self.seen.take(~held_out), unseen=self.seen.take(held_out))


def book_case(data: Dataset, specs: Sequence[str], options: RunOptions) -> Case:
    """As the book does it: all of the feedback both chooses and judges."""
    assert data.feedback is not None
    groupings = [repairable_groups(spec, data, data.ratings, options) for spec in specs]
    recommender = create(options.recommender, as_published=options.as_published)
    rater = learn_rater(recommender, Training(data.ratings, data.tags, data.scale, options.seed))
    seen = Predicted(data.feedback, rater.predict(data.feedback.users, data.feedback.items))
    return Case(options.recommender, groupings, BOOK_SCALE, seen)


def held_out_case(data: Dataset, specs: Sequence[str], options: RunOptions) -> Case:
    """As a run does it: half of the feedback is held out, or else a fifth of the ratings."""
    parts = split_for_judging(data, options)
    groupings = [repairable_groups(spec, data, parts.visible, options) for spec in specs]
    recommender = create(options.recommender, as_published=options.as_published)
    job = replace(Job.of(recommender, data, parts, options), with_ranker=False)
    samples, _ = job.samples(parts, job.train("tested"), job.train)
    seen, unseen = (Predicted(ratings, predictions.base) for ratings, predictions in samples)
    scale = perturbed_scale(job.visible_scale, options.as_published)
    return Case(options.recommender, groupings, scale, seen, unseen)


def repetition_seed(seed: int, repetition: int) -> int:
    """The first repetition draws as a run with this seed does, and no two seeds share one."""
    return seed + (repetition - 1) * (MAX_SEED + 1)


def run_once(case: Case, ks: Sequence[int], repetition: int, options: RunOptions) -> list[Row]:
    """A row of figures for each grouping, objective and k. They all share one set of draws."""
    seed = repetition_seed(options.seed, repetition)
    candidates = Candidates.against(*case.seen, case.scale, seed)
    samples = {"": case.seen} | ({HELD_OUT: case.unseen} if case.unseen else {})
    tables = {name: candidates.losses(*sample, max(ks)) for name, sample in samples.items()}
    before = {
        name: user_losses(ratings.users, base - ratings.values, ratings.n_users)
        for name, (ratings, base) in samples.items()
    }
    rows = []
    for groups, objective, k in product(case.groupings, get_args(Objective), ks):
        choice, assignment = assign_users(
            tables[""][:, :k],
            case.seen.ratings.user_counts,
            groups,
            replace(options, objective=objective),
        )
        row = dict(zip(KEYS, (groups.spec, case.recommender, objective, k), strict=True))
        row |= {"repetition": repetition, "optimal": assignment.optimal}
        for name, (ratings, _) in samples.items():
            after = tables[name][np.arange(len(choice)), choice]
            for ending, losses in (("_base", before[name]), ("", after)):
                figures = measure(losses, ratings, groups, options)
                row |= {name + key + ending: value for key, value in figures.items()}
        rows.append(row)
    return rows


def measure(
    losses: Floats, ratings: Ratings, groups: Groups, options: RunOptions
) -> dict[str, float]:
    """R_grp and RMSE from users' losses. R_grp is NaN unless two groups have a rating."""
    r_grp = compare(ratings, groups, options.group_loss).r_grp(losses)
    return {"r_grp": r_grp, "rmse": overall_rmse(losses, ratings.user_counts)}


def summarise(runs: pl.DataFrame) -> pl.DataFrame:
    """Each figure's start, its mean and deviation over repetitions, and its change in percent."""
    columns = []
    for name in (name.removesuffix("_base") for name in runs.columns if name.endswith("_base")):
        base, mean = pl.col(f"{name}_base").mean(), pl.col(name).mean()
        columns += [
            base,
            mean.alias(f"{name}_mean"),
            pl.col(name).std(ddof=0).alias(f"{name}_sd"),
            pl.when(base > 0).then(100 * (mean / base - 1)).alias(f"{name}_change"),
        ]
    return runs.group_by(KEYS, maintain_order=True).agg(columns)
