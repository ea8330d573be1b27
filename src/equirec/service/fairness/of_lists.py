"""Fairness of lists in service: what was shown, and what users then clicked."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from equirec.data.dataset import Dataset, Scale
from equirec.data.ids import positions
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.evaluation.figures import GapVerdict, plain
from equirec.evaluation.lists.log import DAY, by_user, click_block, exposure_block, period_of
from equirec.groups.forming import user_groups
from equirec.groups.providers import ExposureTargets, form_targets
from equirec.options import Period
from equirec.report.lists import log_page
from equirec.service.data.exports import read_snapshot
from equirec.service.fairness import slices
from equirec.service.fairness.slices import MAX_SLICES, Memory, run_number, spec_key
from equirec.service.rows import FairnessQuery
from equirec.service.store import impressions as log
from equirec.service.store.attributes import as_table
from equirec.service.store.bulk import read_frame
from equirec.service.store.projects import Project
from equirec.service.store.reading import IS_POSITIVE, all_rows, matching
from equirec.service.store.runs import Run, get_run
from equirec.service.store.tables import daily_groups, daily_sums, events

MOST_READ = 150_000
"""Of a longer log, a random sample of users is read, so that the time has a bound."""
_BY_ACTIVITY = re.compile(r"(^|\+)(clusters:|(?!50-50)\d+-\d+($|\+))")
_SAMPLED = (
    "The log is long, so users, clicks and click rates come from a random {:.2g}% of the users, "
    "and their numbers are estimates. Lists and exposure are counted in full, by whole days. For "
    "all users, run audit-lists on the export."
)
_FORMED = (
    "Some lists were stored without groups by {}. Those groups come from today's attributes and "
    "events, so their figures can move."
)
_LOST = "{:,} lists were served while the log could not be written. They are in no figure here."
_EARLIER = (
    'The lists of the placement "before-0.3" were made by an earlier version when an event came. '
    "Nobody may have seen them, and they hold only users who clicked."
)
_MIXED = (
    "Not all of these are fair lists. The figures by run set the kinds apart, and any floor "
    "counts only the fair ones."
)
_SYNTHETIC = "This project holds the sample, so its users and their visits are simulated."
_LATEST = f"Only the latest {MAX_SLICES} {{}} are listed. Ask for others by `from` and `to`."

_SLICES = {"runs": ["run", "variant"], "placements": ["placement"], "periods": ["start"]}

_demands = Memory[pl.DataFrame](size=len, most=5_000_000)


class ListFigures(BaseModel):
    """A block of `audit-lists`' report on a log: `all`, `groupings`, `providers` and `floors`."""

    model_config = ConfigDict(extra="allow")

    verdict: GapVerdict = "too_little_data"
    users: int = Field(0, description="Those who were shown a list.")
    lists: int = 0
    clicks: int = Field(0, description="The places that had an event.")
    events: int = Field(0, description="Those that belong to these lists.")


class ListsOfRun(ListFigures):
    run: str | None = Field(description="Null for the lists of other rankers.")
    variant: str | None


class ListsOfPlacement(ListFigures):
    placement: str | None


class ListsOfPeriod(ListFigures):
    start: date
    expired: bool = Field(False, description="Only daily sums are left, which give no interval.")


class ListFairness(ListFigures):
    group: list[str]
    period: Period
    not_judged: int = Field(description="The project's events that belong to none of these lists.")
    lost: int = Field(description="Lists that were served, but that the log could not take.")
    sampled: float = Field(1.0, description="The share of users whose clicks were read.")
    summary: list[str] = []
    notes: list[str] = []
    runs: list[ListsOfRun] = Field([], description=f"The last {MAX_SLICES}, oldest first.")
    placements: list[ListsOfPlacement] = []
    periods: list[ListsOfPeriod] = Field([], description=f"The last {MAX_SLICES}, oldest first.")


def measure(judge: "LogJudge", query: FairnessQuery, sliced: bool) -> ListFairness:
    """Unless `sliced`, without the figures by run, placement and period."""
    (start, end), project = query.span, judge.project
    only = query.model_dump(include={"placement", "run"}, exclude_none=True)
    first, last = start // DAY, (end - 1) // DAY
    starts = period_of(pl.col("day") * DAY, query.period).alias("start")

    def chosen(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(pl.col("day").is_between(first, last), **only).with_columns(starts)

    # A later list, or one of another placement, may be the one that an event belongs to.
    held = log.count_logged(judge.connection, project)
    held = held.filter(pl.col("day").is_between(first, last + 1))
    share = min(1.0, MOST_READ / (int(held["logged"].sum()) or 1))
    tally = chosen(pl.concat(judge.tallies(held, share))).sort("list", "hash")
    tally = judge.with_groups(tally.filter(pl.col("time").is_between(start, end, "left")))
    stored = chosen(judge.read(daily_sums, first))
    sums = stored.filter(pl.col("logged").sum().over("day", "source") > 0)
    if share == 1:
        sums = chosen(log.with_sources(judge.connection, project, log.sums_of(tally)))
    block: Any = {}
    blocks = _slices(judge, tally, sums, share) if sliced else {}
    if len(sums):
        days = sums["day"].cast(pl.Date)
        block = judge.block(tally, sums, share) | {"covers": [str(days.min()), str(days.max())]}
        block["summary"] = log_page.summary(block)
    expired = stored.filter(
        pl.col("lists").sum().over("start") > 0, pl.col("logged").sum().over("start") == 0
    )
    if sliced and len(expired):
        groups = judge.with_groups(chosen(judge.read(daily_groups, first)), may_form=False)
        for day in expired["start"].unique().sort()[-MAX_SLICES - 1 :]:
            of_period = groups.filter(start=day), expired.filter(start=day)
            blocks["periods"].append(judge.expired(*of_period))
        blocks["periods"].sort(key=lambda each: each["start"])
    notes = [_LOST.format(project.lost_lists)] * bool(project.lost_lists)
    notes += [_SAMPLED.format(100 * share)] * (share < 1) + judge.notes
    notes += [_LATEST.format(name) for name, each in blocks.items() if len(each) > MAX_SLICES]
    notes += [_MIXED] * (sums["variant"].n_unique() > 1 and "fair" in sums["variant"])
    notes += [_SYNTHETIC] * bool(project.is_synthetic)
    notes += [_EARLIER] * ("before-0.3" in sums["placement"])
    return ListFairness(
        **block,
        **{name: each[-MAX_SLICES:] for name, each in blocks.items()},
        group=judge.specs,
        period=query.period,
        not_judged=max(0, project.n_events - block.get("events", 0)),
        lost=project.lost_lists,
        sampled=share,
        notes=notes,
    )


def _slices(judge: "LogJudge", tally: pl.DataFrame, sums: pl.DataFrame, share: float) -> Any:
    """The blocks by run, placement and period: one more than are listed, where there are more."""
    found: dict[str, list[Any]] = {}
    for name, keys in _SLICES.items():
        ordered = sums.sort(run_number(judge.runs) if name == "runs" else keys[0], keys[-1])
        found[name] = []
        for value in ordered[keys].unique(maintain_order=True).to_dicts()[-MAX_SLICES - 1 :]:
            own = [pl.col(key).eq_missing(each) for key, each in value.items()]
            found[name].append(judge.block(tally.filter(own), sums.filter(own), share) | value)
    return found


class LogJudge:
    """Gives the figures of any part of one project's log, in one snapshot of the database."""

    def __init__(self, connection: sa.Connection, project: Project, specs: list[str]) -> None:
        self.connection, self.project, self.specs = connection, project, [*dict.fromkeys(specs)]
        self._targets: dict[str | None, ExposureTargets | None] = {}
        self._formed: dict[str, dict[str, str]] = {}
        self.notes: list[str] = []

    def tallies(self, held: pl.DataFrame, share: float = 1) -> Iterable[pl.DataFrame]:
        """Of the days in `held`, which `count_logged` gave: a few users' at a time."""
        connection, project = self.connection, self.project
        for which in log.in_steps(project, set(held["day"]), int(held["logged"].sum()), share):
            yield log.with_sources(connection, project, log.read_tally(connection, project, which))

    def read(self, table: sa.Table, first_day: int = 0) -> pl.DataFrame:
        query = table.select().where(matching(table, self.project), table.c.day >= first_day)
        return log.with_sources(self.connection, self.project, read_frame(self.connection, query))

    def with_groups(self, rows: pl.DataFrame, may_form: bool = True) -> pl.DataFrame:
        for spec in self.specs:
            kept = slices.with_kept_groups(rows["groups", "run"], spec)
            if may_form and not kept["is_kept"].all():
                today = self._groups_today(spec)
                formed = rows["user"].replace_strict(today, default=None, return_dtype=pl.String)
                kept = kept.with_columns(kept["group"].zip_with(kept["is_kept"], formed))
            rows = rows.with_columns(slices.apart_by_origin(kept).alias(f"group:{spec}"))
        return rows

    def block(self, tally: pl.DataFrame, sums: pl.DataFrame, share: float = 1) -> dict[str, Any]:
        """Providers and their targets are those of the latest run among these lists."""
        block = click_block(tally, self.specs) | self.exposure(sums, by_user(tally)["lists"], share)
        if 0 < len(fair := sums.filter(variant="fair")) < len(sums):
            block["floors"] = self.exposure(fair, pl.Series([1]))["floors"]
        estimates = {name: round(block[name] / share) for name in ("users", "clicks", "events")}
        return plain(block | estimates | {"lists": sums["logged"].sum()})

    def expired(self, groups: pl.DataFrame, sums: pl.DataFrame) -> dict[str, Any]:
        """A user counts once for each day and source that they saw."""

        def figures(rows: pl.DataFrame) -> dict[str, Any]:
            counts: Any = rows["users", "lists", "clicks", "rates"].sum().row(0, named=True)
            rate = counts.pop("rates") / (counts["users"] or np.nan)
            return counts | {"precision": rate, "click_rate": rate}

        def by(spec: str) -> dict[str, Any]:
            parts = groups.drop_nulls(column := f"group:{spec}").sort(column).partition_by(column)
            return {"groups": {part[column][0]: figures(part) for part in parts}}

        overall = figures(groups)
        block = {"all": overall, "groupings": {spec: by(spec) for spec in self.specs}}
        counts = {name: overall[name] for name in ("users", "clicks")}
        counts["lists"] = sums["lists"].sum()
        block |= self.exposure(sums, pl.ones(overall["users"], eager=True))
        return plain(block | counts | {"expired": True, "start": sums["start"][0]})

    def exposure(self, sums: pl.DataFrame, visits: pl.Series, share: float = 1) -> dict[str, Any]:
        by_label = log.exposure_in(sums)
        labels = self._labels.filter(pl.col("number") < len(by_label))
        exposure = np.zeros(len(self._items.item_ids))
        exposure[labels["item"]] = by_label[labels["number"]]
        runs = sums.drop_nulls("run").sort(run_number(self.runs))["run"]
        run_id = runs[-1] if len(runs) else self.project.live_run
        if run_id not in self._targets:
            self._targets[run_id] = None
            with suppress(InputError):  # The column of providers may have been removed since.
                self._targets[run_id] = self._targets_of(self.runs.get(run_id or ""))
        seen = int(sums["lists"].sum()), visits.to_numpy(), self._is_available, share
        return exposure_block(exposure, self._targets[run_id], *seen)

    def _targets_of(self, run: Run | None) -> ExposureTargets:
        """Today's providers of the items, with their demand in the events that the run saw."""
        counts = self._demand.filter(pl.col("version") <= ((run and run.data_version) or 0))
        items = positions(counts["item"], self._items.item_ids).repeat(counts["users"].to_numpy())
        # Only each item's number of users matters, so every pair gets a user of its own.
        users, ones = np.arange(len(items), dtype=np.int32), np.ones(len(items))
        demand = Ratings(users, items, ones, len(items), len(self._items.item_ids))
        options: Any = run.options if run else {"providers": None, "target": "catalogue"}
        settings = options["target"], options.get("floors")
        return form_targets(options["providers"], self._items, demand, *settings)

    def _groups_today(self, spec: str) -> dict[str, str]:
        if spec_key(spec).startswith("item:"):
            raise InputError("Groups of items are providers. They show here once a run has them.")
        if spec not in self._formed:
            users = as_table(all_rows(self.connection, self.project, "users"))
            data = _with_attributes("user", users)
            if _BY_ACTIVITY.search(spec_key(spec)):
                data = read_snapshot(self.connection, self.project.id).dataset()
            groups = user_groups(spec, data, 0)
            pairs = zip(data.user_ids, groups.codes.tolist(), strict=True)
            self._formed[spec] = {user: groups.names[code] for user, code in pairs if code >= 0}
            self.notes.append(_FORMED.format(spec))
        return self._formed[spec]

    @cached_property
    def runs(self) -> dict[str, Run]:
        sources = sa.select(daily_sums.c.source).where(matching(daily_sums, self.project))
        rows = read_frame(self.connection, sources.distinct())
        ids = {*log.with_sources(self.connection, self.project, rows)["run"], self.project.live_run}
        return {run_id: get_run(self.connection, run_id) for run_id in ids if run_id}

    @cached_property
    def _demand(self) -> pl.DataFrame:
        """How many `users` first had each `item` in time for the run that saw each `version`."""
        versions = sorted({run.data_version or 0 for run in self.runs.values()} | {0})
        first = sa.func.min(events.c.version)
        seen_by = sa.case(*((first <= each, each) for each in versions)).label("version")
        own = matching(events, self.project), events.c.version <= versions[-1], IS_POSITIVE
        pairs = sa.select(events.c.item, seen_by).where(*own).group_by("user", "item").subquery()
        query = sa.select(pairs, sa.func.count().label("users")).group_by(*pairs.c)
        key = self.project.number, self.project.last_deletion, *self.runs
        return _demands.recall(key, lambda: read_frame(self.connection, query))

    @cached_property
    def _stored_items(self) -> pl.DataFrame:
        return as_table(all_rows(self.connection, self.project, "items"))

    @cached_property
    def _items(self) -> Dataset:
        return _with_attributes("item", self._stored_items.drop("available"))

    @cached_property
    def _is_available(self) -> Any:
        gone = self._stored_items.filter(~pl.col("available"))["item"]
        return ~self._items.item_ids.is_in(gone.implode()).to_numpy()

    @cached_property
    def _labels(self) -> pl.DataFrame:
        """The `item`'s position for each `number` that stands for one of today's items."""
        labels = log.read_labels(self.connection, self.project)
        found = labels.with_columns(item=positions(labels["text"], self._items.item_ids))
        return found.filter(pl.col("item") >= 0)


def _with_attributes(role: str, table: pl.DataFrame) -> Dataset:
    """Users or items in their stored order, each with one interaction. They have no tags."""
    count, other = len(table), "item" if role == "user" else "user"
    codes: Any = {f"{role}s": np.arange(count, dtype=np.int32)}
    codes[f"{other}s"] = np.zeros(count, np.int32)
    sizes: Any = {f"n_{role}s": count, f"n_{other}s": 1}
    parts: Any = {"ratings": Ratings(**codes, **sizes, values=np.ones(count))}
    parts |= {f"{role}_ids": table[role], f"{role}_attributes": table.drop(role, "^tags$")}
    parts |= {f"{other}_ids": pl.Series([""]), f"{other}_attributes": pl.DataFrame()}
    return Dataset(**parts | {"scale": Scale(0, 1), "tags": None})
