"""A small, made-up music data set with a gap between groups."""

from dataclasses import replace

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.data.dataset import Dataset
from equirec.data.synthetic import synthetic
from equirec.reading.loading import load

__all__ = ["sample", "sample_tables", "synthetic"]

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
    items, genres, moods = sample_songs(random)
    users = sample_listeners(random)
    minority = (users["gender"] == "F").to_numpy()

    taste = random.normal(size=(_N_USERS, len(_GENRES)))[:, genres]
    taste += 0.5 * random.normal(size=(_N_USERS, len(_MOODS)))[:, moods]
    quality = random.normal(size=_N_SONGS)
    appeal = 1.2 * taste + 0.3 * quality + 0.7 * random.normal(size=_N_SONGS)
    counts = np.where(minority, 30, 52) * random.lognormal(0, 0.35, _N_USERS)
    raters, songs = choose_songs(appeal, counts.clip(12, 200).astype(int), random)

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


def choose_songs(appeal: Floats, counts: Ints, random: np.random.Generator) -> tuple[Ints, Ints]:
    """Draw each user's songs without replacement, in proportion to exp(appeal)."""
    draws = appeal + random.gumbel(size=appeal.shape)
    least = np.sort(draws, axis=1)[np.arange(len(counts)), -counts]
    raters, songs = np.nonzero(draws >= least[:, None])
    return raters, songs


def sample_songs(random: np.random.Generator) -> tuple[pl.DataFrame, Ints, Ints]:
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


def sample_listeners(random: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "user": [f"u{number + 1}" for number in range(_N_USERS)],
            "gender": random.choice(["F", "M"], _N_USERS, p=[0.3, 0.7]),
            "age": (14 + random.gamma(3, 7, _N_USERS)).clip(max=80).astype(np.int64),
            "region": random.choice(["North", "South", "East", "West"], _N_USERS),
            "plan": random.choice(["free", "premium"], _N_USERS, p=[0.65, 0.35]),
        }
    )
