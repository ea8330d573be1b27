"""Any ranker's lists or candidates, with what users did before and after, as one Dataset."""

from typing import Any

from equirec.data.dataset import Dataset
from equirec.errors import InputError
from equirec.reading.assembly import read_dataset
from equirec.reading.formats.sources import Source
from equirec.reading.state import Reading


def load_lists(
    lists: Source,
    *,
    baseline: Source | None = None,
    history: Source | None = None,
    feedback: Source | None = None,
    users: Source | None = None,
    items: Source | None = None,
    as_candidates: bool = False,
    **options: Any,
) -> Dataset:
    """Read lists into `Dataset.lists`. `options` are the reading options of `equirec.load`.

    `history` and `feedback` are interactions, even if they have a rating column. Candidates may
    hold an item twice, and may be plain (user, item) rows in order; lists may not.
    """
    if lists is None:
        raise InputError("There is nothing to read: give the lists.")
    return read_dataset(
        Reading(**options),
        implicit=True,
        lists=None if as_candidates else lists,
        candidates=lists if as_candidates else None,
        baseline=baseline,
        history=history,
        feedback=feedback,
        users=users,
        items=items,
    )
