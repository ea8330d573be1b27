"""Made-up plays of songs, with artists as providers and a gap between groups."""

import numpy as np
import polars as pl

from equirec.data.sample import choose_songs, sample_listeners, sample_songs

_N_ARTISTS = 72
_LATER_SHARE = 0.25
_FIRST_NAMES = "Ada Bento Cleo Dara Elis Femi Gil Hana Ivo Juno"
_LAST_NAMES = "Alder Brisa Corvo Dune Ember Frost Grove Hale"


def play_tables(seed: int = 0) -> dict[str, pl.DataFrame]:
    """The frames `history` and `feedback` (user, item, plays), `users` and `items`.

    The users and songs are those of the sample of ratings, and each song has an `artist`. The
    group `gender` F follows the charts less, so a ranker that leans on popularity serves it worse.
    The `plan` free plays fewer songs, and differs in nothing else.
    """
    random = np.random.default_rng(seed)
    items, genres, moods = sample_songs(random)
    users = sample_listeners(random)
    minority, is_free = (users["gender"] == "F").to_numpy(), (users["plan"] == "free").to_numpy()

    # An artist keeps to one genre, and the first of each genre have the most songs.
    n_genres = genres.max() + 1
    places = (random.random(len(items)) ** 1.6 * (_N_ARTISTS // n_genres)).astype(int)
    artists = places * n_genres + genres
    names = [f"{first} {last}" for first in _FIRST_NAMES.split() for last in _LAST_NAMES.split()]
    fame = 0.7 * random.normal(size=_N_ARTISTS)[artists] + 0.7 * random.normal(size=len(items))

    appeal = 1.2 * random.normal(size=(len(users), n_genres))[:, genres]
    appeal += 0.6 * random.normal(size=(len(users), moods.max() + 1))[:, moods]
    appeal += 0.6 * random.normal(size=(len(users), _N_ARTISTS))[:, artists]
    appeal += np.where(minority, 0.6, 1.0)[:, None] * fame
    counts = np.where(is_free, 28, 56) * random.lognormal(0, 0.45, len(users))
    players, songs = choose_songs(appeal, counts.clip(6, 200).astype(int), random)
    plays = pl.DataFrame(
        {
            "user": users["user"].gather(players),
            "item": items["item"].gather(songs),
            "plays": random.geometric(0.3, len(players)),
        }
    )
    is_later = random.random(len(plays)) < _LATER_SHARE
    return {
        "history": plays.filter(~is_later),
        "feedback": plays.filter(is_later),
        "users": users,
        "items": items.with_columns(artist=pl.Series(random.permutation(names)[artists])),
    }
