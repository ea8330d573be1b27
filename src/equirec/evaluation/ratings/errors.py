"""The errors of predicted ratings, overall and by group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from equirec.arrays import Floats
from equirec.data.ratings import Ratings
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.evidence import rank_p_value
from equirec.evaluation.figures import (
    UNTESTED,
    Block,
    Disparity,
    GapVerdict,
    Tested,
    by_group,
    with_interval,
)
from equirec.evaluation.gap import GAP_LEVEL, Sense
from equirec.evaluation.intervals import MIN_MEMBERS, RESAMPLES
from equirec.groups.forming import Groups
from equirec.measures.accuracy import ERROR_MEASURES, Paired, accuracy
from equirec.measures.losses import mean_by, member_weights, spread
from equirec.options import GroupLoss

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def compare(
    ratings: Ratings,
    groups: Groups,
    group_loss: GroupLoss = "users",
    seed: int = 0,
    resamples: int = RESAMPLES,
    groupings: int = 1,
) -> Comparison:
    """Each group's users, or items, and their weights within one set of ratings."""
    counts = ratings.item_counts if groups.of_items else ratings.user_counts
    return Comparison(groups, member_weights(counts, group_loss), seed, resamples, None, groupings)


@dataclass(frozen=True, eq=False)
class Errors:
    """One prediction for each of some ratings."""

    ratings: Ratings
    predictions: Floats

    @cached_property
    def by_user(self) -> dict[str, Floats]:
        """Each user's mean of each of the ERROR_MEASURES."""
        return self._means(self.ratings.users, self.ratings.n_users)

    @cached_property
    def by_item(self) -> dict[str, Floats]:
        return self._means(self.ratings.items, self.ratings.n_items)

    @cached_property
    def overall(self) -> dict[str, Any]:
        """The part of a block that no grouping changes."""
        return {
            "users": np.count_nonzero(self.ratings.user_counts),
            "ratings": len(self.ratings),
            **accuracy(self.ratings.values, self.predictions),
            "r_indv": spread(self.by_user["loss"]),
            "user_rmse_quantiles": _rmse_quantiles(self.by_user["loss"]),
        }

    def of_members(self, groups: Groups) -> dict[str, Floats]:
        return self.by_item if groups.of_items else self.by_user

    def test(self, comparison: Comparison) -> Tested:
        """The verdict and the gap in RMSE. Groups of one have no gap, so errors are ranked."""
        if not comparison.groups.individual:
            return comparison.test(self.of_members(comparison.groups)["loss"])
        if np.count_nonzero(comparison.sizes) < 2 or self.ratings.user_counts.max() < 2:
            return UNTESTED
        errors = np.abs(self.predictions - self.ratings.values)
        p_value = min(1.0, rank_p_value(errors, self.ratings.users) * comparison.groupings)
        verdict: GapVerdict = "gap" if p_value <= GAP_LEVEL else "no_detectable_gap"
        return Tested(verdict=verdict, gap_p_value=p_value, gap=None)

    def bias(self, comparison: Comparison) -> Tested | None:
        """Whether some groups are predicted too high or too low, against the others."""
        if comparison.groups.individual:
            return None
        sense = Sense(higher_is_better=False, unit=self.overall["rmse"])
        return comparison.test(self.of_members(comparison.groups)["mean_error"], sense)

    def disparity(self, comparison: Comparison) -> Disparity:
        """The verdict, the gap, R_grp, and each group's size and loss."""
        losses = self.by_user["loss"]
        columns = {"users": comparison.sizes.tolist(), "loss": comparison.means(losses).tolist()}
        groups = by_group(comparison.groups.names, columns)
        return Disparity(**self.test(comparison), r_grp=comparison.r_grp(losses), groups=groups)

    def block(self, comparison: Comparison) -> Block:
        """The verdict, the gap, the overall figures, and every measure by group."""
        groups, ratings = comparison.groups, self.ratings
        members = self.of_members(groups)
        bounds, losses = comparison.intervals(members), comparison.means(members["loss"])
        counts = ratings.item_counts if groups.of_items else ratings.user_counts
        columns: dict[str, Any] = {"users": comparison.sizes.tolist()}
        if groups.of_items:
            codes = groups.codes[ratings.items].astype(np.int64) + 1
            raters = np.unique(codes * ratings.n_users + ratings.users) // ratings.n_users
            users = np.bincount(raters, minlength=len(losses) + 1)[1:]
            columns = {"users": users.tolist(), "items": columns["users"]}
        columns |= {"ratings": comparison.totals(counts).tolist(), "loss": losses.tolist()}
        if not groups.individual:  # That can have a million groups, and none has an interval.
            columns["enough_data"] = (comparison.sizes >= MIN_MEMBERS).tolist()
            bounds["loss"] = np.maximum(bounds["loss"], 0)
            columns |= comparison.columns(members, bounds)
            columns |= with_interval("rmse", np.sqrt(losses), np.sqrt(bounds["loss"]))
            columns["rmse_quantiles"] = map(_rmse_quantiles, groups.split(members["loss"]))
        figures = {
            **self.test(comparison),
            **self.overall,
            "r_grp": comparison.r_grp(members["loss"]),
            "bias": self.bias(comparison),
            "groups": by_group(groups.names, columns),
        }
        return cast(Block, figures)

    def _means(self, owners: np.ndarray, count: int) -> dict[str, Floats]:
        paired, owners = Paired(self.ratings.values, self.predictions), owners.astype(np.intp)
        return {name: mean_by(owners, of(paired), count) for name, of in ERROR_MEASURES.items()}


def _rmse_quantiles(losses: Floats) -> Floats | None:
    known = losses[~np.isnan(losses)]
    return np.quantile(np.sqrt(known), QUANTILES) if len(known) >= MIN_MEMBERS else None


def count_unpredicted(block: Block, comparison: Comparison, unpredicted: Ratings | None) -> Block:
    """Give each group of a block its number of ratings for which the model gave no prediction."""
    if unpredicted:
        counts = unpredicted.item_counts if comparison.groups.of_items else unpredicted.user_counts
        for group, count in zip(block["groups"].values(), comparison.totals(counts), strict=True):
            group["unpredicted"] = int(count)
    return block
