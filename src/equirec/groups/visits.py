"""How often each user is shown a list. Exposure is counted over those visits."""

import numpy as np

from equirec.arrays import Floats
from equirec.data.attributes import fold
from equirec.data.dataset import Dataset
from equirec.data.interactions import DAY, Interactions
from equirec.errors import InputError, Option
from equirec.reading.values.numbers import to_numbers

# Of 4 to 96, this best foretold households' shopping trips in the week after.
_HALF_LIVES_IN_THE_SPAN = 8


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
