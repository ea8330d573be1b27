"""Figures of the past, which each request for live fairness would otherwise work out again."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Memory(Generic[Value]):
    """Keeps the latest values, up to a total size. A key must cover all that decides its value."""

    def __init__(self, size: Callable[[Value], int], most: int) -> None:
        self._size, self._room = size, most
        self._values: OrderedDict[Hashable, Value] = OrderedDict()
        self._lock = threading.Lock()

    def recall(self, key: Hashable, work_out: Callable[[], Value]) -> Value:
        if (value := self._values.get(key)) is None:
            value = work_out()
        with self._lock:
            if key not in self._values:
                self._values[key] = value
                self._room -= self._size(value)
            self._values.move_to_end(key)
            while self._room < 0:
                self._room += self._size(self._values.popitem(last=False)[1])
        return value
