"""A process that takes runs from the queue, one at a time, and rescues those of dead workers."""

import multiprocessing
import os
import secrets
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from multiprocessing.process import BaseProcess

import sqlalchemy as sa
from dbos import DBOS, DBOSPortableJSONSerializer

from equirec.service.core import Service
from equirec.service.data.impressions import expire
from equirec.service.errors import FAILURES, NotFound, configure_logs, log, log_failure
from equirec.service.runs import start_due_runs
from equirec.service.settings import Settings
from equirec.service.store import queue, runs
from equirec.service.store.connections import create_engine
from equirec.service.store.database import UNAVAILABLE
from equirec.service.store.tables import now, projects, sign_ins, workers
from equirec.service.training import execute_run

_CONNECTIONS = 4
_POLL_SECONDS = 0.25
_BEATS_A_TIMEOUT = 5
_PRUNE_SECONDS = 600
_PRUNED_AT_ONCE = 5_000


def work(settings: Settings) -> None:
    """Work until SIGTERM or SIGINT, or until the server that started this process is gone."""
    configure_logs()
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    if parent := multiprocessing.parent_process():
        _yield_to_requests()
        _spawn(lambda: _stop_with(parent, stop))
    service = Service(settings)
    service.migrate()
    worker = _Worker(service)
    worker.start(stop)
    while not stop.wait(1):  # On Windows, a wait without a timeout hears no signal.
        pass
    _spawn(worker.resign).join(timeout=3)
    # Training cannot be interrupted, and need not be: another worker starts the run again.
    os._exit(0)


def _yield_to_requests() -> None:
    # Windows has no such call, and a sandbox may forbid it.
    with suppress(AttributeError, OSError):
        os.nice(10)


def _stop_with(parent: BaseProcess, stop: threading.Event) -> None:
    parent.join()
    stop.set()


def _spawn(task: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=task, daemon=True)
    thread.start()
    return thread


class _Worker:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._id = secrets.token_hex(8)
        self._timeout = service.settings.worker_timeout
        self._silences: dict[str, tuple[datetime, int]] = {}

    def start(self, stop: threading.Event) -> None:
        DBOS(
            config={
                "name": queue.APPLICATION,
                "system_database_engine": create_engine(self._service.database.url, _CONNECTIONS),
                "application_version": queue.VERSION,
                "executor_id": self._id,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,  # It would need a session of its own.
                "run_migrations": False,
                "log_level": "ERROR",
            }
        )
        DBOS.workflow(name=queue.WORKFLOW)(lambda run_id: execute_run(self._service, run_id))
        self._beat()
        DBOS.launch()
        DBOS.register_queue(queue.QUEUE, worker_concurrency=1, polling_interval_sec=_POLL_SECONDS)
        _spawn(lambda: self._repeat(self._watch, self._timeout / _BEATS_A_TIMEOUT, stop))
        _spawn(lambda: self._repeat(self._prune, _PRUNE_SECONDS, stop))
        _spawn(lambda: self._repeat(lambda: start_due_runs(self._service), 1, stop))
        log.info("worker=%s ready", self._id)

    def resign(self) -> None:
        """Hand back the run in progress, without counting it as a crash."""
        with self._service.database.write() as connection:
            connection.execute(workers.delete().where(workers.c.id == self._id))
        for job in DBOS.list_workflows(status="PENDING", executor_id=self._id):
            with suppress(NotFound), self._service.database.write() as connection:
                run = runs.lock_run(connection, queue.run_of(job.workflow_id))
                if run.status == "running":
                    runs.update_run(connection, run.id, attempt=run.attempt - 1, stage="Waiting")

    def _repeat(self, task: Callable[[], None], seconds: float, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                task()
            except UNAVAILABLE:
                # Nobody could beat, so everybody gets a full timeout to be heard again.
                self._silences = {}
            except FAILURES as error:
                log_failure(f"worker={self._id}", error)
            stop.wait(seconds)

    def _prune(self) -> None:
        """Sign-ins that ended, with any file that they left; old lists; and finished jobs."""
        with self._service.database.write() as connection:
            connection.execute(sign_ins.delete().where(sign_ins.c.expires_at < now()))
            project_ids = connection.scalars(sa.select(projects.c.id)).all()
        for project_id in project_ids:
            with suppress(NotFound):
                expire(self._service, project_id)
        jobs = DBOS.list_workflows(status="SUCCESS", load_input=False, limit=_PRUNED_AT_ONCE)
        if jobs:
            DBOS.delete_workflows([job.workflow_id for job in jobs])

    def _beat(self) -> None:
        with self._service.database.write() as connection:
            beat = workers.update().where(workers.c.id == self._id).values(last_beat=now())
            if not connection.execute(beat).rowcount:
                connection.execute(workers.insert().values(id=self._id, last_beat=now()))

    def _watch(self) -> None:
        """DBOS recovers a worker's jobs when that worker restarts. Ours may never come back."""
        self._beat()
        jobs = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        alive = self._living_workers()
        for job in jobs:
            if job.executor_id not in alive:
                run_id = queue.run_of(job.workflow_id)
                log.warning("run=%s requeued: worker=%s is gone", run_id, job.executor_id)
                DBOS.resume_workflow(job.workflow_id, queue_name=queue.QUEUE)

    def _living_workers(self) -> set[str]:
        """Those who beat during our last few beats.

        Silence is counted in our own beats, so clocks need not agree, and a time in which nobody
        could write counts against nobody.
        """
        with self._service.database.read() as connection:
            beats = connection.execute(sa.select(workers)).all()
        earlier, self._silences = self._silences, {}
        for worker, beat in beats:
            last, silence = earlier.get(worker, (None, 0))
            self._silences[worker] = beat, silence + 1 if beat == last else 0
        dead = [w for w, (_, silence) in self._silences.items() if silence >= _BEATS_A_TIMEOUT]
        if dead:
            with self._service.database.write() as connection:
                connection.execute(workers.delete().where(workers.c.id.in_(dead)))
        return self._silences.keys() - dead
