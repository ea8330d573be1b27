"""From predictions and ratings to the block of figures that every report is made of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.data.ratings import Ratings
from equirec.evaluation.intervals import MIN_MEMBERS, RESAMPLES, Resampled, resample_means
from equirec.groups.forming import Groups
from equirec.measures.accuracy import accuracy
from equirec.measures.losses import group_losses, mean_by, member_weights, spread
from equirec.options import GroupLoss
from equirec.report.plain import Document, interval

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True, eq=False)
class Judged:
    """One prediction for each rating, with the figures that no grouping changes."""

    ratings: Ratings
    predictions: Floats

    @cached_property
    def by_user(self) -> Floats:
        """Three rows: each user's mean squared error, mean error and mean absolute error."""
        return self._means(self.ratings.users, self.ratings.n_users)

    @cached_property
    def by_item(self) -> Floats:
        return self._means(self.ratings.items, self.ratings.n_items)

    @cached_property
    def overall(self) -> Document:
        return {
            "users": np.count_nonzero(self.ratings.user_counts),
            "ratings": len(self.ratings),
            **accuracy(self.ratings.values, self.predictions),
            "r_indv": spread(self.by_user[0]),
            "user_rmse_quantiles": _rmse_quantiles(self.by_user[0]),
        }

    def _means(self, owners: Ints, count: int) -> Floats:
        errors, owners = self.predictions - self.ratings.values, owners.astype(np.intp)
        return np.array([mean_by(owners, part, count) for part in (errors**2, errors, abs(errors))])


@dataclass(frozen=True, eq=False)
class Panel:
    """The groups as one set of ratings meets them. Members are users, or items for `item:`."""

    ratings: Ratings
    groups: Groups
    group_loss: GroupLoss = "users"
    seed: int = 0
    resamples: int = RESAMPLES

    @cached_property
    def counts(self) -> Ints:
        return self.ratings.item_counts if self.groups.of_items else self.ratings.user_counts

    @cached_property
    def weights(self) -> Floats:
        return member_weights(self.counts, self.group_loss)

    @cached_property
    def sizes(self) -> Ints:
        """How many members of each group have a rating."""
        return self.totals(self.counts > 0)

    def totals(self, values: np.ndarray) -> Ints:
        sums = np.bincount(self.groups.codes + 1, values, len(self.groups.names) + 1)
        return sums[1:].astype(np.int64)

    def means(self, values: Floats) -> Floats:
        return group_losses(values, self.weights, self.groups.codes, len(self.groups.names))

    def resample(self, values: Floats) -> Resampled:
        codes, count = self.groups.codes, len(self.groups.names)
        return resample_means(
            values, self.weights, codes, count, resamples=self.resamples, seed=self.seed
        )

    def of_members(self, judged: Judged) -> Floats:
        return judged.by_item if self.groups.of_items else judged.by_user

    def extremes(self, losses: Floats) -> tuple[int, int] | None:
        """The worst- and best-served groups, among those with enough data if there are two."""
        for least in (MIN_MEMBERS, 1):
            compared = np.flatnonzero(self.sizes >= least)
            if len(compared) > 1 and not is_individual(self.groups):
                ranked = compared[np.argsort(losses[compared], kind="stable")]
                return ranked[-1], ranked[0]
        return None

    def block(self, judged: Judged) -> Document:
        """The overall figures, R_grp, the gap, and each group's own figures."""
        members = self.of_members(judged)
        resampled = self.resample(members[:2])
        losses = self.means(members[0])
        return {
            **judged.overall,
            "r_grp": r_grp(losses),
            "gap": self.gap(losses, resampled.ratio_interval(0)),
            "groups": self._entries(members, resampled),
        }

    def gap(self, losses: Floats, ratio_bounds: tuple[float, float]) -> Document | None:
        """By how many percent the worst group's RMSE exceeds the best's."""
        if (pair := self.extremes(losses)) is None:
            return None
        worst, best = pair
        return {
            "percent": rmse_change(losses[best], losses[worst]),
            "interval": interval(rmse_change(1.0, np.array(ratio_bounds))),
            "worst": self.groups.names[worst],
            "best": self.groups.names[best],
        }

    def change(self, before: Floats, after: Floats) -> tuple[Floats, Floats]:
        """The percent by which each group's RMSE moves between two sets of members' losses, and
        its interval. That comes from after − ratio · before, the linear form of the ratio's error.
        """
        old, new = self.means(before), self.means(after)
        ratios = np.divide(new, old, out=np.ones(len(old)), where=old > 0)
        residuals = after - ratios[self.groups.codes] * before
        (slack,) = self.resample(residuals[None]).intervals(len(old))
        return rmse_change(old, new), rmse_change(old[:, None], new[:, None] + slack)

    def _entries(self, members: Floats, resampled: Resampled) -> Document:
        losses, errors, absolute_errors = (self.means(row) for row in members)
        basics = {
            **self._headcounts(),
            "ratings": self.totals(self.counts).tolist(),
            "loss": losses.tolist(),
        }
        if is_individual(self.groups):
            return by_group(self.groups, basics)  # There can be a million entries.
        loss_bounds, error_bounds = resampled.intervals(len(losses))
        loss_bounds = np.maximum(loss_bounds, 0)
        quantiles: list[Floats | None] = [None] * len(losses)
        order = np.argsort(self.groups.codes, kind="stable")
        starts = np.searchsorted(self.groups.codes[order], np.arange(len(losses) + 1))
        for code in resampled.groups:
            quantiles[code] = _rmse_quantiles(members[0][order[starts[code] : starts[code + 1]]])
        columns = {
            "enough_data": (self.sizes >= MIN_MEMBERS).tolist(),
            "loss_interval": map(interval, loss_bounds.tolist()),
            "rmse": np.sqrt(losses).tolist(),
            "rmse_interval": map(interval, np.sqrt(loss_bounds).tolist()),
            "mae": absolute_errors.tolist(),
            "mean_error": errors.tolist(),
            "mean_error_interval": map(interval, error_bounds.tolist()),
            "rmse_quantiles": quantiles,
        }
        return by_group(self.groups, basics | columns)

    def _headcounts(self) -> Document:
        if not self.groups.of_items:
            return {"users": self.sizes.tolist()}
        codes = self.groups.codes[self.ratings.items].astype(np.int64) + 1
        raters = np.unique(codes * self.ratings.n_users + self.ratings.users)
        users = np.bincount(raters // self.ratings.n_users, minlength=len(self.sizes) + 1)[1:]
        return {"users": users.tolist(), "items": self.sizes.tolist()}


def by_group(groups: Groups, columns: Document) -> Document:
    """{group: {column: value}}, from columns that hold one value a group."""
    rows = zip(*columns.values(), strict=True)
    return {
        name: dict(zip(columns, row, strict=True))
        for name, row in zip(groups.names, rows, strict=True)
    }


def is_individual(groups: Groups) -> bool:
    """Whether everyone is alone, in a group named by their id."""
    return groups.spec.strip().lower() == "user"


def r_grp(losses: Floats) -> float:
    """The variance of group losses. One group alone is not perfect equality, but unknown."""
    return spread(losses) if np.count_nonzero(~np.isnan(losses)) > 1 else np.nan


def rmse_change(before: Floats | float, after: Floats | float) -> Floats:
    """The percent by which RMSE moves when a loss goes from `before` to `after`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(before == after, 1, np.divide(np.maximum(after, 0), before))
    return 100 * (np.sqrt(ratio) - 1)


def _rmse_quantiles(losses: Floats) -> Floats | None:
    known = losses[~np.isnan(losses)]
    return np.quantile(np.sqrt(known), QUANTILES) if len(known) >= MIN_MEMBERS else None
