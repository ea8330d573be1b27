"""The groupings that a form offers. Any other can be typed."""

import polars as pl

from equirec.groups.specs import spec_for
from equirec.service.console.visit import Visit
from equirec.service.data.frames import as_table
from equirec.service.settings import MAX_PAGE
from equirec.service.store.reading import all_rows, list_rows

_MOST_OFFERED = 12
_MOST_READ = 10_000
_WITHOUT_ATTRIBUTES = {
    "95-5": "The most active 5% against the rest",
    "clusters:4": "Four clusters of habits",
}


def groupings(visit: Visit) -> dict[str, str]:
    """Each grouping, with a few words on its groups: the users' attributes come first."""
    with visit.reading() as (connection, project):
        stored = all_rows(connection, project, "users")
    described = stored.drop_nulls("attributes")
    if len(described) > _MOST_READ:
        described = described.sample(_MOST_READ, seed=0)
    offered = {}
    for column in as_table(described).drop("user"):
        if column.drop_nulls().n_unique() > 1 and (spec := spec_for(column)):
            offered[spec] = (
                _values(column) if spec == column.name else "Cut into ranges of about equal size"
            )
    return dict(list(offered.items())[:_MOST_OFFERED]) | _WITHOUT_ATTRIBUTES


def provider_columns(visit: Visit) -> list[str]:
    """The attributes that the first items have, any of which may name their providers."""
    with visit.reading() as (connection, project):
        rows = list_rows(connection, project, "items", MAX_PAGE).data
    return list(dict.fromkeys(name for row in rows for name in row["attributes"]))[:_MOST_OFFERED]


def _values(column: pl.Series) -> str:
    values = column.drop_nulls().unique().sort()
    return ", ".join(values.head(4)) + (f" and {len(values) - 4} more" if len(values) > 4 else "")
