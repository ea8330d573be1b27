"""The log of the lists that were shown, and its daily sums.

A frame of impressions has `list`, `user`, `items`, `groups`, `after` and the columns of a `Source`.
A list's id holds its time in milliseconds, and then 21 bits that tell it from others of that time.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import polars as pl
import sqlalchemy as sa

from equirec.arrays import Floats, Ints
from equirec.evaluation.lists.log import DAY, attribute, discounts_of
from equirec.service.store import bulk
from equirec.service.store.connections import to_json
from equirec.service.store.erased import admitted
from equirec.service.store.projects import Project
from equirec.service.store.reading import is_hit, matching
from equirec.service.store.tables import daily_sums, events, impressions, labels

SERIAL_BITS = 21
HASHES = 2**31
NOBODY = ""
"""The user of a list for a visitor who gave no id."""
_LISTS_AT_ONCE = 50_000
_MOST_PARTS = 32
_EXPOSURE = np.dtype([("item", "<i4"), ("exposure", "<f8")])
_SHOWN: Any = {"list": pl.Int64, "user": pl.String, "items": pl.List(pl.String)}
_SHOWN |= {"placement": pl.String, "after": pl.Int64}
TIME = pl.col("list") // 2**SERIAL_BITS * 1_000
"""In microseconds."""


class Source(NamedTuple):
    """What made a list, and where it was shown. Another ranker's has no run."""

    placement: str | None = None
    run: str | None = None
    variant: str | None = None
    experiment: str | None = None
    arm: str | None = None


def as_frame(lists: Sequence[Sequence[Any]], source: Source) -> pl.DataFrame:
    """Of one `source`, and in no group. Each has its id, user, items, placement and `after`."""
    columns = dict(zip(_SHOWN, zip(*lists, strict=True), strict=False))
    shared = {name: pl.lit(text, pl.String) for name, text in source._asdict().items()}
    del shared["placement"]
    return pl.DataFrame(columns, _SHOWN).with_columns(**shared, groups=pl.lit("{}"))


def list_id(seconds: float, serial: int) -> int:
    return int(seconds * 1_000 + 1e-3) << SERIAL_BITS | serial % 2**SERIAL_BITS


def user_hash(user: str) -> int:
    """It spreads users evenly, so that a range of hashes is a random sample of them."""
    return crc32(user.encode()) * 0x9E3779B1 % 2**32 >> 1 if user else -1


def put_impressions(
    connection: sa.Connection, project: Project, frame: pl.DataFrame, read_at: int | None = None
) -> tuple[int, int]:
    """Into a locked project. Counts the new ones, and those of erased users, which are left out."""
    rows = admitted(connection, project, frame.with_columns(timestamp=TIME / 1e6), read_at)
    if rows.is_empty():
        return 0, len(frame)
    sources = rows[list(Source._fields)].unique(maintain_order=True)
    texts = [to_json(source) for source in sources.rows()]
    listed = rows["items"].filter(rows["items"].list.len() > 0).explode()
    numbers = _numbers(connection, project, [*texts, *listed.unique()])
    numbered = listed.replace_strict(numbers, return_dtype=pl.Int32)
    packed = numbered.to_numpy().astype("<i4").tobytes()
    ends = (4 * rows["items"].list.len().cum_sum()).to_list()
    sources = sources.with_columns(source=pl.Series([numbers[text] for text in texts]))
    rows = rows.join(sources, on=Source._fields, nulls_equal=True, maintain_order="left").select(
        pl.col("list", "user", "source", "groups", "after"),
        day=TIME // DAY,
        hash=pl.Series([*map(user_hash, rows["user"])], dtype=pl.Int64),
        items=pl.Series([packed[a:b] for a, b in pairwise([0, *ends])]),
    )
    key, own = ["hash", "list"], {"project": project.number}
    new = rows.unique(key).sort("day", *key)
    written = bulk.insert_returning(connection, impressions, new, own, "DO NOTHING", key)
    new = new.filter(pl.Series([pair in written for pair in new[key].rows()]))
    _add_sums(connection, project, sums_of(new))
    return len(new), len(frame) - len(rows)


def _numbers(connection: sa.Connection, project: Project, texts: list[str]) -> dict[str, int]:
    query = sa.select(*labels.c["text", "number"]).filter_by(project=project.number)
    known: dict[str, int] = dict(bulk.rows_among(connection, query, labels.c.text, texts))
    if new := [text for text in dict.fromkeys(texts) if text not in known]:
        last = connection.scalar(query.with_only_columns(sa.func.max(labels.c.number))) or 0
        added = pl.DataFrame({"text": new}).with_row_index("number", last + 1)
        bulk.insert_frame(connection, labels, added, constants={"project": project.number})
        known.update(added["text", "number"].rows())
    return known


def read_labels(
    connection: sa.Connection, project: Project, numbers: Iterable[int] | None = None
) -> pl.DataFrame:
    """The `text` of each `number`: all, or these few."""
    query = sa.select(*labels.c["number", "text"]).filter_by(project=project.number)
    if numbers is not None:
        wanted: Any = sa.bindparam("numbers", [*numbers], expanding=True, literal_execute=True)
        query = query.where(labels.c.number.in_(wanted))
    return bulk.read_frame(connection, query)


def with_sources(connection: sa.Connection, project: Project, rows: pl.DataFrame) -> pl.DataFrame:
    """Add the columns that each row's `source` stands for."""
    known = read_labels(connection, project, rows["source"].unique()).rows()
    schema = {"source": pl.Int64} | dict.fromkeys(Source._fields, pl.String)
    sources = pl.DataFrame([[n, *json.loads(text)] for n, text in known], schema, orient="row")
    return rows.join(sources, on="source", maintain_order="left")


def unpacked(items: pl.Series) -> tuple[Ints, Ints]:
    """The labels in these stored lists, one after another, and each list's length."""
    lengths = items.bin.size().to_numpy().astype(np.int64) // 4
    return np.frombuffer(b"".join(items.to_list()), "<i4"), lengths


def sums_of(rows: pl.DataFrame) -> pl.DataFrame:
    """Stored impressions as rows of `daily_sums`."""
    parts = []
    for (day, source), own in rows["day", "source", "items"].group_by("day", "source"):
        items, lengths = unpacked(own["items"])
        exposure = _packed(np.bincount(items, discounts_of(lengths)))
        parts.append((day, source, len(own), len(own), exposure))
    return _as_sums(sorted(parts))


def exposure_in(sums: pl.DataFrame) -> Floats:
    """By label."""
    found: Any = np.frombuffer(b"".join(sums["exposure"].to_list()), _EXPOSURE)
    return np.bincount(found["item"], found["exposure"]).astype(np.float64)


def _packed(exposure: Any) -> bytes:
    items = np.flatnonzero(exposure)
    return np.rec.fromarrays([items, exposure[items]], dtype=_EXPOSURE).tobytes()


def _as_sums(rows: list[Any]) -> pl.DataFrame:
    schema = dict.fromkeys(("day", "source", "lists", "logged"), pl.Int64) | {"exposure": pl.Binary}
    return pl.DataFrame(rows, schema, orient="row")


def _add_sums(connection: sa.Connection, project: Project, parts: pl.DataFrame) -> None:
    """A day's sums can be large, so each write adds a part, and only many parts are joined."""
    bulk.insert_frame(connection, daily_sums, parts, constants=project.stamps)
    own = daily_sums.c.project == project.number, daily_sums.c.day.in_(parts["day"].unique())
    keys = sa.select(*daily_sums.c["day", "source"]).where(*own).group_by("day", "source")
    for day, source in connection.execute(keys.having(sa.func.count() > _MOST_PARTS)).all():
        many = daily_sums.delete().filter_by(project=project.number, day=day, source=source)
        counted = many.returning(*daily_sums.c["lists", "logged", "exposure"])
        found = bulk.read_frame(connection, counted)
        whole = day, source, *found["lists", "logged"].sum().row(0), _packed(exposure_in(found))
        bulk.insert_frame(connection, daily_sums, _as_sums([whole]), constants=project.stamps)


def count_logged(connection: sa.Connection, project: Project) -> pl.DataFrame:
    """How many lists the log holds, as `logged`, on each `day` that has any. Oldest first."""
    logged = sa.cast(sa.func.sum(daily_sums.c.logged), sa.BigInteger).label("logged")
    query = sa.select(daily_sums.c.day, logged).filter_by(project=project.number)
    return bulk.read_frame(connection, query.group_by("day").having(logged > 0).order_by("day"))


def of_users(connection: sa.Connection, project: Project, users: list[str]) -> Any:
    """The condition for these users' impressions, which looks each up on each day."""
    on_days = _among(project, count_logged(connection, project)["day"])
    return on_days & impressions.c.hash.in_(map(user_hash, users)) & impressions.c.user.in_(users)


def _among(project: Project, days: Iterable[int], hashes: range | None = None) -> Any:
    found = (impressions.c.project == project.number) & impressions.c.day.in_([*days])
    return found & impressions.c.hash.between(hashes[0], hashes[-1]) if hashes else found


def remove(
    connection: sa.Connection, project: Project, which: Any, is_erased: bool = True
) -> set[str]:
    """From a locked project, and name their users. The sums of exposure hold nobody, and stay."""
    gone = impressions.delete().where(which).returning(*impressions.c["day", "source", "user"])
    found = bulk.read_frame(connection, gone)
    counts = found.group_by("day", "source").len().rows()
    fewer = [(day, source, -n * is_erased, -n, b"") for day, source, n in counts]
    _add_sums(connection, project, _as_sums(fewer))
    return set(found["user"])


def in_steps(project: Project, days: Iterable[int], lists: int, share: float = 1) -> Iterator[Any]:
    """Conditions that together cover a `share` of the users on these days, which hold so many
    `lists`. Each has all of its users' lists, and few enough for memory.
    """
    ends = np.linspace(0, share * HASHES, 2 + int(share * lists) // _LISTS_AT_ONCE).astype(int)
    ends[0] = -1 if share == 1 else 0
    return (_among(project, days, range(*step)) for step in pairwise(ends))


def read_impressions(connection: sa.Connection, which: Any) -> pl.DataFrame:
    return bulk.read_frame(connection, sa.select(*[*impressions.c][1:]).where(which)).sort("list")


def read_tally(connection: sa.Connection, project: Project, which: Any) -> pl.DataFrame:
    """Stored impressions with their `time`, `places` and clicks."""
    rows = read_impressions(connection, which)
    items, lengths = unpacked(rows["items"])
    rows = rows.with_columns(pl.col("user").replace(NOBODY, None), time=TIME, places=lengths)
    first, last = (int(rows["time"].to_numpy()[at]) / 1e6 if len(rows) else 0 for at in (0, -1))
    is_own = (labels.c.project == events.c.project) & (labels.c.text == events.c.item)
    # One that names its list may come at any time after it.
    is_timely = events.c.timestamp.between(first - 1, last + DAY / 1e6) | events.c.list.is_not(None)
    item = sa.select(labels.c.number).where(is_own).scalar_subquery().label("item")
    query = sa.select(*events.c["user", "timestamp", "list"], item)
    theirs = matching(events, project), bulk.is_asked(events.c.user)
    query = query.where(*theirs, is_timely, is_hit(project))
    users = to_json(rows["user"].drop_nulls().unique().to_list())
    found = bulk.read_frame(connection, query.params(ids=users)).drop_nulls("item")
    time = (pl.col("timestamp") * 1e6).round().cast(pl.Int64)
    found = found.with_columns(pl.col("list").str.to_integer(base=16), time=time)
    return attribute(rows, items, found)
