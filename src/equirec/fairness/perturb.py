"""Method `perturb` (Massolari & Santos 2024): k random nudges a user, of which one is assigned.

Each draw is a hash of (seed, candidate, user, item), so none is stored and any cell can be
predicted later.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compiled import fast_kernel, kernel
from equirec.data.dataset import Scale
from equirec.data.ratings import Ratings
from equirec.errors import InputError, TooLargeError
from equirec.fairness.assignment import Assignment, assign
from equirec.measures.losses import mean_by, member_weights, user_losses
from equirec.options import RunOptions
from equirec.parallel import map_blocks, map_rows
from equirec.storable import storable

if TYPE_CHECKING:
    from equirec.data.groups import Groups

MAX_TABLE_CELLS = 500_000_000
_BOOK_SCALE = Scale(1.0, 5.0)


@storable
class Perturbation:
    """User u's predictions move by `reaches[u]` times a draw from the stream `streams[u]`."""

    streams: Ints
    reaches: Floats
    """Signed. NaN for a user who had no rating to be judged by, and who is left alone."""
    scale: Scale

    def apply(self, users: Ints, items: Ints, base: Floats) -> Floats:
        """The adjusted prediction of each pair. The position -1 is an unknown user or item."""
        users, items = (np.require(each, np.int32, "CW") for each in (users, items))
        moved = np.array(base, np.float64)
        model = (self.streams, self.reaches, float(self.scale.low), float(self.scale.high))
        map_blocks(
            lambda start, stop: _move(*model, *(row[start:stop] for row in (users, items, moved))),
            len(moved),
            200_000,
        )
        return moved

    def keep_users(self, kept: Mask) -> "Perturbation":
        return replace(self, streams=self.streams[kept], reaches=self.reaches[kept])


def choose_perturbation(
    judged: Ratings, base: Floats, groups: "Groups", scale: Scale, options: RunOptions
) -> tuple[Perturbation, Assignment]:
    """Assign candidates by their losses on `judged`, whose unadjusted predictions are `base`.

    The assignment's rows are the users who have a group and a judged rating, and its groups are
    their codes. A user with no group takes the candidate with the least loss.
    """
    require_table_fits(judged.n_users, options.k)
    if options.as_published and scale.high == _BOOK_SCALE.high and scale.low >= 0:
        scale = _BOOK_SCALE
    errors = base - judged.values
    lean = mean_by(judged.users, errors, judged.n_users)
    # A mean error that is only rounding has no direction, or rescaling could flip it.
    direction = -np.sign(lean) * (np.abs(lean) > 1e-12 * scale.span)
    reaches = direction * user_losses(judged.users, errors, judged.n_users) / (scale.span or 1)
    losses = candidate_losses(judged, base, reaches, scale, options.k, options.seed)

    assigned = (groups.codes >= 0) & (judged.user_counts > 0)
    if not assigned.any():
        raise InputError(f"No user of the groups '{groups.spec}' has a rating to be judged by.")
    assignment = assign(
        losses if assigned.all() else losses[assigned],
        groups.codes[assigned],
        objective=options.objective,
        tolerance=options.tolerance,
        weights=member_weights(judged.user_counts[assigned], options.group_loss),
        solver=options.solver,
        time_limit=options.time_limit,
    )
    choice = np.empty(judged.n_users, np.int64)
    choice[assigned], choice[~assigned] = assignment.choice, losses[~assigned].argmin(axis=1)
    return Perturbation(draw_streams(options.seed, choice), reaches, scale), assignment


def require_table_fits(n_users: int, k: int) -> None:
    """Refuse, before any training, a table of losses that is too large."""
    if n_users * k > MAX_TABLE_CELLS:
        raise TooLargeError(
            f"{k:,} candidates for each of {n_users:,} users need {n_users * k * 8e-9:.1f} GB. "
            f"Use a k of at most {MAX_TABLE_CELLS // n_users:,}."
        )


def candidate_losses(
    judged: Ratings, base: Floats, reaches: Floats, scale: Scale, k: int, seed: int
) -> Floats:
    """Z: each user's mean squared error under each candidate; 0 for a user with no rating."""
    losses = np.zeros((judged.n_users, k))
    starts, items, values = judged.by_user
    data = (starts, items, values, np.require(base, np.float64, "CW"), reaches)
    bounds = float(scale.low), float(scale.high)
    map_rows(
        lambda first, stop: _tabulate(*data, *bounds, int(seed), first, stop, losses),
        starts,
        size=1 + 2_000_000 // k,
    )
    return losses


def draw_streams(seed: int, choice: Ints) -> Ints:
    """For each user, the number that stands for (seed, chosen candidate, user)."""
    streams = np.empty(len(choice), np.int64)
    _fill_streams(int(seed), choice, streams)
    return streams


@kernel
def _hash(state: int, counter: int) -> int:
    """The output of SplitMix64 (Steele, Lea & Flood 2014) at step `counter + 1` from `state`."""
    bits = np.uint64(state) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@kernel
def _stream(seed: int, candidate: int, user: int) -> int:
    return _hash(_hash(_hash(0, seed), candidate), user)


@kernel
def _nudged(base: float, reach: float, stream: int, item: int, low: float, high: float) -> float:
    """clip(base + U(0, 1) · reach), with U from the top 32 bits of the hash."""
    draw = np.int32(_hash(stream, np.int64(item)) >> 32) * 2.0**-32 + 0.5
    return min(max(base + draw * reach, low), high)


@kernel
def _fill_streams(seed: int, choice: Ints, streams: Ints) -> None:
    for user in range(len(choice)):
        streams[user] = _stream(seed, choice[user], user)


@kernel
def _move(
    streams: Ints, reaches: Floats, low: float, high: float, users: Ints, items: Ints, moved: Floats
) -> None:
    for pair, user in enumerate(users):
        if user >= 0 and not np.isnan(reaches[user]):
            moved[pair] = _nudged(moved[pair], reaches[user], streams[user], items[pair], low, high)


@fast_kernel
def _tabulate(
    starts: Ints,
    items: Ints,
    values: Floats,
    base: Floats,
    reaches: Floats,
    low: float,
    high: float,
    seed: int,
    first: int,
    stop: int,
    losses: Floats,
) -> None:
    for user in range(first, stop):
        own = slice(starts[user], starts[user + 1])
        rated, truth, predicted = items[own], values[own], base[own]
        for candidate in range(losses.shape[1] if len(rated) else 0):
            stream, total = _stream(seed, candidate, user), 0.0
            for entry in range(len(rated)):
                moved = _nudged(predicted[entry], reaches[user], stream, rated[entry], low, high)
                total += (moved - truth[entry]) ** 2
            losses[user, candidate] = total / len(rated)
