"""Each project's live model, cached for as long as the database says it is current."""

import threading
from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import filterfalse
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from equirec.arrays import Ints
from equirec.fairness.lists.traffic import Traffic, at_prices
from equirec.groups.forming import Groups
from equirec.service.errors import Conflict
from equirec.service.store import attributes, runs
from equirec.service.store.connections import to_json
from equirec.service.store.experiments import Experiment, read_prices, running_experiment
from equirec.service.store.histories import histories
from equirec.service.store.ids import stored_id
from equirec.service.store.impressions import Source
from equirec.service.store.models import Model, read_erased, read_model, without_erased
from equirec.service.store.projects import Project
from equirec.service.store.tables import deleted_items, items

_PROJECTS_CACHED = 32

Label = tuple[str, str | None]
"""An item's id, as its caller spells it, and its name."""


def _since(table: sa.Table, *columns: Any) -> sa.Select[Any]:
    is_later = table.c.version > sa.bindparam("since")
    return sa.select(table.c.item, *columns).where(
        table.c.project == sa.bindparam("number"), is_later
    )


_CHANGED = sa.union_all(
    _since(items, *items.c["spelling", "name", "available"], sa.true()),
    _since(deleted_items, sa.null(), sa.null(), sa.null(), sa.false()),
)


@dataclass(eq=False)
class LiveModel:
    """A model, and the project's items as they were at `project.items_version`."""

    project: Project
    run: runs.Run
    stored: Model
    erased: Ints
    """The positions of the users who have been erased from it."""
    model: Model
    """The stored one, whose lists leave out what has been deleted or marked unavailable."""
    labels: dict[str, Label]
    """By the model's id."""
    withdrawn: frozenset[str]
    replies: OrderedDict[Any, Any] = field(default_factory=OrderedDict)
    recent: OrderedDict[Any, Any] = field(default_factory=OrderedDict)
    """What users have done since training, by user and version."""
    list_seconds: float = 0.02
    """What a list costs lately. The first may have to compile."""
    source: Source = field(default_factory=Source)
    """Its run, its variant and any arm, as the log records them."""
    prices: Any = None
    """Those of its providers and floors, where these follow the `traffic`."""
    traffic: Traffic | None = None
    experiment: Experiment | None = None
    arms: tuple["LiveModel", ...] = ()

    def arm_for(self, user: str | None) -> "LiveModel":
        """What serves this user or visitor. Someone without an id is in no experiment."""
        if self.experiment is None or not user:
            return self
        return self.arms[self.experiment.arm_of(stored_id(user))]

    @property
    def arm_key(self) -> str:
        return f"{self.source.experiment} {self.source.arm}" if self.source.arm else ""

    @cached_property
    def priced(self) -> Model:
        """The model at the prices of the moment."""
        return self.model if self.traffic is None else at_prices(self.model, self.prices)

    @property
    def data_version(self) -> int:
        """The version of the project on which it was trained."""
        return self.run.data_version or 0

    def is_current(self, run_id: str | None, revision: int | None, items_version: int) -> bool:
        is_same_model = (self.run.id, self.run.revision) == (run_id, revision)
        return is_same_model and self.project.items_version >= items_version


class LiveModels:
    def __init__(self) -> None:
        self._cached: dict[int, LiveModel] = {}
        self._loading: dict[int, threading.Lock] = defaultdict(threading.Lock)

    def cached(self, project_number: int) -> LiveModel | None:
        return self._cached.get(project_number)

    def forget(self, project_number: int) -> None:
        self._cached.pop(project_number, None)

    def current(self, connection: sa.Connection, project: Project) -> LiveModel:
        """The live model of the connection's snapshot, or a later one."""
        if project.live_run is None:
            raise Conflict(f"The project {project.id!r} has no live model yet. Start a run.")
        run = runs.get_run(connection, project.live_run)
        if live := self._usable(project, run):
            return live
        with self._loading[project.number]:
            live = self._usable(project, run) or self._load(connection, project, run)
            self._cached[project.number] = live
            if len(self._cached) > _PROJECTS_CACHED:
                self.forget(next(iter(self._cached)))
            return live

    def _usable(self, project: Project, run: runs.Run) -> LiveModel | None:
        live = self.cached(project.number)
        if live and (
            live.is_current(run.id, run.revision, project.items_version)
            or live.project.version > project.version
        ):
            return live
        return None

    def _load(self, connection: sa.Connection, project: Project, run: runs.Run) -> LiveModel:
        """With the arms of any experiment. Those of one run share its model."""
        old = self.cached(project.number)
        earlier = {each.source: each for each in (old, *old.arms)} if old else {}
        of_runs = {each.run.id: each for each in earlier.values()}

        @cache
        def updated(run_id: str) -> LiveModel:
            own = run if run_id == run.id else runs.get_run(connection, run_id)
            return _updated(connection, project, own, of_runs.get(run_id))

        experiment = running_experiment(connection, project)
        sources = [Source(None, run.id, project.variant)]
        if experiment:
            keys = (
                (arm["run"], arm["variant"], experiment.id, arm["name"]) for arm in experiment.arms
            )
            sources += [Source(None, *key) for key in keys]
        live, *arms = (_as_arm(connection, updated(s.run), s, earlier.get(s)) for s in sources)
        live.experiment, live.arms = experiment, tuple(arms)
        return live


def _updated(
    connection: sa.Connection, project: Project, run: runs.Run, old: LiveModel | None
) -> LiveModel:
    if old is None:
        stored, erased = read_model(connection, run.id), read_erased(connection, run.id)
        labels, offered = _changed_items(connection, project, stored, since=-1)
        gone = frozenset(filterfalse(offered.get, stored.trained.catalogue.item_list))
        return LiveModel(project, run, stored, erased, stored.without_items(gone), labels, gone)
    if old.run.revision != run.revision:
        old = _with_fewer_users(connection, old, run)
    return _with_changed_items(connection, old, project)


def _as_arm(
    connection: sa.Connection, shared: LiveModel, source: Source, old: LiveModel | None
) -> LiveModel:
    """With its own prices, and its own replies for as long as those and the model stay."""
    unset: Any = {"prices": None, "traffic": None, "experiment": None, "arms": ()}
    arm, trained = (
        replace(shared, source=source, replies=OrderedDict(), **unset),
        shared.model.trained,
    )
    if source.variant == "fair" and (sets := getattr(trained.adjustment, "sets", None)):
        moved = read_prices(connection, arm.run.id, arm.arm_key)
        arm.prices = sets.prices if moved is None else moved
        arm.traffic = (
            old.traffic if old else Traffic(trained.adjustment, trained.history.pairs.item_counts)
        )
    if old and old.model is arm.model and np.array_equal(old.prices, arm.prices):
        arm.replies = old.replies
    return arm


def _with_fewer_users(connection: sa.Connection, old: LiveModel, run: runs.Run) -> LiveModel:
    """Reads only who has gone."""
    erased = read_erased(connection, run.id)
    stored = without_erased(old.stored, old.erased, erased)
    model = stored.without_items(old.withdrawn)
    return LiveModel(old.project, run, stored, erased, model, old.labels, old.withdrawn)


def _with_changed_items(connection: sa.Connection, old: LiveModel, project: Project) -> LiveModel:
    """Reads only the items written since. One that the model lacks changes no list."""
    labels, offered = _changed_items(
        connection, project, old.stored, since=old.project.items_version
    )
    if not offered:
        return replace(old, project=project)
    # In place: a request that still holds the old state may as well show the new name.
    old.labels.update(labels)
    gone = {item for item, is_offered in offered.items() if not is_offered}
    back = old.withdrawn.intersection(offered.keys() - gone)
    withdrawn = old.withdrawn - back | gone
    model = old.stored.without_items(withdrawn) if back else old.model.without_items(gone)
    return replace(old, project=project, model=model, withdrawn=withdrawn)


def _changed_items(
    connection: sa.Connection, project: Project, model: Model, since: int
) -> tuple[dict[str, Label], dict[str, bool]]:
    """The label and availability of the model's items that changed after a version."""
    ids, positions = model.trained.catalogue.item_list, model.trained.catalogue.item_positions
    labels: dict[str, Label] = {}
    offered: dict[str, bool] = {}
    rows = connection.execute(_CHANGED, {"number": project.number, "since": since})
    for item, spelling, name, available, is_stored in rows:
        if (position := positions[item]) < 0:
            continue
        if is_stored:
            labels[ids[position]] = spelling or item, name
            offered[ids[position]] = available is not False
        else:  # It may have been written again since.
            offered.setdefault(ids[position], False)
    return labels, offered


def groups_of(
    connection: sa.Connection, project: Project, model: Model, pairs: pl.DataFrame
) -> pl.Series:
    """For each pair, JSON text: its group, or null, by each of the model's groupings."""
    by_spec = {
        groups.spec: _group_names(connection, project, model, groups, pairs)
        for groups in model.groupings
    }
    rows = list(zip(*by_spec.values(), strict=True))
    texts = {names: to_json(dict(zip(by_spec, names, strict=True))) for names in set(rows)}
    return pl.Series("groups", [texts[names] for names in rows], pl.String)


def _group_names(
    connection: sa.Connection,
    project: Project,
    model: Model,
    groups: Groups,
    pairs: pl.DataFrame,
) -> list[str | None]:
    catalogue = model.trained.catalogue
    ids = list(map(stored_id, pairs["item" if groups.of_items else "user"].to_list()))
    if groups.individual:
        return [*ids]
    positions = catalogue.item_positions if groups.of_items else catalogue.user_positions
    codes = {key: groups.codes[positions[key]] for key in set(ids) if positions[key] >= 0}
    if not groups.of_items:
        newcomers = [user for user in set(ids) if not model.knows(user)]
        for user, row in histories(connection, project, newcomers).items():
            given = row.items.items()
            values = np.array([v for item, v in given if catalogue.item_positions[item] >= 0])
            codes[user] = groups.place(user, attributes.as_texts(row.attributes), values)
    return [groups.names[codes[key]] if codes.get(key, -1) >= 0 else None for key in ids]
