"""Made-up data to try equirec on: ratings, plays, and ratings of any size."""

from dataclasses import replace

from equirec.data.dataset import Dataset
from equirec.data.music import play_tables, sample_tables
from equirec.data.synthetic import synthetic
from equirec.reading.loading import load

__all__ = ["play_tables", "sample", "sample_tables", "synthetic"]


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
