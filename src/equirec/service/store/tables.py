"""The schema. A change here needs a migration; a test compares the two."""

import json
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from equirec.errors import EquirecError, Option

metadata = sa.MetaData()

# Byte order on both databases, which is also the cheapest for an index.
Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


class Instant(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so neither database is asked to."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Any) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Failure(sa.TypeDecorator[EquirecError]):
    """An error as its parts, so that the API and the console can each word its options."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: EquirecError | None, dialect: Any) -> str | None:
        return json.dumps(value.args, default=str) if value else None

    def process_result_value(self, value: str | None, dialect: Any) -> EquirecError | None:
        parts = [Option(*p) if isinstance(p, list) else p for p in json.loads(value or "[]")]
        return EquirecError(*parts) if parts else None


def now() -> datetime:
    return datetime.now(UTC)


def _owner(column: str, target: str, **options: Any) -> sa.Column[Any]:
    return sa.Column(column, sa.ForeignKey(target, ondelete="CASCADE"), **options)


def required(name: str, kind: Any = sa.Text, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _key(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True) for name, kind in kinds.items()]


def _of_project(name: str, *parts: Any, **options: Any) -> sa.Table:
    """Its key starts with a project, and its rows are deleted with that project."""
    project = _owner("project", "projects.number", primary_key=True)
    return sa.Table(name, metadata, project, *parts, **options)


def _of_run(name: str, *parts: Any) -> sa.Table:
    """Its key starts with a run, and its rows are deleted with that run."""
    return sa.Table(name, metadata, _owner("run", "runs.id", primary_key=True), *parts)


def _counter(name: str) -> sa.Column[Any]:
    """A version or a count."""
    return required(name, sa.BigInteger, server_default="0")


def _content() -> sa.Column[Any]:
    return required("content", sa.LargeBinary)


def _rating_columns() -> list[sa.Column[Any]]:
    # No foreign keys: checking three for each row would triple the time of an upload.
    return [
        *_key(project=sa.Integer, user=Id, item=Id),
        required("rating", sa.Double),
        sa.Column("timestamp", sa.Double),
        _counter("version"),
    ]


# Every write to a project raises its `version`, and stamps the rows that it touches with it.
projects = sa.Table(
    "projects",
    metadata,
    *_key(number=sa.Integer),
    sa.Column("id", Id, nullable=False, unique=True),
    sa.Column("name", sa.Text),
    sa.Column("low", sa.Double),
    sa.Column("high", sa.Double),
    required("created_at", Instant),
    _counter("version"),
    _counter("items_version"),
    sa.Column("live_run", Id),
    sa.Column("is_synthetic", sa.Boolean),
    # The version at which ratings, feedback or events were last deleted.
    _counter("last_deletion"),
    # The run that was live before this one.
    sa.Column("previous_run", Id),
    required("kind", server_default="ratings"),
    # Its rows in these tables, which are too many to count at each request.
    *(_counter(f"n_{n}") for n in ("ratings", "feedback", "events")),
    # The versions at which a user was last erased, and an id last came in another spelling.
    _counter("last_erasure"),
    _counter("last_spelling"),
    # Types of event, with commas between them.
    *(sa.Column(name, sa.Text) for name in ("positive", "negative", "goal")),
    sa.Column("min_rating", sa.Double),
    # Which of the live run's lists are served. Only an experiment can choose the base's.
    required("variant", server_default="fair"),
    required("keep_days", sa.Integer, server_default="90"),
    _counter("lost_lists"),
    sa.Column("cron", sa.Text),
    sa.Column("next_run", Instant),
    sqlite_autoincrement=True,
)

# `attributes` and `tags` are JSON text, and null until they are first given.
# `spelling` is the id as its caller writes it, unless that is the stored form.
users = _of_project(
    "users",
    *_key(user=Id),
    sa.Column("attributes", sa.Text),
    _counter("version"),
    # The version of their first rating or feedback. No run that read earlier data holds them.
    sa.Column("first_rated", sa.BigInteger),
    sa.Column("spelling", sa.Text),
    sqlite_with_rowid=False,
)

items = _of_project(
    "items",
    *_key(item=Id),
    sa.Column("name", sa.Text),
    sa.Column("tags", sa.Text),
    sa.Column("attributes", sa.Text),
    sa.Column("available", sa.Boolean),
    _counter("version"),
    sa.Column("spelling", sa.Text),
    sa.Index("ix_items_version", "project", "version"),
    sqlite_with_rowid=False,
)

# It tells a process which items to drop, without reading all that remain.
deleted_items = _of_project("deleted_items", *_key(version=sa.BigInteger), required("item", Id))

ratings = sa.Table("ratings", metadata, *_rating_columns(), sqlite_with_rowid=False)

# Such rows date from before groups were kept, and every start looks for them.
_UNGROUPED = sa.text('"groups" IS NULL AND run IS NOT NULL')

feedback = sa.Table(
    "feedback",
    metadata,
    *_rating_columns(),
    sa.Column("received", sa.BigInteger),
    sa.Column("run", Id),
    sa.Column("base", sa.Double),
    sa.Column("prediction", sa.Double),
    sa.Column("unseen", sa.Boolean),
    # JSON text: by each of the run's groupings, the pair's group when it was predicted, or null.
    sa.Column("groups", sa.Text),
    sa.Index("ix_feedback_ungrouped", "run", sqlite_where=_UNGROUPED, postgresql_where=_UNGROUPED),
    sqlite_with_rowid=False,
)

# An event that came without a time has that of its arrival.
events = sa.Table(
    "events",
    metadata,
    *_key(project=sa.Integer, user=Id, item=Id, timestamp=sa.Double),
    sa.Column("type", Id, primary_key=True, server_default="interaction"),
    required("count", sa.Double),
    # The `Effect` that its type had when it came.
    required("effect", sa.Integer, server_default="1"),
    sa.Column("list", sa.Text),
    _counter("version"),
    sqlite_with_rowid=False,
)

# A number for each item that a list has held, and for each source of lists, keeps the log small.
labels = sa.Table(
    "labels",
    metadata,
    *_key(project=sa.Integer, text=Id),
    required("number", sa.Integer),
    sa.Index("ix_labels_number", "project", "number"),
    sqlite_with_rowid=False,
)

# By day, so that writes and expiry each touch one end; and then by the user's `hash`.
# `items` are labels of four bytes, and `after` is the list whose next page this is.
impressions = sa.Table(
    "impressions",
    metadata,
    *_key(project=sa.Integer, day=sa.Integer, hash=sa.Integer, list=sa.BigInteger),
    required("source", sa.Integer),
    required("user", Id),
    required("items", sa.LargeBinary),
    required("groups"),
    sa.Column("after", sa.BigInteger),
    sqlite_with_rowid=False,
)

# A day's rows add up to its `lists`, those that are still `logged`, and each label's exposure.
daily_sums = sa.Table(
    "daily_sums",
    metadata,
    *_key(project=sa.Integer, day=sa.Integer, source=sa.Integer, version=sa.BigInteger),
    *(required(name, sa.BigInteger) for name in ("lists", "logged")),
    required("exposure", sa.LargeBinary),
)

# What is left of expired lists. `rates` is the sum of the users' click rates.
daily_groups = sa.Table(
    "daily_groups",
    metadata,
    *_key(project=sa.Integer, day=sa.Integer, source=sa.Integer, version=sa.BigInteger, groups=Id),
    *(required(name, sa.BigInteger) for name in ("users", "lists", "clicks")),
    required("rates", sa.Double),
)

LOG = (labels, impressions, daily_sums, daily_groups)
ACTIVITY = (ratings, feedback, events)
"""The tables of what users did. They have no foreign keys, so each deletion must visit them."""

runs = sa.Table(
    "runs",
    metadata,
    *_key(number=sa.Integer),
    sa.Column("id", Id, nullable=False, unique=True),
    _owner("project", "projects.number", nullable=False, index=True),
    required("options", sa.JSON),
    required("activate", sa.Boolean),
    required("status", sa.Text),
    sa.Column("stage", sa.Text),
    required("progress", sa.Double, server_default="0"),
    required("attempt", sa.Integer, server_default="0"),
    sa.Column("error", Failure),
    sa.Column("held", sa.Text),
    sa.Column("verdict", sa.Text),
    sa.Column("ratings", sa.BigInteger),
    sa.Column("data_version", sa.BigInteger),
    required("revision", sa.Integer, server_default="0"),
    required("created_at", Instant),
    sa.Column("started_at", Instant),
    sa.Column("finished_at", Instant),
    sqlite_autoincrement=True,
)

experiments = sa.Table(
    "experiments",
    metadata,
    *_key(id=Id),
    _owner("project", "projects.number", nullable=False),
    required("arms", sa.JSON),
    required("created_at", Instant),
    sa.Column("stopped_at", Instant),
    sa.Column("kept", sa.Text),
    sa.Column("result", sa.JSON),
)

moved_prices = _of_run("moved_prices", *_key(arm=Id), _content())

# A report without what an erasure takes from it; or, until `is_split`, whole.
reports = _of_run("reports", required("is_split", sa.Boolean), required("content", sa.JSON))

# What a report says of one user; or, under the empty id, of its small groups.
report_patches = _of_run("report_patches", *_key(user=Id), _content())

# The file that a model's users share, in parts.
models = _of_run("models", *_key(part=sa.Integer), _content())

# All that a model holds of one user, who was at this `position` when it was stored.
# An early model can have a position for each spelling of their id.
model_users = _of_run("model_users", *_key(user=Id, position=sa.Integer), _content())

# Where a model's erased users were. It tells a process whom to drop, and keeps no id.
model_gaps = _of_run("model_gaps", *_key(position=sa.Integer))

# A deleted user whom a run in progress may have read.
erasures = _of_run("erasures", *_key(user=Id))

# A deleted user is served nothing, where an unknown user gets the fallback list.
deleted_users = _of_project(
    "deleted_users",
    *_key(digest=Id),
    _counter("version"),
    # Their rows up to this time are left out. Null once they are written to `users` again.
    sa.Column("until", sa.Double),
)

keys = sa.Table(
    "keys",
    metadata,
    *_key(id=Id),
    sa.Column("secret_digest", Id, nullable=False, unique=True),
    _owner("project", "projects.id"),
    required("role", sa.Text),
    sa.Column("name", sa.Text),
    required("configured", sa.Boolean),
    required("created_at", Instant),
    sa.Column("revoked_at", Instant),
)

# The console's cookies.
sign_ins = sa.Table(
    "sign_ins",
    metadata,
    *_key(digest=Id),
    _owner("key", "keys.id", nullable=False, index=True),
    required("expires_at", Instant),
)

# A file that the console has shown, in parts, until it is stored; then what became of its rows.
staged_files = sa.Table(
    "staged_files",
    metadata,
    _owner("sign_in", "sign_ins.digest", primary_key=True),
    *_key(id=Id, part=sa.Integer),
    _owner("project", "projects.number", nullable=False),
    required("is_stored", sa.Boolean),
    required("name"),
    _content(),
)

workers = sa.Table("workers", metadata, *_key(id=Id), required("last_beat", Instant))
