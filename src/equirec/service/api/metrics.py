"""Prometheus metrics. They name no project, user or key."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cache
from http import HTTPMethod
from typing import Any, get_args

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from equirec.service.core import Service
from equirec.service.store.database import UNAVAILABLE
from equirec.service.store.paging import count
from equirec.service.store.runs import Status
from equirec.service.store.tables import now, runs, workers

_METHODS = frozenset(HTTPMethod.__members__)
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._registry = CollectorRegistry()
        self._requests = Histogram(
            "equirec_request_seconds",
            "The time taken to answer requests.",
            ("method", "route", "status"),
            buckets=_BUCKETS,
            registry=self._registry,
        )
        self._series = cache(self._requests.labels)
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        known = method if method in _METHODS else "other"
        self._series(known, route, status).observe(seconds)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Any]:
        try:
            with self._service.database.read() as connection:
                by_status = sa.select(runs.c.status, sa.func.count()).group_by(runs.c.status)
                counts = dict(connection.execute(by_status).all())
                alive = count_workers(self._service, connection)
        except UNAVAILABLE:
            yield _database_up(0)
            return
        yield _database_up(1)
        yield GaugeMetricFamily("equirec_workers", "Workers heard from lately.", alive)
        family = GaugeMetricFamily("equirec_runs", "Stored runs.", labels=["status"])
        for status in get_args(Status):
            family.add_metric([status], counts.get(status, 0))
        yield family


def count_workers(service: Service, connection: sa.Connection) -> int:
    lately = now() - timedelta(seconds=service.settings.worker_timeout)
    return count(connection, workers.select().where(workers.c.seen_at > lately))


def _database_up(value: int) -> GaugeMetricFamily:
    return GaugeMetricFamily("equirec_database_up", "Whether the database answers.", value)
