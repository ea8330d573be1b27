"""Where a job's large tasks run: on this machine's threads, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from equirec.compute.parallel import serial_blas, thread_count
from equirec.errors import InputError, MissingExtraError, Option

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_WAIT_SECONDS = 30
_CHECK_SECONDS = 5


@dataclass(frozen=True)
class Workers:
    """`client` is a Dask client, or None for this machine."""

    client: Any = None

    def map(
        self,
        work: Callable[[Shared, Task], Result],
        shared: Shared,
        tasks: Sequence[Task],
        at_once: int = 0,
    ) -> Generator[Result, None, None]:
        """`work(shared, task)` for each task, in order.

        On this machine, `at_once` of them run ahead of the caller. With 0, each runs on the
        caller's thread when it is asked for.
        """
        if self.client is not None:
            yield from self._map_on_cluster(work, shared, tasks)
        elif not at_once or thread_count() == 1:
            yield from (work(shared, task) for task in tasks)
        else:
            threads = min(at_once, thread_count())
            with serial_blas(), ThreadPoolExecutor(threads, "equirec-task") as pool:
                yield from pool.map(partial(work, shared), tasks)

    def _map_on_cluster(self, work: Any, shared: Any, tasks: Sequence[Any]) -> Iterator[Any]:
        # Submitted, not scattered: the scheduler keeps a copy, so losing a worker loses nothing.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            parcel = self.client.submit(_Parcel(shared), pure=False)
            futures = [self.client.submit(work, parcel, task, pure=False) for task in tasks]
        while futures:
            yield self._await(futures.pop(0))

    def _await(self, future: Any) -> Any:
        """Dask itself would wait without limit for a worker to come back."""
        while not future.done():
            with suppress(TimeoutError):
                return future.result(timeout=_CHECK_SECONDS)
            _require_worker(self.client, "has lost its last worker")
        return future.result()


@dataclass(frozen=True, repr=False)
class _Parcel:
    """Hides its content from Dask, which would walk through it and rebuild it."""

    content: Any

    def __call__(self) -> Any:
        return self.content


@contextmanager
def connect(scheduler: str | None) -> Iterator[Workers]:
    """The workers of the Dask scheduler at this address, or of this machine."""
    if scheduler is None:
        yield Workers()
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise MissingExtraError(Option("scheduler"), "dask") from error
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        _require_worker(client, "has no worker")
        yield Workers(client)


def _require_worker(client: Any, problem: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except TimeoutError as error:
        address = client.scheduler.address
        raise InputError(
            f"The scheduler at {address} {problem}. Start one: dask worker {address}"
        ) from error
