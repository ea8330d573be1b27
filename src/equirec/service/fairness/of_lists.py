"""Fairness of lists in service: the lists that were live, against the events that then came."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from equirec.arrays import Floats, Ints
from equirec.data.dataset import Dataset
from equirec.data.events import Effect
from equirec.data.ids import positions, sort_ids
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.evaluation.figures import GapVerdict, plain
from equirec.evaluation.lists.judge import ListJudge
from equirec.evaluation.lists.providers import provider_figures
from equirec.groups.forming import Groups, form_groups
from equirec.groups.providers import ExposureTargets, form_targets
from equirec.measures.lists import LIST_MEASURES
from equirec.report.lists import exposure, quality
from equirec.service.data.exports import read_snapshot
from equirec.service.errors import invalid_field
from equirec.service.fairness.slices import (
    MAX_SLICES,
    Memory,
    Period,
    apart_by_origin,
    period_start,
    run_number,
    spec_key,
    with_kept_groups,
)
from equirec.service.store.bulk import read_frame
from equirec.service.store.projects import Project
from equirec.service.store.reading import is_hit, matching
from equirec.service.store.runs import Run, get_run
from equirec.service.store.tables import events, live_lists

_BY_ACTIVITY = re.compile(r"(^|\+)(clusters:|(?!50-50)\d+-\d+($|\+))")
_VARIANTS = ("fair", "base")
_SEEN_ONLY = (
    "Users saw the fair lists and not the base's, so their events favour the fair ones. Users "
    "without events are not judged, and exposure is that of the lists of those who had some."
)
_OUTCOME = (
    "Activity is the number of events here, which worse lists can lower. If most events come from "
    "the lists, go by the raw gap."
)

_audiences = Memory[pl.DataFrame](size=len, most=5_000_000)


class ListFigures(BaseModel):
    """A block of `audit-lists`' report: `all`, `groupings` and `providers`."""

    model_config = ConfigDict(extra="allow")

    verdict: GapVerdict = "too_little_data"
    users: int = 0
    events: int = 0


class ComparedLists(ListFigures):
    base: ListFigures = Field(ListFigures(), description="The same, for the base's lists.")


class ListsOfRun(ComparedLists):
    run: str


class ListsOfPeriod(ComparedLists):
    start: date


class ListFairness(ComparedLists):
    group: list[str]
    period: Period
    not_judged: int = Field(
        description="Events that came with no live model, or on an item that no list could hold."
    )
    summary: list[str] = []
    notes: list[str] = []
    runs: list[ListsOfRun] = Field([], description=f"The last {MAX_SLICES}, oldest first.")
    periods: list[ListsOfPeriod] = Field([], description=f"The last {MAX_SLICES}, oldest first.")


def measure(
    connection: sa.Connection, project: Project, specs: list[str], period: Period
) -> ListFairness:
    lists = read_frame(connection, live_lists.select().where(matching(live_lists, project)))
    runs = {run_id: get_run(connection, run_id) for run_id in lists["run"].unique()}
    events = _judged(events_beside_lists(connection, project), lists, runs)
    facts = {"group": specs, "period": period, "not_judged": project.n_events - len(events)}
    if events.is_empty():
        return ListFairness.model_validate(facts)
    judged = events["user", "item", "count", "timestamp"]
    data = read_snapshot(connection, project.id, judged).dataset()
    events = events.with_columns(item=positions(events["item"], data.item_ids))
    lists = lists.with_columns(_located(lists[variant], data.item_ids) for variant in _VARIANTS)
    study = _Study(connection, project, data, lists, runs, list(dict.fromkeys(specs)))
    return ListFairness.model_validate(facts | _figures(study, events, period))


def _figures(study: "_Study", events: pl.DataFrame, period: Period) -> dict[str, Any]:
    events = events.with_columns(start=period_start(period, pl.lit(0.0)))
    overall = study.compared(events)
    summary = [said for spec in study.specs for said in _findings(spec, overall)]
    summary += [exposure.standing(overall["providers"])] if overall["providers"] else []
    slices = {
        name: [
            study.compared(part) | {column: part[column][0]}
            for part in events.sort(order).partition_by(column)[-MAX_SLICES:]
        ]
        for name, column, order in (("runs", "run", "number"), ("periods", "start", "start"))
    }
    said = {"summary": [*summary, quality.overall_quality(overall)], "notes": list(study.notes)}
    return overall | slices | said


def _findings(spec: str, block: dict[str, Any]) -> list[str]:
    """The verdict, and what the raw means show where that adds to it."""
    part = block["groupings"][spec]
    is_hidden = part["raw"]["verdict"] == "gap" and part["verdict"] != "gap"
    raw = quality.activity(spec, block) + f" {_OUTCOME}" * is_hidden
    return [said for said in (quality.grouping(spec, block), raw) if said]


def _judged(events: pl.DataFrame, lists: pl.DataFrame, runs: dict[str, Run]) -> pl.DataFrame:
    """Those that came beside a list, unless their item was had before and lists leave such out."""
    repeating = [run.id for run in runs.values() if run.options["repeats"]]
    events = events.join(lists.select("user", "version", "run"), on=("user", "version"))
    return events.filter(pl.col("is_first") | pl.col("run").is_in(repeating)).with_columns(
        number=run_number(runs)
    )


@dataclass(frozen=True, eq=False)
class _OverLists(ListJudge):
    """Judges users who each had several lists, by the `means` of their measures over those."""

    means: Mapping[str, Floats] = field(default_factory=dict)

    def values(self, lists: Ints, names: Iterable[str] = LIST_MEASURES) -> dict[str, Floats]:
        return {name: self.means[name] for name in names}


@dataclass
class _Study:
    connection: sa.Connection
    project: Project
    data: Dataset
    """The judged events, with every item."""
    lists: pl.DataFrame
    """They, and the events, have items as positions in `data`."""
    runs: dict[str, Run]
    specs: list[str]
    notes: dict[str, None] = field(default_factory=lambda: {_SEEN_ONLY: None})
    _providers: dict[str, ExposureTargets | None] = field(default_factory=dict)

    def compared(self, events: pl.DataFrame) -> dict[str, Any]:
        """The figures of some events, which follow from those events and their own runs alone."""
        shown = self._grouped.join(events, on=("user", "version"), how="semi")
        shown = shown.sort("user", "version").with_row_index("list")
        names = [f"group {number}" for number in range(len(self.specs))]
        shown = shown.with_columns(
            apart_by_origin(shown.select(group=name, origin=f"origin of {name}")).alias(name)
            for name in names
        )
        # Whoever two runs put in different groups counts in each, for that run's events.
        members = shown.select("user", *names).unique(maintain_order=True).with_row_index("member")
        shown = shown.join(members, on=("user", *names), nulls_equal=True).sort("list")
        pairs = events.join(
            shown.select("user", "version", "list", "member"), on=("user", "version")
        )
        by_list, by_member = self._pairs(pairs, "list"), self._pairs(pairs, "member")
        groupings = [
            _groups(spec, members[name]) for spec, name in zip(self.specs, names, strict=True)
        ]

        providers = self._providers_of(self.runs[events.sort("number")["run"][-1]])
        owners = shown["member"].to_numpy()
        sizes, firsts = np.bincount(owners), np.unique(owners, return_index=True)[1]
        blocks = {}
        for variant in _VARIANTS:
            lists = _padded(shown[variant])
            values = ListJudge(_no_history(by_list), by_list).values(lists)
            means = {name: np.bincount(owners, each) / sizes for name, each in values.items()}
            judge = _OverLists(_no_history(by_member), by_member, groupings, means=means)
            block = {**judge.block(lists[firsts]), "events": len(events)}
            block["users"] = events["user"].n_unique()
            block["providers"] = providers and provider_figures(lists, providers)
            blocks[variant] = plain(block)
        return blocks["fair"] | {"base": blocks["base"]}

    @cached_property
    def _all_data(self) -> Dataset:
        return read_snapshot(self.connection, self.project.id).dataset()

    @cached_property
    def _grouped(self) -> pl.DataFrame:
        """The lists, with each one's group and its origin under each grouping."""
        columns = {}
        for number, spec in enumerate(self.specs):
            rows = with_kept_groups(self.lists, spec)
            if not rows["is_kept"].all():
                rows = rows.with_columns(
                    rows["group"].zip_with(rows["is_kept"], self._formed(spec))
                )
            columns[f"group {number}"], columns[f"origin of group {number}"] = rows[
                "group", "origin"
            ]
        return self.lists.with_columns(**columns)

    def _formed(self, spec: str) -> pl.Series:
        groups = form_groups(spec, self._all_data, self._all_data.ratings)
        if groups.of_items or groups.individual:
            raise invalid_field("group", "lists are compared between groups of several users")
        note = (
            f"Some of these runs kept no groups by {spec}. Those groups come from today's "
            "attributes and events, so their figures can move."
        )
        self.notes[note] = None
        codes = np.append(groups.codes, -1)[positions(self.lists["user"], self._all_data.user_ids)]
        return pl.Series([*groups.names, None], dtype=pl.String).gather(codes)

    def _providers_of(self, run: Run) -> ExposureTargets | None:
        """Today's providers of the items, with their targets from the events that the run saw."""
        if run.id not in self._providers:
            self._providers[run.id] = None
            # The column of providers may have been removed since.
            with suppress(InputError):
                if len(demand := self._demand(run)):
                    spec, target = run.options["providers"], run.options["target"]
                    self._providers[run.id] = form_targets(spec, self.data, demand, target)
        return self._providers[run.id]

    def _demand(self, run: Run) -> Ratings:
        """Only each item's number of users matters, so every pair gets a user of its own."""
        audiences = run_audiences(self.connection, self.project, run)
        items = positions(audiences["item"], self._items).repeat(audiences["users"].to_numpy())
        users = np.arange(len(items), dtype=np.int32)
        return Ratings(users, items, np.ones(len(items)), len(items), len(self._items))

    def _pairs(self, rows: pl.DataFrame, owner: str) -> Ratings:
        rows = rows.select(pl.col(owner).cast(pl.Int32), "item")
        owners, items = (c.to_numpy(writable=True) for c in rows.unique().sort(owner, "item"))
        return Ratings(owners, items, np.ones(len(items)), int(owners.max()) + 1, len(self._items))

    @cached_property
    def _items(self) -> pl.Series:
        return self.data.item_ids


def _located(texts: pl.Series, known: pl.Series) -> pl.Series:
    """Stored lists as lists of positions, with -1 for a deleted item."""
    lists = texts.str.json_decode(pl.List(pl.String))
    listed = lists.explode().drop_nulls().unique()
    position = pl.element().replace_strict(listed, positions(listed, known), return_dtype=pl.Int32)
    return lists.list.eval(position)


def _padded(lists: pl.Series) -> Ints:
    """A row for each list, with -1 for an empty place."""
    lengths = lists.list.len().to_numpy()
    found = np.full((len(lists), max(1, lengths.max())), -1, np.int32)
    found[np.arange(found.shape[1]) < lengths[:, None]] = lists.explode().drop_nulls().to_numpy()
    return found


class _Named(Groups):
    """Groups known by their names alone, without the rules that formed them."""

    @property
    def by_activity(self) -> bool:
        return bool(_BY_ACTIVITY.search(spec_key(self.spec)))


def _groups(spec: str, members: pl.Series) -> Groups:
    names = sort_ids(members.drop_nulls())
    return _Named(spec, tuple(names), positions(members, names))


def _no_history(feedback: Ratings) -> Ratings:
    return feedback.take(np.zeros(len(feedback), np.bool_))


def events_beside_lists(connection: sa.Connection, project: Project) -> pl.DataFrame:
    """Those that came while a model was live; `is_first` if none of their pair came earlier."""
    earlier = events.alias()
    same_pair = (earlier.c[name] == events.c[name] for name in ("project", "user", "item"))
    is_first = ~sa.exists().where(
        *same_pair, earlier.c.version < events.c.version, is_hit(earlier, project)
    )
    same_write = (live_lists.c[name] == events.c[name] for name in ("project", "user", "version"))
    with_lists = sa.select(live_lists.c.user).where(matching(live_lists, project))
    columns = events.c["user", "item", "timestamp", "count", "version"]
    query = sa.select(*columns, is_first.label("is_first")).where(
        matching(events, project),
        events.c.user.in_(with_lists),
        sa.exists().where(*same_write),
        is_hit(events, project),
    )
    return read_frame(connection, query).sort("user", "item", "timestamp")


def run_audiences(connection: sa.Connection, project: Project, run: Run) -> pl.DataFrame:
    """Each `item`'s number of `users`, in what remains of the events that the run saw."""
    seen = (
        matching(events, project),
        events.c.version <= (run.data_version or 0),
        events.c.effect <= Effect.CHOICE.value,
    )
    key = run.id, project.last_deletion  # Those events can only be deleted.
    pairs = sa.select(*events.c["user", "item"]).where(*seen).distinct().subquery()
    query = sa.select(pairs.c.item, sa.func.count().label("users")).group_by(pairs.c.item)
    return _audiences.recall(key, lambda: read_frame(connection, query))
