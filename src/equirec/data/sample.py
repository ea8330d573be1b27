"""Made-up data to try equirec on: ratings, plays, and ratings of any size."""

from dataclasses import replace

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.compute.parallel import map_rows
from equirec.data.dataset import Dataset
from equirec.errors import InputError
from equirec.reading.loading import load

__all__ = ["play_tables", "sample", "sample_tables", "synthetic"]

_N_USERS, _N_SONGS = 1_500, 600
_GENRES = (
    *("Rock", "Pop", "Hip Hop", "Electronic", "Metal", "Country"),
    *("Samba", "Forró", "Jazz", "Soul", "Folk", "Classical"),
)
_MOODS = ("Calm", "Dance", "Dark", "Romantic")
_DECADES = ("1970s", "1980s", "1990s", "2000s", "2010s", "2020s")
_ADJECTIVES = (
    "Amber Broken Burning Cold Crimson Distant Electric Empty Endless Fading Golden Hidden Hollow "
    "Last Lonely Lost Midnight Neon Northern Paper Quiet Restless Secret Silver Slow Sweet Velvet "
    "Wild Winter Young"
)
_NOUNS = (
    "Avenue Carnival Compass Dreams Echo Engine Garden Harbour Heart Highway Horizon Island "
    "Lantern Letters Mirror Moon Morning Ocean Parade Rain River Shadows Signal Summer Window"
)
_N_ARTISTS = 72
_LATER_SHARE = 0.25
_FIRST_NAMES = "Ada Bento Cleo Dara Elis Femi Gil Hana Ivo Juno"
_LAST_NAMES = "Alder Brisa Corvo Dune Ember Frost Grove Hale"
_FACTORS = 8
_N_TAGS = 20


def sample(seed: int = 0) -> Dataset:
    """Made-up ratings of songs, in which `gender` F is served worse than M.

    Args:
        seed: Each seed gives other users, songs and ratings.

    Returns:
        About 70,000 ratings from 1 to 5. Users have `gender`, `age`, `region` and `plan`; songs
        have a name, tags and a `decade`.

    Example:
        >>> import equirec
        >>> data = equirec.sample()
        >>> len(data.user_ids), len(data.item_ids)
        (1500, 600)
    """
    tables = sample_tables(seed)
    data = load(tables["ratings"], tables["users"], tables["items"], scale=(1, 5))
    notes = ("This data is synthetic: no real person gave these ratings.", *data.notes)
    return replace(data, notes=notes, counts=data.counts | {"synthetic": 1})


def sample_tables(seed: int = 0) -> dict[str, pl.DataFrame]:
    """The sample as the frames `ratings`, `users` and `items`.

    The smaller group rates fewer songs and has stronger tastes. Those show in which songs its
    members chose to rate, so a model that uses that can serve them better. Noise is the same for
    everyone.

    Args:
        seed: Each seed gives other users, songs and ratings.
    """
    random = np.random.default_rng(seed)
    items, genres, moods = _songs(random)
    users = _listeners(random)
    minority = (users["gender"] == "F").to_numpy()

    taste = random.normal(size=(_N_USERS, len(_GENRES)))[:, genres]
    taste += 0.5 * random.normal(size=(_N_USERS, len(_MOODS)))[:, moods]
    quality = random.normal(size=_N_SONGS)
    appeal = 1.2 * taste + 0.3 * quality + 0.7 * random.normal(size=_N_SONGS)
    counts = np.where(minority, 30, 52) * random.lognormal(0, 0.35, _N_USERS)
    raters, songs = _choose_songs(appeal, counts.clip(12, 200).astype(int), random)

    strength = np.where(minority, 0.7, 0.45)
    generosity = 0.3 * random.normal(size=_N_USERS) - strength * 1.1
    opinion = 3.4 + generosity[raters] + 0.35 * quality[songs]
    opinion += strength[raters] * taste[raters, songs] + 0.5 * random.normal(size=len(raters))
    ratings = pl.DataFrame(
        {
            "user": users["user"].gather(raters),
            "item": items["item"].gather(songs),
            "rating": np.rint(opinion).clip(1, 5).astype(np.int64),
            "timestamp": random.integers(1_672_531_200, 1_735_689_600, len(raters)),
        }
    )
    return {"ratings": ratings, "users": users, "items": items}


def play_tables(seed: int = 0) -> dict[str, pl.DataFrame]:
    """The frames `history` and `feedback` (user, item, plays), `users` and `items`.

    The users and songs are those of the sample of ratings, and each song has an `artist`. The
    group `gender` F follows the charts less, so a ranker that leans on popularity serves it worse.
    The `plan` free plays fewer songs, and differs in nothing else.

    Args:
        seed: Each seed gives other users, songs and plays.
    """
    random = np.random.default_rng(seed)
    items, genres, moods = _songs(random)
    users = _listeners(random)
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
    players, songs = _choose_songs(appeal, counts.clip(6, 200).astype(int), random)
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


def _choose_songs(appeal: Floats, counts: Ints, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Draw each user's songs without replacement, in proportion to exp(appeal)."""
    draws = appeal + random.gumbel(size=appeal.shape)
    least = np.sort(draws, axis=1)[np.arange(len(counts)), -counts]
    raters, songs = np.nonzero(draws >= least[:, None])
    return raters, songs


def _songs(random: np.random.Generator) -> tuple[pl.DataFrame, Ints, Ints]:
    titles = [f"{first} {second}" for first in _ADJECTIVES.split() for second in _NOUNS.split()]
    genres = random.integers(len(_GENRES), size=_N_SONGS)
    moods = random.integers(len(_MOODS), size=_N_SONGS)
    decades = random.choice(_DECADES, _N_SONGS)
    songs = {
        "item": [f"s{number + 1}" for number in range(_N_SONGS)],
        "name": random.choice(titles, _N_SONGS, replace=False),
        "tags": [
            f"{_GENRES[genre]}|{_MOODS[mood]}|{decade}"
            for genre, mood, decade in zip(genres, moods, decades, strict=True)
        ],
        "decade": decades,
    }
    return pl.DataFrame(songs), genres, moods


def _listeners(random: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "user": [f"u{number + 1}" for number in range(_N_USERS)],
            "gender": random.choice(["F", "M"], _N_USERS, p=[0.3, 0.7]),
            "age": (14 + random.gamma(3, 7, _N_USERS)).clip(max=80).astype(np.int64),
            "region": random.choice(["North", "South", "East", "West"], _N_USERS),
            "plan": random.choice(["free", "premium"], _N_USERS, p=[0.65, 0.35]),
        }
    )


def synthetic(n_ratings: int, n_users: int, n_items: int, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Frames `ratings`, `users` and `items`, with exactly `n_ratings` distinct pairs.

    Activity and popularity have long tails. Users lean towards the items of one community, and
    rate by latent factors, which that community and the items' tags reflect. Users of `gender` F
    have stronger tastes. `equirec.load(**frames)` takes the result.

    Args:
        n_ratings, n_users, n_items: The sizes. A user rates from one item to half of them.
        seed: Each seed gives other ratings.
    """
    if not 0 < n_users <= n_ratings <= n_users * (n_items // 2):
        raise InputError("Every user must be able to rate from one item to half of the items.")
    random = np.random.default_rng(seed)
    starts = np.concatenate(([0], np.cumsum(_activity(n_ratings, n_users, n_items // 2, random))))
    minority = random.random(n_users) < 0.3
    centres = random.normal(size=(_N_TAGS, _FACTORS))
    homes, tags = random.integers(_N_TAGS, size=n_users), np.arange(n_items) % _N_TAGS
    tastes = _vectors(centres[homes], random) * np.where(minority, 1.25, 1)[:, None]
    traits = _vectors(centres[tags], random)
    user_biases, item_biases = random.normal(3.4, 0.4, n_users), random.normal(0, 0.4, n_items)
    item_ids = random.permutation(n_items).astype(np.int32) + 1

    def rate(first: int, last: int) -> pl.DataFrame:
        block = np.random.default_rng([seed, first])
        users, items = _pairs(np.diff(starts[first : last + 1]), homes[first:last], n_items, block)
        users += first
        opinion = np.einsum("ij,ij->i", tastes[users], traits[items])
        opinion += user_biases[users] + item_biases[items] + block.normal(0, 0.7, len(users))
        columns = {
            "user": users.astype(np.int32) + 1,
            "item": item_ids[items],
            "rating": np.rint(opinion).clip(1, 5).astype(np.int8),
            "timestamp": block.integers(1_400_000_000, 1_700_000_000, len(users), dtype=np.int32),
        }
        return pl.DataFrame(columns)

    users = {
        "user": np.arange(1, n_users + 1, dtype=np.int32),
        "gender": np.where(minority, "F", "M"),
        "age": random.integers(16, 75, n_users),
    }
    items = pl.DataFrame({"item": item_ids, "tags": tags}).select(
        "item", name=pl.format("Item {}", "item"), tags=pl.format("tag {}", "tags")
    )
    ratings = pl.concat(map_rows(rate, starts, size=200_000))
    return {"ratings": ratings, "users": pl.DataFrame(users), "items": items.sort("item")}


def _vectors(centres: Floats, random: np.random.Generator) -> Floats:
    return 0.28 * (centres + random.normal(size=centres.shape))


def _activity(n_ratings: int, n_users: int, most: int, random: np.random.Generator) -> Ints:
    """Log-normal counts from 1 to `most`, which add up to `n_ratings`."""
    weights = random.lognormal(0, 1.1, n_users)
    counts = np.ones(n_users, dtype=np.int64)
    while spare := n_ratings - counts.sum():
        room = weights * (counts < most)
        counts = np.minimum(counts + random.multinomial(spare, room / room.sum()), most)
    return counts


def _pairs(
    counts: Ints, homes: Ints, n_items: int, random: np.random.Generator
) -> tuple[Ints, Ints]:
    """Distinct items for each user. Item r is drawn in proportion to about 1 / (r + offset)."""
    keys = np.empty(0, dtype=np.int64)
    offset = 1 + n_items / 500
    while (lacking := counts - np.bincount(keys // n_items, minlength=len(counts))).any():
        users = np.repeat(np.arange(len(counts)), lacking)
        items = (offset * ((1 + n_items / offset) ** random.random(len(users)) - 1)).astype(int)
        at_home = items - items % _N_TAGS + homes[users]
        items = np.where(random.random(len(users)) < 0.3, at_home, items) % n_items
        keys = np.sort(np.concatenate((keys, users * n_items + items)))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        # Heavy users run out of popular items, so later rounds reach further into the tail.
        offset = min(offset * 3, n_items * 10)
    return keys // n_items, keys % n_items
