"""Serving an application, with a worker beside it."""

import gc
import multiprocessing
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import uvicorn
from fastapi import FastAPI

from equirec.errors import InputError, Option
from equirec.service.errors import log
from equirec.service.settings import Settings
from equirec.service.worker import work

_DRAIN_SECONDS = 30
# A load balancer that reuses a connection as we close it gives 502. Theirs idle up to ten minutes.
_IDLE_SECONDS = 620
# A request gives up the GIL many times. Beside a busy thread, it waits this long to get it back.
_SWITCH_SECONDS = 0.0001


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = f"Cannot listen on {host}:{port}: {error.strerror}."
        raise InputError(
            f"{reason} Choose another ", Option("host"), " or ", Option("port"), "."
        ) from None
    # Connections inherit it. Without uvloop, as on Windows, nothing else would set it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def configuration(app: FastAPI) -> uvicorn.Config:
    settings: Settings = app.state.service.settings
    return uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        proxy_headers=bool(settings.trusted_proxies),
        forwarded_allow_ips=list(settings.trusted_proxies),
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )


def serve(app: FastAPI, listener: socket.socket, *, with_worker: bool) -> None:
    """Until SIGTERM or SIGINT; requests in progress are then given time to finish."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.freeze()  # Or each full collection would stop every request to visit the imported modules.
    # Uvicorn raises the signal again once it has drained, and both should end in a clean exit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    worker = _supervised_worker(app.state.service.settings) if with_worker else nullcontext()
    with suppress(KeyboardInterrupt), worker:
        uvicorn.Server(configuration(app)).run([listener])


@contextmanager
def _supervised_worker(settings: Settings) -> Iterator[None]:
    """In a process of its own, so that training neither slows requests nor takes them down."""
    stop = threading.Event()

    def supervise() -> None:
        while not stop.is_set():
            process = multiprocessing.get_context("spawn").Process(target=work, args=(settings,))
            process.start()
            while process.is_alive() and not stop.wait(0.2):
                pass
            if not stop.wait(1):
                log.warning("The worker ended with code %s. Starting another.", process.exitcode)
        process.terminate()
        process.join()

    supervisor = threading.Thread(target=supervise)
    supervisor.start()
    try:
        yield
    finally:
        stop.set()
        supervisor.join()
