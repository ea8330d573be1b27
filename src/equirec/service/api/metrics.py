"""What Prometheus reads. Without a key, it names no project, user or key."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from http import HTTPMethod
from typing import Any, get_args

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from equirec.errors import EquirecError
from equirec.evaluation.figures import each_column
from equirec.service import access
from equirec.service.core import Service
from equirec.service.fairness import measure
from equirec.service.rows import FairnessQuery
from equirec.service.store.database import UNAVAILABLE
from equirec.service.store.runs import Status
from equirec.service.store.tables import now, projects, runs

_METHODS = frozenset(HTTPMethod.__members__)
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60)
_OF_INTERACTIONS = sa.select(projects.c.id).filter_by(kind="interactions")
_SCRAPED_DAYS = 7
_REST = 20
"""A project's gauges are kept for this many times as long as they took."""
_GAUGES = {
    "lists": "Lists shown.",
    "click_rate": "The mean of the users' click rates.",
    "gap_percent": "How much higher the best-served group's click rate is than the worst's.",
    "gap_detected": "1 if that gap is beyond chance.",
    "shortfall": "The share of exposure that would have to move for every provider's target.",
    "random_shortfall": "The same by chance alone.",
    "floor_share": "A floor's share of exposure.",
    "floor_asked": "The least share that it should get.",
}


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
        self._kept: dict[str, tuple[float, list[Any]]] = {}
        """By project: when its gauges expire, and their values."""
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        known = method if method in _METHODS else "other"
        self._series(known, route, status).observe(seconds)

    def render(self, secret: str | None, address: str) -> bytes:
        return generate_latest(self._registry) + generate_latest(self._fairness(secret, address))

    def collect(self) -> Iterator[Any]:
        for outcome, lists in self._service.recorder.counts.items():
            about = f"Lists whose impression was {outcome}."
            yield CounterMetricFamily(f"equirec_impressions_{outcome}", about, lists)
        try:
            with self._service.database.read() as connection:
                by_status = sa.select(runs.c.status, sa.func.count()).group_by(runs.c.status)
                counts = dict(connection.execute(by_status).all())
            alive = self._service.count_workers()
        except UNAVAILABLE:
            yield _database_up(0)
            return
        yield _database_up(1)
        yield GaugeMetricFamily("equirec_workers", "Workers heard from lately.", alive)
        family = GaugeMetricFamily("equirec_runs", "Stored runs.", labels=["status"])
        for status in get_args(Status):
            family.add_metric([status], counts.get(status, 0))
        yield family

    def _fairness(self, secret: str | None, address: str) -> CollectorRegistry:
        """The last week's figures of the projects of interactions that this key may read."""
        registry = CollectorRegistry()

        @cache
        def gauge(name: str, *labels: str) -> Gauge:
            return Gauge(f"equirec_{name}", _GAUGES[name], ["project", *labels], registry=registry)

        with suppress(EquirecError, *UNAVAILABLE):
            key = self._service.logins.authenticate(secret, address)
            access.authorize(key, "write", key.project)
            with self._service.database.autocommit() as connection:
                ids = connection.scalars(_OF_INTERACTIONS).all()
            for project in (each for each in ids if key.project in (None, each)):
                for name, labels, value in self._last_week(project):
                    gauge(name, *labels).labels(project, *labels.values()).set(value)
        return registry

    def _last_week(self, project: str) -> list[Any]:
        expires, values = self._kept.get(project, (0, []))
        if expires <= (began := time.monotonic()):
            since, values = (now() - timedelta(_SCRAPED_DAYS - 1)).date(), []
            with suppress(EquirecError):
                query = FairnessQuery.model_validate({"from": since})
                measured = measure(self._service, project, query, sliced=False)
                values = [*_gauges(measured.model_dump())]
            self._kept[project] = began + _REST * (time.monotonic() - began), values
        return values


def _database_up(value: int) -> GaugeMetricFamily:
    return GaugeMetricFamily("equirec_database_up", "Whether the database answers.", value)


def _gauges(block: Any) -> Iterator[tuple[str, dict[str, str], float]]:
    yield "lists", {}, block["lists"]
    for spec, part in block.get("groupings", {}).items():
        for name, group in part["groups"].items():
            if group["enough_data"]:
                yield "click_rate", {"grouping": spec, "group": name}, group["precision"]
        if gap := part["gap"]:
            percent = math.inf if gap["percent"] is None else gap["percent"]
            yield "gap_percent", {"grouping": spec}, percent
            yield "gap_detected", {"grouping": spec}, part["verdict"] == "gap"
    for each in each_column(block.get("providers")):
        for name in ("shortfall", "random_shortfall"):
            yield name, {"providers": each["spec"]}, each[name]
    for name, floor in block.get("floors", {}).items():
        yield "floor_share", {"floor": name}, floor["delivered"]
        yield "floor_asked", {"floor": name}, floor["asked"]
