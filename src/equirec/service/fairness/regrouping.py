"""Groups for feedback whose run did not form them: another grouping, or a run from long ago."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl
import sqlalchemy as sa

from equirec.data.ids import positions
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.groups.forming import Groups, form_groups
from equirec.groups.specs import ColumnRule
from equirec.reading.values.numbers import LARGEST
from equirec.service.data.snapshot import read_snapshot
from equirec.service.store import attributes
from equirec.service.store.projects import Project
from equirec.service.store.reading import known_ratings
from equirec.service.store.runs import Run

_ANY_SCALE = (-LARGEST, LARGEST)
_COLUMNS = ("user", "item", "rating", "timestamp")


def regroup(
    connection: sa.Connection, project: Project, spec: str, rows: pl.DataFrame, first: Run
) -> tuple[Groups, pl.Series]:
    """The groups, and each row's, by today's attributes and the ratings that `first` saw.

    A user who came later is placed by what they had rated before their first feedback, so no
    rating that arrives afterwards moves anyone.
    """
    snapshot = read_snapshot(connection, project.id, ratings=rows.select(_COLUMNS))
    # Groups by attribute need the feedback alone, which spares reading every rating.
    with suppress(InputError):
        data = snapshot.dataset(_ANY_SCALE)
        groups = form_groups(spec, data, data.ratings)
        if all(isinstance(rule, ColumnRule) for rule in groups.rules):
            return groups, _names(groups, rows, data.item_ids if groups.of_items else data.user_ids)

    ratings = known_ratings(connection, project)
    data = replace(snapshot, ratings=ratings).dataset(_ANY_SCALE)
    early = ratings.filter(pl.col("version") <= (first.data_version or 0))
    early = (early if len(early) else ratings).unique(("user", "item"), keep="last")
    early = early.select(
        "rating",
        user=positions(early["user"], data.user_ids),
        item=positions(early["item"], data.item_ids),
    ).sort("user", "item")
    users, items, values = (early[name].to_numpy(writable=True) for name in _COLUMNS[:3])
    seen = Ratings(users, items, values, len(data.user_ids), len(data.item_ids))
    groups = form_groups(spec, data, seen, first.options["seed"])
    if groups.of_items:
        return groups, _names(groups, rows, data.item_ids)

    later = rows.filter(seen.user_counts[positions(rows["user"], data.user_ids)] == 0)
    later = later.group_by("user").agg(since=pl.col("version").min())
    before = pl.col("rating").filter(pl.col("version") < pl.col("since"))
    later = later.join(ratings, on="user").group_by("user").agg(before)
    later = later.join(snapshot.users, on="user").select("user", "rating", "attributes")
    codes = groups.codes.copy()
    codes[positions(later["user"], data.user_ids)] = [
        groups.place(user, attributes.as_texts(described), np.array(given))
        for user, given, described in later.iter_rows()
    ]
    return groups, _names(replace(groups, codes=codes), rows, data.user_ids)


def _names(groups: Groups, rows: pl.DataFrame, ids: pl.Series) -> pl.Series:
    codes = groups.codes[positions(rows["item" if groups.of_items else "user"], ids)]
    return pl.Series([*groups.names, None], dtype=pl.String).gather(codes)
