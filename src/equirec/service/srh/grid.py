"""A project as members × items, which is how the library addresses it."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import sqlalchemy as sa

from equirec.arrays import Floats, Ints
from equirec.data.dataset import Tags
from equirec.data.ratings import Ratings
from equirec.errors import TooLargeError
from equirec.service.srh.resources.accounts import MEMBERS
from equirec.service.srh.resources.catalogue import WITHDRAWN
from equirec.service.srh.resources.ratings import SKIPS
from equirec.service.srh.tables import item_tags, items, raters, recommendations
from equirec.service.srh.transaction import find_project
from equirec.service.store import tables as core
from equirec.service.store.bulk import read_frame

MAX_ROWS = 2_000_000
"""Members × items × the matrices that a run stores."""


@dataclass(frozen=True, eq=False)
class Grid:
    """`members` and `items` are ascending ids. What it reads leaves out former members."""

    project: sa.Row
    members: Ints
    items: Ints
    withdrawn: Ints

    @classmethod
    def read(cls, connection: sa.Connection, project_id: int) -> "Grid":
        own_items = items_of(project_id)
        queries = MEMBERS.targets(project_id), own_items, own_items.where(items.c.id.in_(WITHDRAWN))
        ids = (read_frame(connection, query).to_series().sort().to_numpy() for query in queries)
        return cls(find_project(connection, project_id), *ids)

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

    def open_pairs(self, rated: Ratings) -> tuple[Ints, Ints]:
        """The rows and columns of what may be recommended: unrated, and not withdrawn."""
        is_open = np.tile(~np.isin(self.items, self.withdrawn), (len(self.members), 1))
        is_open[rated.users, rated.items] = False
        rows, columns = np.nonzero(is_open)
        return rows.astype(np.int32), columns.astype(np.int32)

    def with_keys(self, connection: sa.Connection, pairs: pl.DataFrame) -> pl.DataFrame:
        """Add the `user` and `item` under /v1 to pairs of `evaluator_id` and `item_id`."""
        for keys in self._keys(connection):
            pairs = pairs.join(keys, on=keys.columns[1], maintain_order="left")
        return pairs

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
        query = sa.select(*table.c["user", "item", "rating"]).filter_by(project=self.project.number)
        users, own_items = self._keys(connection)
        joined = read_frame(connection, query).join(users, on="user").join(own_items, on="item")
        return joined.select(evaluatorId="evaluator_id", itemId="item_id", score="rating")

    def _keys(self, connection: sa.Connection) -> list[pl.DataFrame]:
        """The project's users and its items: each one's id under /v1, and its id here."""
        sides = raters.c["user", "evaluator_id"], (items.c.item, items.c.id.label("item_id"))
        own = {"project": self.project.number}
        return [read_frame(connection, sa.select(*side).filter_by(**own)) for side in sides]

    def _placed(self, cells: pl.DataFrame) -> Ratings:
        """From the columns evaluator, item and value."""
        evaluators, cell_items, values = (c.to_numpy() for c in cells.sort(cells.columns[:2]))
        kept = np.isin(evaluators, self.members)
        rows = np.searchsorted(self.members, evaluators[kept]).astype(np.int32)
        columns = np.searchsorted(self.items, cell_items[kept]).astype(np.int32)
        return Ratings(rows, columns, values[kept], *self.shape)


def items_of(project_id: int) -> sa.Select:
    return sa.select(items.c.id).filter_by(project_id=project_id)
