"""Long answers in blocks, so that writing them takes memory that does not grow with their rows."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl

BLOCK_ROWS = 250_000


def lists_in_blocks(model: Any, users: Any = None, **query: Any) -> Iterator[pl.DataFrame]:
    """The rows of `model.recommend`, a block of users at a time.

    The first block is made at once, so a bad query is refused before anything is written.
    """
    if query.get("candidates") is not None:
        # These lists are no longer than their candidates, which are in memory already.
        return iter([model.recommend(users, **query)])
    catalogue = model.trained.catalogue
    named = catalogue.named_users(users)
    length = min(query.get("n", getattr(model.options, "n", 10)), len(catalogue.item_ids))
    step = max(1, BLOCK_ROWS // max(1, length))
    spans = (slice(start, start + step) for start in range(0, len(named) or 1, step))
    blocks = (model.recommend(span if users is None else named[span], **query) for span in spans)
    return chain([next(blocks)], blocks)
