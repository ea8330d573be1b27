"""Method `perturb` (Massolari & Santos 2024): k random nudges a user, of which one is assigned."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import fast_kernel, inner_kernel, kernel
from equirec.compute.parallel import map_blocks, map_rows
from equirec.compute.splitmix import random_bits
from equirec.data.dataset import Scale
from equirec.data.ratings import Ratings
from equirec.errors import InputError, TooLargeError
from equirec.fairness.ratings.assignment.assign import Assignment, assign
from equirec.fairness.ratings.best import AuxiliaryModels
from equirec.fairness.ratings.method import Folds, Method, MethodFigures, Sample
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups
from equirec.measures.losses import group_losses, mean_by, member_weights, user_losses
from equirec.options import RunOptions, Tolerance
from equirec.storable import storable

MAX_TABLE_CELLS = 500_000_000
BOOK_SCALE = Scale(1.0, 5.0)


@storable("Perturbation")
class Perturbation:
    """User u's predictions move by `reaches[u]` times a draw from the stream `streams[u]`."""

    streams: Annotated[Ints, "i8[users]"]
    reaches: Annotated[Floats, "f8[users]"]
    """Signed. NaN for a user who had no rating to be judged by, and who is left alone."""
    scale: Scale

    def apply(self, users: Ints, items: Ints, base: Floats) -> Floats:
        """The adjusted prediction of each pair. The position -1 is an unknown user or item."""
        users, items = (np.require(each, np.int32, ["C", "W"]) for each in (users, items))
        moved = np.array(base, np.float64)
        model = (self.streams, self.reaches, float(self.scale.low), float(self.scale.high))

        def block(start: int, stop: int) -> None:
            move(*model, users[start:stop], items[start:stop], moved[start:stop])

        map_blocks(block, len(moved), 200_000)
        return moved

    def fold_in(self, newcomers: Ratings, codes: Ints) -> None:
        """A newcomer has no loss to be moved by, and so gets the base prediction."""

    def keep_users(self, kept: Mask) -> "Perturbation":
        return replace(self, streams=self.streams[kept], reaches=self.reaches[kept])


@dataclass(frozen=True, eq=False)
class Candidates:
    """The endless series of perturbations that a seed gives. The first k do not depend on k."""

    reaches: Floats
    scale: Scale
    seed: int

    @classmethod
    def against(cls, seen: Ratings, base: Floats, scale: Scale, seed: int) -> "Candidates":
        """Each user moves by up to loss / span, against the sign of their mean error."""
        errors = base - seen.values
        lean = mean_by(seen.users, errors, seen.n_users)
        # A mean error that is only rounding has no direction, or rescaling could flip it.
        direction = -np.sign(lean) * (np.abs(lean) > 1e-12 * scale.span)
        losses = user_losses(seen.users, errors, seen.n_users)
        return cls(direction * losses / (scale.span or 1), scale, int(seed))

    def losses(self, ratings: Ratings, base: Floats, k: int) -> Floats:
        """Z: each user's mean squared error under each candidate; 0 for a user with no rating."""
        require_table_fits(ratings.n_users, k)
        losses = np.zeros((ratings.n_users, k))
        starts, items, values = ratings.by_user
        data = (starts, items, values, np.require(base, np.float64, ["C", "W"]), self.reaches)
        settings = float(self.scale.low), float(self.scale.high), self.seed
        map_rows(
            lambda first, stop: tabulate(*data, *settings, first, stop, losses),
            starts,
            size=1 + 2_000_000 // k,
        )
        return losses

    def chosen(self, choice: Ints) -> Perturbation:
        streams = np.empty(len(choice), np.int64)
        fill_streams(self.seed, choice, streams)
        return Perturbation(streams, self.reaches, self.scale)


class Perturb(Method):
    """Draws k perturbations for each user, and assigns one."""

    needs_auxiliary_models = False

    def __init__(
        self,
        seen: Sample,
        groupings: Groupings,
        scale: Scale,
        options: RunOptions,
        folds: Folds | None = None,
    ) -> None:
        ratings, base, (groups,) = seen.ratings, seen.predictions.base, groupings
        self._chosen, assignment = choose_perturbation(ratings, base, groups, scale, options)
        self.figures = MethodFigures(
            k=options.k,
            solver=assignment.solver,
            optimal=assignment.optimal,
            bound=assignment.bound,
            tolerance_met=None if options.tolerance is None else assignment.tolerance_met,
        )

    @staticmethod
    def check(groups: Groups, options: RunOptions) -> None:
        require_table_fits(len(groups.codes), options.k)

    def predict(self, sample: Sample) -> dict[str, Floats]:
        ratings, base = sample.ratings, sample.predictions.base
        return {"base": base, "fair": self._chosen.apply(ratings.users, ratings.items, base)}

    def adjustment(self, auxiliary: AuxiliaryModels | None, scale: Scale) -> Perturbation:
        return self._chosen


def choose_perturbation(
    seen: Ratings, base: Floats, groups: Groups, scale: Scale, options: RunOptions
) -> tuple[Perturbation, Assignment]:
    """Assign candidates by their losses on `seen`, whose unadjusted predictions are `base`."""
    scale = perturbed_scale(scale, options.as_published)
    candidates = Candidates.against(seen, base, scale, options.seed)
    losses = candidates.losses(seen, base, options.k)
    choice, assignment = assign_users(losses, seen.user_counts, groups, options)
    return candidates.chosen(choice), assignment


def assign_users(
    losses: Floats, counts: Ints, groups: Groups, options: RunOptions
) -> tuple[Ints, Assignment]:
    """Every user's candidate, given how many ratings each one's losses rest on.

    The assignment's rows are the users who have a group and a rating, and its groups are their
    codes. A user with no group takes the candidate with the least loss.
    """
    assigned = (groups.codes >= 0) & (counts > 0)
    if not assigned.any():
        raise InputError(f"No user of the groups '{groups.spec}' has a rating to be judged by.")
    table = losses if assigned.all() else losses[assigned]
    codes, weights = groups.codes[assigned], member_weights(counts[assigned], options.group_loss)
    tolerance = options.tolerated
    if tolerance and tolerance.is_gap:
        # The solvers bound R_grp, so take the largest at which no two groups can be further apart.
        lowest = group_losses(table.min(axis=1), weights, codes, len(groups.names))
        lowest = lowest[~np.isnan(lowest)]
        width = lowest.max() * (1 - (1 + tolerance.value / 100) ** -2)
        tolerance = Tolerance(float(width**2 / (2 * len(lowest))))
    assignment = assign(
        table,
        codes,
        objective=options.objective,
        tolerance=tolerance and tolerance.value,
        weights=weights,
        solver=options.solver,
        time_limit=options.time_limit,
    )
    choice = np.empty(len(losses), np.int64)
    choice[assigned], choice[~assigned] = assignment.choice, losses[~assigned].argmin(axis=1)
    return choice, assignment


def perturbed_scale(scale: Scale, as_published: bool) -> Scale:
    """The book clips its ratings of 0 to 5 to 1–5. On any other scale that would be nonsense."""
    return BOOK_SCALE if as_published and scale.low >= 0 and scale.high == 5 else scale


def require_table_fits(n_users: int, k: int) -> None:
    """Refuse, before any training, a table of losses that is too large."""
    if n_users * k > MAX_TABLE_CELLS:
        raise TooLargeError(
            f"{k:,} candidates for each of {n_users:,} users need {n_users * k * 8e-9:.1f} GB. "
            f"Use a k of at most {MAX_TABLE_CELLS // n_users:,}."
        )


@inner_kernel
def _hash(state: int, counter: int) -> int:
    return np.int64(random_bits(state, counter))  # type: ignore[return-value]


@inner_kernel
def _stream(seed: int, candidate: int, user: int) -> int:
    return _hash(_hash(_hash(0, seed), candidate), user)


@inner_kernel
def _nudged(base: float, reach: float, stream: int, item: int, low: float, high: float) -> float:
    """clip(base + U(0, 1) · reach), with U from the hash's top 32 bits; no reach, no change."""
    draw = np.int32(_hash(stream, item) >> 32) * 2.0**-32 + 0.5
    return base if np.isnan(reach) else min(max(base + draw * reach, low), high)


@kernel
def fill_streams(seed: int, choice: Ints, streams: Ints) -> None:
    for user in range(len(choice)):
        streams[user] = _stream(seed, choice[user], user)


@kernel
def move(
    streams: Ints, reaches: Floats, low: float, high: float, users: Ints, items: Ints, moved: Floats
) -> None:
    for pair, user in enumerate(users):
        if user >= 0:
            moved[pair] = _nudged(moved[pair], reaches[user], streams[user], items[pair], low, high)


@fast_kernel
def tabulate(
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
