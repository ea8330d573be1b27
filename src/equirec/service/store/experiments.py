"""Experiments, and the prices that each arm has moved to."""

import hashlib
from bisect import bisect
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import sqlalchemy as sa

from equirec.arrays import Floats
from equirec.service.errors import NotFound
from equirec.service.store.projects import Project
from equirec.service.store.tables import experiments, moved_prices


@dataclass(frozen=True)
class Experiment:
    """Each of `arms` has its `name`, `run`, `variant` and `share`. The first is the control."""

    id: str
    project: int
    arms: list[dict[str, Any]]
    created_at: datetime
    stopped_at: datetime | None = None
    kept: str | None = None
    result: dict[str, Any] | None = None
    """The figures at its end, which outlast the log."""

    def arm_of(self, user: str) -> int:
        """By a hash that is salted with the id, so that no two experiments split users alike."""
        digest = hashlib.blake2b(user.encode(), digest_size=6, key=self.id.encode()).digest()
        return bisect(self._ends, int.from_bytes(digest) / 2**48 * self._ends[-1])

    @cached_property
    def _ends(self) -> list[float]:
        return list(accumulate(arm["share"] for arm in self.arms))


_NEWEST = experiments.select().order_by(experiments.c.created_at.desc())
_OWN = _NEWEST.where(experiments.c.project == sa.bindparam("number"))
_RUNNING = _OWN.where(experiments.c.stopped_at.is_(None))
_PRICES = sa.select(moved_prices.c.content).order_by(moved_prices.c.arm.desc()).limit(1)
_PRICES = _PRICES.filter_by(run=sa.bindparam("of_run"))
_PRICES = _PRICES.where(moved_prices.c.arm.in_([sa.bindparam("of_arm"), sa.literal("")]))


def list_experiments(connection: sa.Connection, project: Project) -> list[Experiment]:
    """The newest first."""
    return [Experiment(*row) for row in connection.execute(_OWN, {"number": project.number})]


def running_experiment(connection: sa.Connection, project: Project) -> Experiment | None:
    row = connection.execute(_RUNNING, {"number": project.number}).one_or_none()
    return Experiment(*row) if row else None


def get_experiment(connection: sa.Connection, project: Project, experiment_id: str) -> Experiment:
    row = connection.execute(_OWN.filter_by(id=experiment_id), {"number": project.number}).first()
    if row is None:
        raise NotFound(f"There is no experiment {experiment_id!r}.")
    return Experiment(*row)


def read_prices(connection: sa.Connection, run_id: str, arm: str) -> Floats | None:
    """An arm starts from those that the run has outside experiments, where `arm` is empty."""
    content = connection.scalar(_PRICES, {"of_run": run_id, "of_arm": arm})
    return None if content is None else np.frombuffer(content, "<f4").astype(np.float64)


def write_prices(connection: sa.Connection, run_id: str, arm: str, prices: Floats) -> None:
    connection.execute(moved_prices.delete().filter_by(run=run_id, arm=arm))
    content = prices.astype("<f4").tobytes()
    connection.execute(moved_prices.insert(), {"run": run_id, "arm": arm, "content": content})
