"""What a caller may ask of a list, and the ranking of pairs that the caller supplies."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from equirec.arrays import Floats, Mask
from equirec.data.ids import as_text, comparable, positions
from equirec.options import RankBy, require_choice, require_number, require_whole, use_plain_numbers
from equirec.pipeline.catalogue import Catalogue, Ids, source_column
from equirec.reading.single import Pairs

Scored = tuple[Floats, Floats, Mask]
"""Each pair's score (-inf if no list may hold it), prediction, and whether that is a fallback."""


@dataclass(frozen=True)
class Query:
    """At most `n` items, predicted at `min_rating` or more, that have `tag`."""

    n: int = 10
    rank_by: RankBy = "relevance"
    min_rating: float | None = None
    tag: str | None = None

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        require_whole("n", self.n, 1)
        require_choice("rank_by", self.rank_by, RankBy)
        if self.min_rating is not None:
            require_number("min_rating", self.min_rating, -math.inf)


def rank_candidates(
    pairs: Pairs,
    scored: Scored,
    users: Ids | None,
    query: Query,
    catalogue: Catalogue,
    repeats: bool = False,
) -> pl.DataFrame:
    """Each user's list from among `pairs`, with ids in the types that those gave them in."""
    (scores, predictions, is_fallback), items = scored, pairs.items
    predicted = pairs.table.with_columns(prediction=predictions, source=source_column(is_fallback))
    listed = scores != -np.inf
    if not repeats:
        listed &= ~catalogue.rated.holds(pairs.users, items)
    if query.min_rating is not None:
        listed &= predictions >= query.min_rating
    if query.tag is not None:
        listed &= np.append(catalogue.has_tag(query.tag), False)[items]
    owners, key = as_text(predicted["user"]), comparable(predicted["item"].cast(pl.String))
    order = positions(owners, catalogue.named_users(owners if users is None else users))
    ranked = (
        predicted.with_columns(order=order, score=scores, position=items, key=key)
        .filter(listed & (order >= 0))
        .unique(["order", "key"], keep="last")
        .sort("order", "score", "position", "key", descending=[False, True, False, False])
        .with_columns(rank=pl.int_range(1, pl.len() + 1).over("order"))
        .filter(pl.col("rank") <= min(query.n, len(predicted)))
    )
    lists = ranked.select("user", "rank", "item", "prediction", "source")
    return catalogue.with_names(lists, ranked["position"].to_numpy())
