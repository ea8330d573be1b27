"""A limit on failed log-ins from one address, kept by each process."""

import math
import threading
import time
from collections import OrderedDict

from equirec.service.errors import TooManyAttempts
from equirec.service.settings import LOGIN_WINDOW_SECONDS, MAX_FAILED_LOGINS

_REMEMBERED = 10_000


class Throttle:
    """Counts different wrong credentials, so that a client with a stale key locks nobody out.

    Past the limit a right guess is refused like a wrong one. Only credentials that have already
    worked from that address still pass. `credential` is a digest, never the secret itself.
    """

    def __init__(self, limit: int = MAX_FAILED_LOGINS, seconds: float = LOGIN_WINDOW_SECONDS):
        self._limit = limit
        self._seconds = seconds
        self._lock = threading.Lock()
        self._failures: OrderedDict[str, tuple[float, set[str]]] = OrderedDict()
        self._proven: OrderedDict[tuple[str, str], None] = OrderedDict()

    def check(self, address: str, credential: str) -> None:
        """Raise if this attempt may not be judged."""
        if (address, credential) not in self._proven:
            ends, wrong = self._window(address)
            if len(wrong) >= self._limit:
                raise TooManyAttempts(math.ceil(ends - time.monotonic()))

    def record(self, address: str, credential: str, *, right: bool) -> None:
        """Note how an attempt went; or raise, if its outcome must not be told."""
        if (address, credential) in self._proven:
            return
        with self._lock:
            self.check(address, credential)
            if right:
                self._proven[address, credential] = None
            else:
                ends, wrong = self._window(address)
                self._failures[address] = ends, wrong | {credential}
            for memory in (self._proven, self._failures):
                if len(memory) > _REMEMBERED:
                    memory.popitem(last=False)

    def _window(self, address: str) -> tuple[float, set[str]]:
        now = time.monotonic()
        ends, wrong = self._failures.get(address, (now, set()))
        return (ends, wrong) if ends > now else (now + self._seconds, set())
