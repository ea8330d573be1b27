"""Takes each list that is served into the log and the prices, off the request's path."""

import itertools
import secrets
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from equirec.evaluation.lists.log import discounts_of
from equirec.service.errors import FAILURES, NotFound, log_failure
from equirec.service.live_models import LiveModel, groups_of
from equirec.service.store.database import UNAVAILABLE, Database, is_passing
from equirec.service.store.experiments import read_prices, write_prices
from equirec.service.store.ids import stored_id
from equirec.service.store.impressions import SERIAL_BITS, list_id, put_impressions
from equirec.service.store.projects import lock_project
from equirec.service.store.runs import get_run
from equirec.service.store.tables import projects
from equirec.service.store.writing import stamp

_FLUSH_SECONDS = 0.5
_RETRY_SECONDS = 30
_LISTS_A_STEP = 100
_MOST_WAITING = 200_000
_SCHEMA: Any = {"list": pl.Int64, "user": pl.String, "items": pl.List(pl.String)}
_SCHEMA |= {"placement": pl.String, "after": pl.Int64}


class Impression(NamedTuple):
    """Its ids are in their stored form."""

    list: int
    user: str
    items: Sequence[str]
    placement: str | None
    after: int | None
    live: LiveModel


class Recorder:
    def __init__(self, database: Database) -> None:
        self.counts: Counter[str] = Counter(written=0, lost=0)
        self._database = database
        self._unwritten: deque[Impression] = deque()
        self._unpriced: deque[Impression] = deque(maxlen=_MOST_WAITING)
        self._lost: Counter[int] = Counter()
        """By project, until the database can be told."""
        self._serials = itertools.count(secrets.randbits(SERIAL_BITS))
        self._wake, self._turn = threading.Event(), threading.Lock()
        self._flusher = ThreadPoolExecutor(1, "equirec-log")

    def record(
        self,
        live: LiveModel,
        user: str,
        items: Sequence[str],
        placement: str | None = None,
        after: int | None = None,
        at: float | None = None,
    ) -> int:
        """Never waits and never fails. Returns the list's id."""
        number = list_id(at or time.time(), next(self._serials))
        impression = Impression(number, stored_id(user), items, placement, after, live)
        if len(self._unwritten) < _MOST_WAITING:
            self._unwritten.append(impression)
        else:
            self._lose([impression])
        if live.traffic:
            self._unpriced.append(impression)
            if len(self._unpriced) == _LISTS_A_STEP:
                self._wake.set()
        return number

    def work_until(self, stop: threading.Event) -> None:
        due = time.monotonic()
        while not stop.is_set():
            if time.monotonic() >= due:
                due = time.monotonic() + _FLUSH_SECONDS
                self.flush()
            self._wake.wait(due - time.monotonic())
            self._wake.clear()
            self._drain(self._unpriced, self._move_prices)

    def flush(self) -> None:
        """Write what waits."""
        self._drain(self._unpriced, self._move_prices)
        self._drain(self._unwritten, self._write)

    def catch_up(self) -> None:
        """Lets a reader of the log find their own lists, unless a long write holds those up."""
        wait([self._flusher.submit(self.flush)], _FLUSH_SECONDS * 4)

    def lost(self, project_number: int) -> int:
        return self._lost[project_number]

    def _drain(self, waiting: deque[Impression], work: Callable[[list[Impression]], None]) -> None:
        with self._turn:
            batches = defaultdict(list)
            for _ in range(len(waiting)):
                impression = waiting.popleft()
                batches[impression.live.source].append(impression)
            for batch in batches.values():
                try:
                    with suppress(NotFound):  # The project has been deleted or emptied.
                        work(batch)
                except FAILURES as error:
                    if waiting is self._unwritten:
                        self._retry_or_lose(batch, error)

    def _write(self, batch: list[Impression]) -> None:
        live = batch[-1].live
        frame = pl.DataFrame(dict(zip(_SCHEMA, zip(*batch, strict=True), strict=False)), _SCHEMA)
        source = {name: pl.lit(text, pl.String) for name, text in live.source._asdict().items()}
        del source["placement"]
        with self._database.write() as connection:
            lost = self._lost[live.project.number]
            project = lock_project(
                connection, live.project.id, lost_lists=projects.c.lost_lists + lost
            )
            get_run(connection, live.run.id)
            # Groups of items say nothing of a list, and lists of ratings are not judged.
            is_judged = project.kind == "interactions"
            groups = (
                groups_of(connection, project, live.model, frame) if is_judged else pl.lit("{}")
            )
            frame = frame.with_columns(groups=groups, **source)
            written, _ = put_impressions(connection, project, frame, batch[0].live.project.version)
        self._lost[project.number] -= lost
        self.counts["written"] += written

    def _retry_or_lose(self, batch: list[Impression], error: BaseException) -> None:
        may_pass = isinstance(error, UNAVAILABLE) and is_passing(error)
        oldest = list_id(time.time() - _RETRY_SECONDS, 0) if may_pass else np.inf
        self._unwritten.extendleft(each for each in batch[::-1] if each.list >= oldest)
        if lost := [each for each in batch if each.list < oldest]:
            self._lose(lost)
            log_failure(f"lost_impressions={len(lost)}", error)

    def _lose(self, batch: list[Impression]) -> None:
        self.counts["lost"] += len(batch)
        self._lost[batch[0].live.project.number] += len(batch)

    def _move_prices(self, batch: list[Impression]) -> None:
        """Each process adds its own steps to the stored prices, and all then read those."""
        live = batch[-1].live
        assert live.traffic is not None
        known = live.model.trained.catalogue.item_positions
        items = np.array([known[item] for each in batch for item in each.items], np.int32)
        live.traffic.add(items, discounts_of(np.array([len(b.items) for b in batch])), len(batch))
        if (moved := live.traffic.moved(live.prices, live.model._unavailable)) is None:
            return
        with self._database.write() as connection:
            project = lock_project(connection, live.project.id)
            stored = read_prices(connection, live.run.id, live.arm_key)
            prices = moved if stored is None else (stored + moved - live.prices).clip(0)
            write_prices(connection, live.run.id, live.arm_key, prices)
            stamp(connection, project, "items_version")
