"""Add impressions, experiments, moving prices and schedules. Stored lists become impressions."""

import json
import math
import struct
from collections import Counter, defaultdict
from typing import Any
from zlib import crc32

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_LISTS = """
SELECT * FROM (
    SELECT project, "user", version, run, fair, "groups", (
        SELECT min("timestamp") FROM events
        WHERE events.project = old.project AND events."user" = old."user"
            AND events.version = old.version
    ) AS seconds FROM live_lists AS old WHERE run IN (SELECT id FROM runs)
) AS timed WHERE seconds BETWEEN 0 AND 4e9
"""


def upgrade() -> None:
    for column in (
        sa.Column("variant", sa.Text(), server_default="fair", nullable=False),
        sa.Column("keep_days", sa.Integer(), server_default="90", nullable=False),
        sa.Column("lost_lists", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("cron", sa.Text()),
        sa.Column("next_run", sa.DateTime()),
    ):
        op.add_column("projects", column)
    op.add_column("events", sa.Column("list", sa.Text()))
    whole, big, blob = sa.Integer(), sa.BigInteger(), sa.LargeBinary()
    key = {"project": whole, "day": whole, "source": whole, "version": big}
    labels = _table("labels", {"project": whole, "text": Id}, {"number": whole})
    op.create_index("ix_labels_number", "labels", ["project", "number"])
    impressions = _table(
        "impressions",
        {"project": whole, "day": whole, "hash": whole, "list": big},
        {"source": whole, "user": Id, "items": blob, "groups": sa.Text()},
        {"after": big},
    )
    sums = _table("daily_sums", key, {"lists": big, "logged": big, "exposure": blob})
    counts = {"users": big, "lists": big, "clicks": big, "rates": sa.Double()}
    _table("daily_groups", key | {"groups": Id}, counts)
    _table(
        "experiments",
        {"id": Id},
        {"project": whole, "arms": sa.JSON(), "created_at": sa.DateTime()},
        {"stopped_at": sa.DateTime(), "kept": sa.Text(), "result": sa.JSON()},
        owner=("project", "projects.number"),
    )
    _table("moved_prices", {"run": Id, "arm": Id}, {"content": blob}, owner=("run", "runs.id"))
    _convert(labels, impressions, sums)
    op.drop_table("live_lists")


def _table(name: str, key: Any, required: Any, optional: Any = None, owner: Any = None) -> sa.Table:
    return op.create_table(
        name,
        *(sa.Column(*column, nullable=False) for column in (key | required).items()),
        *(sa.Column(*column) for column in (optional or {}).items()),
        sa.PrimaryKeyConstraint(*key),
        *([sa.ForeignKeyConstraint(owner[:1], owner[1:], ondelete="CASCADE")] if owner else []),
        # Without a row id, SQLite keeps rows in the key's order, which suits only small ones.
        sqlite_with_rowid=name not in ("labels", "impressions"),
    )


def _convert(labels: sa.Table, impressions: sa.Table, sums: sa.Table) -> None:
    """Each list is dated by the first of the events that it was made for."""
    connection = op.get_bind()
    numbers: dict[tuple[int, str], int] = {}
    lists: Counter[Any] = Counter()
    exposure: dict[Any, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for part in connection.execute(sa.text(_LISTS)).partitions(5_000):
        rows = []
        for project, user, version, run, fair, groups, seconds in part:
            made_by = json.dumps(["before-0.3", run, "fair", None, None], separators=(",", ":"))
            texts = made_by, *map(str, json.loads(fair))
            source, *items = (numbers.setdefault((project, t), len(numbers) + 1) for t in texts)
            number, day = int(seconds * 1e3) << 21 | version % 2**21, int(seconds // 86_400)
            hashed = crc32(user.encode()) * 0x9E3779B1 % 2**32 >> 1
            packed = struct.pack(f"<{len(items)}i", *items)
            rows.append((project, day, hashed, number, source, user, packed, groups, None))
            lists[project, day, source] += 1
            for rank, item in enumerate(items):
                exposure[project, day, source][item] += 1 / math.log2(rank + 2)
        _insert(impressions, rows)
    _insert(labels, [(*label, number) for label, number in numbers.items()])
    for key, count in lists.items():
        packed = b"".join(struct.pack("<id", *pair) for pair in exposure[key].items())
        _insert(sums, [(*key, 0, count, count, packed)])


def _insert(table: sa.Table, rows: list[Any]) -> None:
    op.bulk_insert(table, [dict(zip(table.c.keys(), row, strict=True)) for row in rows])
