"""A project as members × items, which is how the library addresses it."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import sqlalchemy as sa

from equirec.arrays import Floats, Ints
from equirec.data.dataset import Tags
from equirec.data.ratings import Ratings
from equirec.errors import TooLargeError
from equirec.service.store import tables as core
from equirec.service.store.bulk import read_frame
from equirec.srh.resources.links import MEMBERS
from equirec.srh.resources.ratings import SKIPS
from equirec.srh.settings import MAX_ROWS
from equirec.srh.tables import item_tags, items, raters, recommendations
from equirec.srh.transaction import find_project


@dataclass(frozen=True, eq=False)
class Grid:
    """`members` and `items` are ascending ids. What it reads leaves out former members."""

    project: sa.Row
    members: Ints
    items: Ints

    @classmethod
    def read(cls, connection: sa.Connection, project_id: int) -> "Grid":
        members, own_items = (
            read_frame(connection, query).to_series().sort().to_numpy()
            for query in (MEMBERS.targets(project_id), items_of(project_id))
        )
        return cls(find_project(connection, project_id), members, own_items)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.members), len(self.items)

    def require_fits(self, matrices: int = 1) -> None:
        members, n_items = self.shape
        if (rows := members * n_items * matrices) > MAX_ROWS:
            raise TooLargeError(
                f"{members:,} members and {n_items:,} items need up to {rows:,} rows, and the "
                f"limit is {MAX_ROWS:,}. Use POST /v1/projects/{self.project.key}/runs, which "
                "stores a model instead of rows."
            )

    def ratings(self, connection: sa.Connection, *, with_skips: bool) -> Ratings:
        rated = self._scores(connection, core.ratings)
        if with_skips:
            skipped = SKIPS.where(SKIPS.selected_columns.itemId.in_(items_of(self.project.id)))
            rated = pl.concat([rated, read_frame(connection, skipped)])
        return self._placed(rated.unique(("evaluatorId", "itemId"), keep="first"))

    def feedback(self, connection: sa.Connection) -> Ratings:
        return self._placed(self._scores(connection, core.feedback))

    def weights(self, connection: sa.Connection, matrix: sa.Row) -> Floats:
        """NaN where the matrix holds no recommendation."""
        stored = sa.select(*recommendations.c["evaluator_id", "item_id", "weight"])
        stored = stored.where(recommendations.c.id.between(matrix.first_id, matrix.last_id))
        cells, weights = self._placed(read_frame(connection, stored)), np.full(self.shape, np.nan)
        weights[cells.users, cells.items] = cells.values
        return weights

    def tags(self, connection: sa.Connection) -> Tags:
        links = item_tags.select().where(item_tags.c.item_id.in_(items_of(self.project.id)))
        tagged, tag_ids = read_frame(connection, links).sort("item_id", "tag_id")
        names, codes = np.unique(tag_ids.to_numpy(), return_inverse=True)
        starts = np.append(np.searchsorted(tagged.to_numpy(), self.items), len(tagged))
        return Tags(tuple(map(str, names)), starts, codes.astype(np.int32))

    def _scores(self, connection: sa.Connection, table: sa.Table) -> pl.DataFrame:
        # Polars joins these several times faster than SQLite does.
        scores, users, own_items = (
            read_frame(connection, sa.select(*part.c[names]).filter_by(project=self.project.number))
            for part, names in (
                (table, ("user", "item", "rating")),
                (raters, ("user", "evaluator_id")),
                (items, ("item", "id")),
            )
        )
        joined = scores.join(users, on="user").join(own_items, on="item")
        return joined.select(evaluatorId="evaluator_id", itemId="id", score="rating")

    def _placed(self, cells: pl.DataFrame) -> Ratings:
        """From the columns evaluator, item and value."""
        evaluators, cell_items, values = (c.to_numpy() for c in cells.sort(cells.columns[:2]))
        kept = np.isin(evaluators, self.members)
        rows = np.searchsorted(self.members, evaluators[kept]).astype(np.int32)
        columns = np.searchsorted(self.items, cell_items[kept]).astype(np.int32)
        return Ratings(rows, columns, values[kept], *self.shape)


def items_of(project_id: int) -> sa.Select:
    return sa.select(items.c.id).filter_by(project_id=project_id)
