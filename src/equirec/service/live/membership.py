"""The groups that a run gave a pair. Feedback keeps them, so that its figures never move."""

import json
import re

import numpy as np
import polars as pl
import sqlalchemy as sa

from equirec.data.attributes import fold
from equirec.groups.forming import Groups
from equirec.service.store import attributes
from equirec.service.store.database import to_json
from equirec.service.store.histories import histories
from equirec.service.store.ids import stored_id
from equirec.service.store.projects import Project
from equirec.service.store.results.models import Model


def groups_of(
    connection: sa.Connection, project: Project, model: Model, pairs: pl.DataFrame
) -> pl.Series:
    """For each pair, JSON text: its group, or null, by each of the model's groupings."""
    by_spec = {
        groups.spec: _names(connection, project, model, groups, pairs) for groups in model.groupings
    }
    rows = list(zip(*by_spec.values(), strict=True))
    texts = {names: to_json(dict(zip(by_spec, names, strict=True))) for names in set(rows)}
    return pl.Series("groups", [texts[names] for names in rows], pl.String)


def with_kept_groups(rows: pl.DataFrame, spec: str) -> pl.DataFrame:
    """Add each row's `group` by `spec`, whether its `groups` has that (`is_kept`), and `origin`.

    `origin` is the run, where each run forms groups of its own under the same names.
    """
    kept = {
        text: name
        for text in rows["groups"].drop_nulls().unique()
        for own, name in json.loads(text).items()
        if spec_key(own) == spec_key(spec)
    }
    is_kept = pl.col("groups").is_in(list(kept)).fill_null(False)
    has_clusters = bool(re.search(r"(^|\+)clusters:", spec_key(spec)))
    return rows.with_columns(
        group=pl.col("groups").replace_strict(kept, default=None, return_dtype=pl.String),
        is_kept=is_kept,
        origin=pl.when(is_kept & pl.lit(has_clusters)).then("run"),
    )


def apart_by_origin(rows: pl.DataFrame) -> pl.Series:
    """`group`, with the run in each name if the rows hold several runs' clusters."""
    origin = (" of run " + pl.col("origin").str.head(8)).fill_null("")
    is_mixed = rows["origin"].n_unique() > 1
    return rows.select(pl.col("group") + origin).to_series() if is_mixed else rows["group"]


def spec_key(spec: str) -> str:
    """The form in which two spellings of a grouping are equal."""
    return fold(spec).replace(" ", "")


def _names(
    connection: sa.Connection,
    project: Project,
    model: Model,
    groups: Groups,
    pairs: pl.DataFrame,
) -> list[str | None]:
    catalogue = model.trained.catalogue
    ids = list(map(stored_id, pairs["item" if groups.of_items else "user"].to_list()))
    if groups.individual:
        return [*ids]
    positions = catalogue.item_positions if groups.of_items else catalogue.user_positions
    codes = {key: groups.codes[positions[key]] for key in set(ids) if positions[key] >= 0}
    if not groups.of_items:
        newcomers = [user for user in set(ids) if not model.knows(user)]
        for user, row in histories(connection, project, newcomers).items():
            given = row.items.items()
            values = np.array([v for item, v in given if catalogue.item_positions[item] >= 0])
            codes[user] = groups.place(user, attributes.as_texts(row.attributes), values)
    return [groups.names[codes[key]] if codes.get(key, -1) >= 0 else None for key in ids]
