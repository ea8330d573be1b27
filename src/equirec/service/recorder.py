"""Takes each list that is served into the log and the prices, off the request's path."""

import itertools
import secrets
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from equirec.evaluation.lists.log import discounts_of
from equirec.service.errors import FAILURES, NotFound, log_failure
from equirec.service.live_models import LiveModel, groups_of
from equirec.service.store.database import UNAVAILABLE, Database, is_passing
from equirec.service.store.experiments import read_prices, write_prices
from equirec.service.store.ids import stored_id
from equirec.service.store.impressions import SERIAL_BITS, as_frame, list_id, put_impressions
from equirec.service.store.projects import lock_project
from equirec.service.store.runs import get_run
from equirec.service.store.tables import projects
from equirec.service.store.writing import stamp

_FLUSH_SECONDS = 0.5
_RETRY_SECONDS = 30
_LISTS_A_STEP = 100
_MOST_WAITING = 200_000


class Impression(NamedTuple):
    """Its ids are in their stored form."""

    list: int
    user: str
    items: Sequence[str]
    placement: str | None
    after: int | None
    live: LiveModel


def _by_source(impressions: Iterable[Impression]) -> Iterable[list[Impression]]:
    batches = defaultdict(list)
    for each in impressions:
        batches[each.live.source].append(each)
    return batches.values()


class _Lane:
    """A project's lists, and a thread of its own: another project may be locked for long.

    Both last only while lists wait, since a process may never hear of a project's deletion.
    """

    def __init__(self) -> None:
        self.unwritten: dict[int, Impression] = {}
        """By id, until the database has them."""
        self.unpriced: deque[Impression] = deque(maxlen=_MOST_WAITING)
        self.thread = ThreadPoolExecutor(1, "equirec-log")


class Recorder:
    def __init__(self, database: Database) -> None:
        self.counts: Counter[str] = Counter(written=0, lost=0)
        self._database = database
        self._lanes: dict[str, _Lane] = {}
        self._entering = threading.Lock()
        """Keeps a list out of a lane that is ending."""
        self._lost: Counter[int] = Counter()
        """By project, until the database can be told."""
        self._serials = itertools.count(secrets.randbits(SERIAL_BITS))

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
        project = live.project.id
        with self._entering:
            lane = self._lanes.get(project) or self._lanes.setdefault(project, _Lane())
            if len(lane.unwritten) < _MOST_WAITING:
                lane.unwritten[number] = impression
            else:
                self._lose([impression])
            if live.traffic:
                lane.unpriced.append(impression)
                if len(lane.unpriced) == _LISTS_A_STEP:
                    lane.thread.submit(self._price, lane)
        return number

    def waiting(self, project_id: str, number: int) -> Impression | None:
        """One of this process's lists, unless the log has it by now."""
        return lane.unwritten.get(number) if (lane := self._lanes.get(project_id)) else None

    def work_until(self, stop: threading.Event) -> None:
        while not stop.wait(_FLUSH_SECONDS):
            self._start()

    def flush(self, project_id: str | None = None) -> None:
        """Write what waits: of one project, or of all."""
        wait(self._start(project_id))

    def catch_up(self, project_id: str) -> None:
        """Lets a reader of the log find their own lists, unless a long write holds those up."""
        wait(self._start(project_id), _FLUSH_SECONDS * 4)

    def lost(self, project_number: int) -> int:
        return self._lost[project_number]

    def _start(self, project_id: str | None = None) -> list[Future[None]]:
        lanes = (each for each in self._lanes.copy().items() if project_id in (None, each[0]))
        return [lane.thread.submit(self._drain, key, lane) for key, lane in lanes]

    def _drain(self, project_id: str, lane: _Lane) -> None:
        self._price(lane)
        for batch in _by_source(lane.unwritten.copy().values()):
            try:
                with suppress(NotFound):  # The project has been deleted or emptied.
                    self._write(batch)
            except FAILURES as error:
                batch = self._give_up(batch, error)
            for each in batch:
                del lane.unwritten[each.list]
        with self._entering:
            if self._lanes.get(project_id) is lane and not (lane.unwritten or lane.unpriced):
                del self._lanes[project_id]

    def _price(self, lane: _Lane) -> None:
        for batch in _by_source(lane.unpriced.popleft() for _ in range(len(lane.unpriced))):
            with suppress(*FAILURES):
                self._move_prices(batch)

    def _write(self, batch: list[Impression]) -> None:
        live = batch[-1].live
        frame = as_frame(batch, live.source)
        with self._database.write() as connection:
            lost = self._lost[live.project.number]
            lost_lists = projects.c.lost_lists + lost
            project = lock_project(connection, live.project.id, lost_lists=lost_lists)
            get_run(connection, live.run.id)
            # Groups of items say nothing of a list, and lists of ratings are not judged.
            if project.kind == "interactions":
                frame = frame.with_columns(groups_of(connection, project, live.model, frame))
            written, _ = put_impressions(connection, project, frame, batch[0].live.project.version)
        self._lost[project.number] -= lost
        self.counts["written"] += written

    def _give_up(self, batch: list[Impression], error: BaseException) -> list[Impression]:
        """Those that are lost. The others are tried again."""
        may_pass = isinstance(error, UNAVAILABLE) and is_passing(error)
        oldest = list_id(time.time() - _RETRY_SECONDS, 0) if may_pass else np.inf
        if lost := [each for each in batch if each.list < oldest]:
            self._lose(lost)
            log_failure(f"lost_impressions={len(lost)}", error)
        return lost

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
