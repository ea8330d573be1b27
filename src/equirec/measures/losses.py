"""Losses of users and of groups. A member with no rating has the loss NaN, and no weight."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.options import GroupLoss


def mean_by(owners: Ints, values: Floats, count: int, weights: Floats | None = None) -> Floats:
    """The mean of `values` for each of `count` owners."""
    totals = np.bincount(owners, values if weights is None else values * weights, count)
    sizes = np.bincount(owners, weights, count)
    return np.divide(totals, sizes, out=np.full(count, np.nan), where=sizes > 0)


def user_losses(users: Ints, errors: Floats, n_users: int) -> Floats:
    """Each user's mean squared error."""
    return mean_by(users, errors * errors, n_users)


def member_weights(counts: Ints, group_loss: GroupLoss) -> Floats:
    """Each user's weight in a group's loss: one each, or one for each rating."""
    return (counts > 0 if group_loss == "users" else counts).astype(np.float64)


def group_losses(losses: Floats, weights: Floats, codes: Ints, n_groups: int) -> Floats:
    """The weighted mean loss of each group. The code -1 means no group."""
    counted = (codes >= 0) & (weights > 0)
    return mean_by(codes[counted], losses[counted], n_groups, weights[counted])


def spread(losses: Floats) -> float:
    """The variance of the losses that are known: R_grp of groups', R_indv of users'."""
    known = losses[~np.isnan(losses)]
    return float(known.var()) if len(known) else float("nan")


def overall_rmse(losses: Floats, counts: Ints) -> float:
    """The RMSE over all ratings, from each user's loss and number of ratings."""
    return float(np.sqrt(np.nansum(losses * counts) / counts.sum()))
