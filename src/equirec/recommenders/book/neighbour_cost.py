"""What a neighbourhood model will cost, known from counts before any work is done."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.parallel import thread_count
from equirec.compute.ranking.similarity import BLOCK_USERS
from equirec.data.ratings import Ratings
from equirec.errors import Option, TooLargeError

MAX_STEPS = 1e12
MAX_PROFILE_VALUES = 100_000_000

_STEPS_A_SECOND = 1e9
_BYTES_A_PROFILE_VALUE = 50


def steps_to_predict(ratings: Ratings, holders: Ints | Floats) -> float:
    """Vector steps to predict for every user, when column c is held by `holders[c]` users.

    A block of users visits the holders of each column that one of them has, then every user,
    then the raters of each item asked for; those are taken to be like the items that it rated.
    """
    users = max(ratings.n_users, 1)

    def visited(counts: Ints | Floats) -> float:
        return float(np.sum(counts * (1 - (1 - counts / users) ** BLOCK_USERS)))

    return users / BLOCK_USERS * (visited(holders) + 4 * users + visited(ratings.item_counts))


def check_time(name: str, ratings: Ratings, holders: Ints | Floats) -> None:
    steps = steps_to_predict(ratings, holders)
    if steps > MAX_STEPS:
        minutes = steps / _STEPS_A_SECOND / thread_count() / 60
        raise TooLargeError(
            f"The {name} recommender compares every user with every other. For "
            f"{ratings.n_users:,} users and {len(ratings):,} ratings, predicting once for everyone "
            f"would take about {minutes:,.0f} minutes here ({steps:.1e} steps; the limit is "
            f"{MAX_STEPS:.0e}), and a run does that several times. Use ",
            Option("recommender", "als"),
            ", whose time grows only with the number of ratings.",
        )


def check_profiles(name: str, holders: Floats) -> None:
    values = holders.sum()
    if values > MAX_PROFILE_VALUES:
        raise TooLargeError(
            f"The {name} recommender would hold up to {values:,.0f} profile values over "
            f"{len(holders):,} tags, about {values * _BYTES_A_PROFILE_VALUE / 1e9:,.0f} GB; the "
            f"limit is {MAX_PROFILE_VALUES:,}. Keep fewer tags, or use ",
            Option("recommender", "als"),
            ".",
        )
