"""One run, from the queue to its model. Repeating it after a crash is harmless."""

import itertools
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa

from equirec.api.fair import FairRecommender
from equirec.api.rerank import Reranker
from equirec.errors import EquirecError
from equirec.progress import Progress
from equirec.service.core import Service
from equirec.service.data.exports import read_snapshot
from equirec.service.errors import FAILURES, NotFound, log_failure
from equirec.service.settings import MAX_ATTEMPTS
from equirec.service.store import runs
from equirec.service.store.database import UNAVAILABLE, is_passing, reason_of
from equirec.service.store.models import SplitModel, drop_old_models, split_model, write_model
from equirec.service.store.projects import get_project, make_live
from equirec.service.store.reports import SplitReport, split_report, write_report
from equirec.service.store.runs import Run
from equirec.service.store.tables import now

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_PROGRESS_SECONDS = 0.5
_ATTEMPTS_A_WARNING = 60


class _Superseded(BaseException):
    """The run was cancelled, deleted or handed to another worker."""


def execute_run(service: Service, run_id: str) -> None:
    try:
        run = _record(service, lambda connection: _begin(connection, run_id))
        try:
            _train(service, run)
        except FAILURES as error:
            _record(service, partial(_fail, run, _reason(run, error)))
    except _Superseded:
        log.info("run=%s dropped", run_id)
    # Its notes of deleted users, and any old models, are deleted but may still be in the file.
    service.database.flush_deleted(patience=5)


def _train(service: Service, run: Run) -> None:
    log.info("run=%s project=%s attempt=%d started", run.id, run.project, run.attempt)
    if run.attempt > MAX_ATTEMPTS:
        raise EquirecError(f"{MAX_ATTEMPTS} workers died in this run, perhaps for lack of memory.")
    snapshot = _persist(service, lambda connection: read_snapshot(connection, run.project), False)
    data = snapshot.dataset()
    project = snapshot.project
    model_class = FairRecommender if project.kind == "ratings" else Reranker
    model = model_class(**run.options, title=project.name or project.id)
    model.fit(data, progress=_progress(service, run), scheduler=service.settings.scheduler)
    facts: dict[str, Any] = {"ratings": len(data.ratings), "data_version": project.version}
    erased: set[str] = set()
    while True:
        content = split_model(model), split_report(model.report)
        facts["verdict"] = model.report.verdict
        deleted = _persist(service, partial(_publish, service, run, content, facts, erased=erased))
        if not deleted:
            break
        model = model.without_users(sorted(deleted))
        erased |= deleted
    log.info("run=%s project=%s succeeded", run.id, run.project)


def _persist(
    service: Service,
    work: Callable[[sa.Connection], Result],
    write: bool = True,
    retries: Callable[[Exception], bool] = is_passing,
) -> Result:
    """Do `work` in a transaction, and again after each database error that `retries` accepts."""
    attempts = itertools.count()
    while True:
        try:
            with service.database.write() if write else service.database.read() as connection:
                return work(connection)
        except NotFound:
            raise _Superseded from None
        except UNAVAILABLE as error:
            if not retries(error):
                raise EquirecError(f"The database refused the run: {reason_of(error)}.") from None
            if next(attempts) % _ATTEMPTS_A_WARNING == 0:
                log.warning("A run waits for the database: %s", reason_of(error))
            time.sleep(1)


def _record(service: Service, work: Callable[[sa.Connection], Result]) -> Result:
    """A run's start and its failure have nowhere else to go, so they outwait any error."""
    return _persist(service, work, retries=lambda _: True)


def _begin(connection: sa.Connection, run_id: str) -> Run:
    run = runs.lock_run(connection, run_id)
    if run.status not in runs.UNFINISHED:
        raise _Superseded
    started = {"status": "running", "stage": "Reading", "progress": 0, "started_at": now()}
    runs.update_run(connection, run_id, attempt=run.attempt + 1, **started)
    # This attempt reads afresh, so a user who was deleted during an earlier one may be back.
    runs.drop_erasures(connection, run_id)
    return runs.get_run(connection, run_id)


def _require_ours(run: Run, stored: Run) -> None:
    if (stored.status, stored.started_at) != ("running", run.started_at):
        raise _Superseded


def _reason(run: Run, error: BaseException) -> EquirecError:
    if isinstance(error, EquirecError):
        log.info("run=%s project=%s failed", run.id, run.project)
        return error
    log_failure(f"run={run.id}", error)
    return EquirecError(f"The run failed with {type(error).__name__}. The worker's log has more.")


def _fail(run: Run, reason: EquirecError, connection: sa.Connection) -> None:
    _require_ours(run, runs.lock_run(connection, run.id))
    may_quote_erased = runs.pending_erasures(connection, run.id)
    reason = runs.ON_DELETED_USER if may_quote_erased else reason
    runs.end_run(connection, run.id, "failed", error=reason)


def _progress(service: Service, run: Run) -> Progress:
    reported = 0.0

    def report(stage: str, done: float) -> None:
        nonlocal reported
        if time.monotonic() - reported < _PROGRESS_SECONDS:
            return
        try:
            with service.database.write() as connection:
                _require_ours(run, runs.get_run(connection, run.id))
                runs.note_progress(connection, run.id, stage, done)
        except NotFound:
            raise _Superseded from None
        except UNAVAILABLE:
            pass  # Training needs no database until it is done.
        reported = time.monotonic()

    return report


def _publish(
    service: Service,
    run: Run,
    content: tuple[SplitModel, SplitReport],
    facts: dict[str, Any],
    connection: sa.Connection,
    *,
    erased: set[str],
) -> set[str]:
    """Store the model and make it live; or return the deleted users whom it still holds."""
    _require_ours(run, stored := runs.lock_run(connection, run.id))
    if deleted := runs.pending_erasures(connection, run.id) - erased:
        return deleted
    project = get_project(connection, run.project)
    live = runs.get_run(connection, project.live_run) if project.live_run else None
    held = stored.held or _reason_to_wait(run, facts["ratings"], live)
    write_model(connection, run.id, content[0])
    write_report(connection, run.id, content[1])
    runs.end_run(connection, run.id, "succeeded", progress=1, held=held, **facts)
    if not held:
        project = make_live(connection, project, run.id)
    drop_old_models(connection, project, service.settings.keep_models)
    return set()


def _reason_to_wait(run: Run, ratings: int, live: Run | None) -> str | None:
    if not run.activate:
        return "Its caller asked that it wait."
    if run.options.get("method") == "perturb":
        return "Method perturb can widen the gap on unseen ratings. Read the report first."
    if live and live.ratings and 2 * ratings < live.ratings:
        return f"It saw {ratings:,} pairs, under half of the live run's {live.ratings:,}."
    if live and live.number > run.number:
        return "A later run is live already."
    # One that names another in its place is a change that the caller meant.
    fewer = {kind: had for kind, had in (live.aims if live else {}).items() if run.aims[kind] < had}
    dropped = [f"{kind} {aim!r}" for kind in fewer for aim in sorted(fewer[kind] - run.aims[kind])]
    if dropped:
        return f"It would drop the live run's {', '.join(dropped)}."
    return None
