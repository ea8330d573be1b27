"""Who provides each item, providers' target exposure, and the visits that it is counted over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.data.attributes import fold, is_among
from equirec.data.dataset import Dataset
from equirec.data.interactions import DAY, Interactions
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.groups.specs import among_largest, distinct_values, shares_in
from equirec.options import Target, require_choice
from equirec.reading.values.numbers import to_numbers

EACH_ITEM = "item"
NEW_ITEMS = "new"
USERS_OF_AN_OLD_ITEM = 5

_VALUES_NAMED = 10
# Of 4 to 96, this best foretold households' shopping trips in the week after.
_HALF_LIVES_IN_THE_SPAN = 8


@dataclass(frozen=True, eq=False)
class Providers:
    """`codes` has each item's position in `names`, or -1 for none. `targets` add up to 1."""

    spec: str
    target: Target
    names: pl.Series
    codes: Ints
    targets: Floats
    notes: tuple[str, ...] = ()
    titles: pl.Series | None = None
    """The items' names, where each item is a provider."""
    demand: Ints | None = None
    """Each item's number of users."""

    def among(self, is_available: Mask) -> Floats:
        """The targets, if only these items count."""
        codes, shares = self.codes + 1, np.append(0, self.targets)
        return targets_among(is_available, codes, shares, self.target, self.demand)[1:]

    @property
    def item_counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]


@dataclass(frozen=True, eq=False)
class Floor:
    """The `members` are to get at least this `share` of all exposure.

    `members` has an entry for each item, and a last one for items that appear later.
    """

    name: str
    members: Mask
    share: float


@dataclass(frozen=True, eq=False)
class ExposureTargets:
    """The exposure that items should get. Each user's list counts `visits` times, or else once."""

    columns: tuple[Providers, ...]
    floors: tuple[Floor, ...] = ()
    visits: Floats | None = None

    @property
    def notes(self) -> list[str]:
        return [note for providers in self.columns for note in providers.notes]


def form_targets(
    providers: str | Sequence[str] | None,
    data: Dataset,
    demand: Ratings,
    target: Target = "demand",
    floors: Mapping[str, float] | None = None,
    visits: Floats | None = None,
) -> ExposureTargets:
    """Without `providers`, each item is its own. `floors` are in percent."""
    specs = [providers] if isinstance(providers, str) else providers or [EACH_ITEM]
    columns = tuple(_providers(spec, data, demand, target) for spec in specs)
    percents = (floors or {}).items()
    least = (Floor(name, _members(name, data, demand), percent / 100) for name, percent in percents)
    return ExposureTargets(columns, tuple(least), visits)


def _providers(spec: str, data: Dataset, demand: Ratings, target: Target) -> Providers:
    """`spec` is a column of the items, `item`, or shares such as `80-20`.

    Popularity, and the target `demand`, count the user-item pairs in `demand`.
    """
    require_choice("target", target, Target)
    names, codes = _label(spec, data, demand)
    if target == "demand" and not len(demand):
        raise InputError(
            "A provider's target is its share of what users had before. Give ",
            Option("history"),
            ", or choose ",
            Option("target", "catalogue"),
            ".",
        )
    due = np.ones(len(names))
    if target != "equal":
        weights = demand.item_counts if target == "demand" else None
        due = np.bincount(codes + 1, weights, len(names) + 1)[1:].astype(np.float64)
    if not due.any():
        among = " that users had" * bool(len(names))
        raise InputError(f"No item{among} has a value for '{spec}'. Check the items' ids.")
    notes = []
    if unknown := np.count_nonzero(codes < 0):
        notes.append(
            f"{unknown:,} of {len(codes):,} items have no value for '{spec}'. They count neither "
            "in providers' exposure nor in their targets."
        )
    titles = data.item_attributes.get_column("name", default=None)
    titles = titles if fold(spec) == EACH_ITEM else None
    shares = due / due.sum()
    return Providers(spec, target, names, codes, shares, tuple(notes), titles, demand.item_counts)


def targets_among(
    is_available: Mask, codes: Ints, shares: Floats, target: str, demand: Ints | None
) -> Floats:
    """Providers' `shares`, once what unavailable items were due has gone to the others."""
    weights = demand if target == "demand" and demand is not None else np.ones(len(codes))
    whole, left = (np.bincount(codes, w, len(shares)) for w in (weights, weights * is_available))
    kept = np.divide(left, whole, out=np.ones(len(shares)), where=whole > 0)
    shares = shares * (kept > 0 if target == "equal" else kept)
    return shares / (shares.sum() or 1)


def _members(name: str, data: Dataset, demand: Ratings) -> Mask:
    """The items of a floor, which is named `COLUMN=VALUE` or `new`."""
    if fold(name) == NEW_ITEMS:
        return np.append(demand.item_counts < USERS_OF_AN_OLD_ITEM, True)
    column, _, value = name.partition("=")
    names, codes = _label(column, data, demand)
    is_meant = is_among(names, [fold(value)]).to_numpy()
    if not is_meant.any():
        some = ", ".join(names[:_VALUES_NAMED]) + ", ..." * (len(names) > _VALUES_NAMED)
        raise InputError(f"No item has the value {value!r} for '{column}'. Its values: {some}.")
    return np.append(np.append(is_meant, False)[codes], False)


def _label(spec: str, data: Dataset, demand: Ratings) -> tuple[pl.Series, Ints]:
    columns = {fold(name): name for name in data.item_attributes.columns}
    if fold(spec) in columns:
        return distinct_values(data.item_attributes[columns[fold(spec)]])
    if fold(spec) == EACH_ITEM:
        return data.item_ids, np.arange(len(data.item_ids), dtype=np.int32)
    if shares := shares_in(spec):
        return _by_popularity(*shares, demand)
    known = (
        [f"The items have the columns: {', '.join(columns.values())}."]
        if columns
        else ["The items have no attributes: give a table of them as ", Option("items"), "."]
    )
    raise InputError(
        f"There is no column '{spec}' of the items. ", *known, " item and 80-20 need no column."
    )


def _by_popularity(rest: int, top: int, demand: Ratings) -> tuple[pl.Series, Ints]:
    """The share is of the items that anyone had. Ties go to the first by id."""
    if not len(demand):
        raise InputError(f"{rest}-{top} ranks items by popularity: give ", Option("history"), ".")
    codes = among_largest(demand.item_counts, top)
    return pl.Series([f"other {rest}%", f"most popular {top}%"]), codes


def expected_visits(spec: str, data: Dataset, history: Interactions | None) -> Floats | None:
    """Each user's visits, with a mean of 1; or None if everyone's list counts once.

    `spec` is `auto` (by recent active days), `none`, or a column of the users.
    """
    if fold(spec) == "auto":
        visits = None if history is None else _active_days(history)
    else:
        visits = None if fold(spec) == "none" else _from_column(spec, data)
    return None if visits is None or not np.ptp(visits) else visits / visits.mean()


def _active_days(history: Interactions) -> Floats | None:
    """A day counts less the longer ago it was. Quantiles keep a few wrong dates out of the span."""
    if history.times is None or not len(history):
        return None
    days = history.times // int(DAY)
    first, last = np.quantile(days, [0.01, 0.999], method="nearest").tolist()
    if not (span := last - first):
        return None
    keys = history.users.astype(np.int64) * (span + 1) + (last - days).clip(0, span)
    # Sorting is several times as quick as np.unique, which hashes.
    keys.sort()
    users, ages = np.divmod(keys[np.diff(keys, prepend=-1) > 0], span + 1)
    visits = np.bincount(users, np.exp2(-_HALF_LIVES_IN_THE_SPAN * ages / span), history.n_users)
    return np.maximum(visits, 2.0**-_HALF_LIVES_IN_THE_SPAN)


def _from_column(spec: str, data: Dataset) -> Floats:
    columns = {fold(name): name for name in data.user_attributes.columns}
    if fold(spec) not in columns:
        known = f" The users have the columns: {', '.join(columns.values())}." * bool(columns)
        raise InputError(
            Option("visits"),
            " must be auto, none, or a column of ",
            Option("users"),
            f", not {spec!r}.{known}",
        )
    column = data.user_attributes[columns[fold(spec)]]
    visits = to_numbers(column)
    if len(wrong := np.flatnonzero(~(visits >= 0))):
        value, user = column[int(wrong[0])], data.user_ids[int(wrong[0])]
        raise InputError(
            f"'{column.name}' must give every user's visits as a number of at least 0, but it is "
            f"{'missing' if value is None else repr(value)} for {user!r}"
            + f", and wrong for {len(wrong) - 1:,} more" * (len(wrong) > 1)
            + "."
        )
    if not visits.any():
        raise InputError(f"'{column.name}' is 0 for every user, so no list would be shown.")
    return visits / visits.max()
