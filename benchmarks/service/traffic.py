"""Load on a server: as much as it takes, from `wrk`; or at a steady rate, from threads."""

import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from threading import Event
from typing import Any, NamedTuple

from tests.service.support import ADMIN_KEY, bearer

HEADERS = bearer(ADMIN_KEY) | {"Content-Type": "application/json"}

Request = Callable[[], tuple[str, str, Any]]
"""Gives a method, a path and a body."""


class Load(NamedTuple):
    rate: float
    p99: float
    """In milliseconds."""


def saturate(url: str, request: str, connections: int, seconds: int) -> Load:
    """`request` is Lua for the arguments of `wrk.format`, in which `pick(n)` is from 1 to n."""
    headers = [word for each in HEADERS.items() for word in ("-H", ": ".join(each))]
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(f"math.randomseed({random.getrandbits(30)}); pick = math.random\n")
        script.write(f"request = function() return wrk.format({request}) end\n")
        script.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--latency", "-s", script.name]
        output = subprocess.check_output(["wrk", *options, *headers, url], text=True)
    if "Non-2xx" in output:
        sys.exit(output)
    slow, unit, rate = re.search(r"99% +([\d.]+)(\w+).*Requests/sec: +(\S+)", output, re.S).groups()
    return Load(float(rate), float(slow) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit])


def lists(path: str, users: int) -> str:
    """A request for a random user's list. A parameter that never repeats defeats any cache."""
    return f'"GET", ("{path}"):format(pick({users})) .. "&exclude=x" .. pick(1e9)'


@contextmanager
def steadily(url: str, request: Request, rate: float, clients: int) -> Iterator[list[float]]:
    """Yields each reply's milliseconds from when it was due, so that a stall counts in full."""
    stop, times, began = Event(), [], time.perf_counter()

    def send(client: int) -> None:
        connection = HTTPConnection(url.removeprefix("http://"))
        for turn in itertools.count(client, clients):
            due = began + turn / rate
            if stop.wait(max(0, due - time.perf_counter())):
                return connection.close()
            method, path, body = request()
            connection.request(method, path, body and json.dumps(body), HEADERS)
            reply = connection.getresponse()
            content = reply.read()
            assert reply.status == 200, content
            times.append(1e3 * (time.perf_counter() - due))
        return None

    with ThreadPoolExecutor(clients) as pool:
        senders = [pool.submit(send, client) for client in range(clients)]
        try:
            yield times
        finally:
            stop.set()
        for sender in senders:
            sender.result()
