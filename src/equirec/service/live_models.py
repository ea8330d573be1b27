"""Each project's live model, cached for as long as the database says it is current."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa

from equirec.arrays import Ints
from equirec.data.attributes import fold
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
NO_LABEL: Label = "", None
_DESCRIPTION = "name", "tags", "attributes"


def _since(table: sa.Table, *columns: Any) -> sa.Select[Any]:
    later = table.c.project == sa.bindparam("number"), table.c.version > sa.bindparam("since")
    return sa.select(table.c.item, *columns).where(*later)


_CHANGED = sa.union_all(
    _since(items, sa.true(), *items.c["version", "spelling", "available", *_DESCRIPTION]),
    _since(deleted_items, sa.false(), deleted_items.c.version, *[sa.null()] * 5),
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
    """By the model's id, or else the stored one."""
    descriptions: dict[str, int]
    """A hash of each item's name, tags and attributes, as the model has them."""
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
        if live := self.cached(project.number):
            is_later = live.project.version > project.version
            if is_later or live.is_current(run.id, run.revision, project.items_version):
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
            for arm in experiment.arms:
                sources.append(Source(None, arm["run"], arm["variant"], experiment.id, arm["name"]))
        live, *arms = (_as_arm(connection, updated(s.run), s, earlier.get(s)) for s in sources)
        live.experiment, live.arms = experiment, tuple(arms)
        return live


def _updated(
    connection: sa.Connection, project: Project, run: runs.Run, old: LiveModel | None
) -> LiveModel:
    if old is None:
        stored, erased = read_model(connection, run.id), read_erased(connection, run.id)
        gone = frozenset(stored.trained.catalogue.item_list)
        bare = LiveModel(project, run, stored, erased, stored, {}, {}, gone)
        return _with_changed_items(connection, bare, project, since=-1)
    if old.run.revision != run.revision:
        old = _with_fewer_users(connection, old, run)
    return _with_changed_items(connection, old, project, old.project.items_version)


def _as_arm(
    connection: sa.Connection, shared: LiveModel, source: Source, old: LiveModel | None
) -> LiveModel:
    """With its own prices, and its own replies for as long as those and the model stay."""
    unset: Any = {"prices": None, "traffic": None, "experiment": None, "arms": ()}
    arm = replace(shared, source=source, replies=OrderedDict(), **unset)
    trained = shared.model.trained
    if source.variant == "fair" and (sets := getattr(trained.adjustment, "sets", None)):
        moved = read_prices(connection, arm.run.id, arm.arm_key)
        arm.prices = sets.prices if moved is None else moved
        # New items join the sets, and the count starts again.
        if old and getattr(old.model.trained.adjustment, "sets", None) is sets:
            arm.traffic = old.traffic
        else:
            arm.traffic = Traffic(trained.adjustment, trained.history.pairs.item_counts)
    if old and old.model is arm.model and np.array_equal(old.prices, arm.prices):
        arm.replies = old.replies
    return arm


def _with_fewer_users(connection: sa.Connection, old: LiveModel, run: runs.Run) -> LiveModel:
    """Reads only who has gone."""
    erased = read_erased(connection, run.id)
    stored = without_erased(old.stored, old.erased, erased)
    model = stored.without_items(old.withdrawn)
    known = old.labels, old.descriptions, old.withdrawn
    return LiveModel(old.project, run, stored, erased, model, *known)


def _with_changed_items(
    connection: sa.Connection, old: LiveModel, project: Project, since: int
) -> LiveModel:
    """Reads only the items written after the version `since`."""
    catalogue, offered, described = old.stored.trained.catalogue, dict[str, bool](), []
    rows = _changed_items(connection, project, since)
    for item, is_stored, version, spelling, available, *description in rows:
        position = catalogue.item_positions[item]
        key = catalogue.item_list[position] if position >= 0 else item
        if not is_stored:  # It may have been written again since.
            if position >= 0:
                offered.setdefault(key, False)
            continue
        # In place: a request that still holds the old state may as well show the new name.
        old.labels[key], offered[key] = (spelling or item, description[0]), available is not False
        before, old.descriptions[key] = old.descriptions.get(key), hash(tuple(description))
        # A model of 0.2.0 has kept no attributes.
        is_unseen = version > old.data_version or (description[2] and not catalogue.attributes)
        if is_unseen and before != old.descriptions[key] and (position >= 0 or any(description)):
            described.append((key, *description))
    gone = {item for item, is_offered in offered.items() if not is_offered}
    withdrawn = old.withdrawn - offered.keys() | gone
    if since >= 0 and not described and withdrawn == old.withdrawn:
        return replace(old, project=project)
    stored = _described(old.stored, described) if described else old.stored
    is_fewer = since >= 0 and not described and withdrawn >= old.withdrawn
    model = old.model.without_items(gone) if is_fewer else stored.without_items(withdrawn)
    return replace(old, project=project, stored=stored, model=model, withdrawn=withdrawn)


def _changed_items(connection: sa.Connection, project: Project, since: int) -> Sequence[Any]:
    return connection.execute(_CHANGED, {"number": project.number, "since": since}).all()


def _described(model: Model, rows: list[tuple[Any, ...]]) -> Model:
    """A stored row is all that is known of its item, so an attribute that it lacks is gone."""
    columns = dict.fromkeys(("item", *_DESCRIPTION), pl.String)
    stored = pl.DataFrame(rows, columns, orient="row").with_columns(available=True)
    table = attributes.as_table(stored).drop("available")
    lacking = {*map(fold, model.trained.catalogue.attributes)} - {*map(fold, table.columns)}
    empty = [table["name"].clear(len(table)).alias(name) for name in lacking]
    return model._with_items(table.hstack(empty))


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
    connection: sa.Connection, project: Project, model: Model, groups: Groups, pairs: pl.DataFrame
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
