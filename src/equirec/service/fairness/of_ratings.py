"""Fairness in service: the predictions that were live, against the feedback that then came."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from equirec.data.ids import positions, sort_ids
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.evaluation.figures import GapVerdict, plain
from equirec.evaluation.lists.log import SECOND, period_of
from equirec.evaluation.ratings.errors import Errors, compare
from equirec.groups.forming import Groups, form_groups
from equirec.groups.specs import ColumnRule
from equirec.options import Period
from equirec.reading.values.numbers import LARGEST
from equirec.report import findings
from equirec.report.ratings.audit_page import verdict_sentence
from equirec.service.data.exports import read_snapshot
from equirec.service.errors import invalid_field
from equirec.service.fairness import slices
from equirec.service.fairness.slices import MAX_SLICES, Memory, run_number, spec_key
from equirec.service.settings import LAST_SECOND
from equirec.service.store import attributes
from equirec.service.store.projects import Project
from equirec.service.store.reading import judged_feedback, known_ratings
from equirec.service.store.reports import read_report
from equirec.service.store.runs import Run, get_run

_NO_GROUP = "no group"
_slices = Memory[dict[str, Any]](size=lambda block: 1 + len(block["groups"]), most=20_000)
_ANY_SCALE = (-LARGEST, LARGEST)
_COLUMNS = ("user", "item", "rating", "timestamp")
_DATES = (-62_135_596_800 + 7 * 86_400, LAST_SECOND)
"""The seconds of the years 1 to 9999. Feedback with another timestamp is dated by its arrival."""


class Figures(BaseModel):
    """A block of `report.json`. A figure that the feedback cannot give is null."""

    model_config = ConfigDict(extra="allow")

    verdict: GapVerdict = "too_little_data"
    users: int = 0
    ratings: int = 0
    rmse: float | None = None
    r_grp: float | None = None
    r_indv: float | None = None
    gap: dict[str, Any] | None = None
    groups: dict[str, dict[str, Any]] = {}
    ungrouped: dict[str, Any] | None = Field(
        default=None, description="The figures of those in no group, who have no part in the gap."
    )


class Compared(Figures):
    base: Figures = Field(Figures(), description="The same, before the fair step.")


class OfRun(Compared):
    run: str


class OfPeriod(Compared):
    start: date


class Fairness(Compared):
    group: str
    period: Period
    not_judged: int = Field(
        description="Feedback that came with no live model, or whose pair the model had seen."
    )
    summary: list[str] = Field([], description="The verdict in words, as an audit puts it.")
    notes: list[str] = []
    runs: list[OfRun] = Field([], description=f"The last {MAX_SLICES}, oldest first.")
    periods: list[OfPeriod] = Field([], description=f"The last {MAX_SLICES}, oldest first.")
    further: list["Fairness"] = Field([], description="The same, by each further grouping.")


def measure(
    connection: sa.Connection, project: Project, specs: list[str], period: Period
) -> Fairness:
    if not specs:
        raise invalid_field("group", "name one, since there is no live run to take it from")
    rows = judged_feedback(connection, project)
    runs = {run_id: get_run(connection, run_id) for run_id in rows["run"].unique()}
    studies = [_study(connection, project, spec, rows, runs, len(specs)) for spec in specs]
    facts = {"period": period, "not_judged": project.n_feedback - len(rows)}
    first, *further = (study.figures(period) | facts for study in studies)
    return Fairness.model_validate(first | {"further": further})


@dataclass(frozen=True)
class _Study:
    """The judged feedback, with each row's `group` under one grouping.

    A slice's figures follow from its own rows and runs alone, so later ones cannot move them.
    """

    spec: str
    rows: pl.DataFrame
    runs: dict[str, Run]
    order: list[str]
    """The groups as their run lists them."""
    notes: list[str]
    groupings: int

    def figures(self, period: Period) -> dict[str, Any]:
        if self.rows.is_empty():
            return {"group": self.spec}
        dated = pl.when(pl.col("timestamp").is_between(*_DATES)).then("timestamp")
        seconds = dated.otherwise("received").floor().cast(pl.Int64)
        rows = self.rows.with_columns(start=period_of(seconds * SECOND, period))
        overall = self._compared(rows, with_empty=True)
        return overall | {
            "group": self.spec,
            "summary": _summary(self.spec, overall),
            "notes": self.notes,
            "runs": self._sliced(rows.sort("number"), "run"),
            "periods": self._sliced(rows.sort("start"), "start"),
        }

    def _sliced(self, rows: pl.DataFrame, column: str) -> list[dict[str, Any]]:
        parts = rows.partition_by(column)[-MAX_SLICES:]
        return [self._compared(part) | {column: part[column][0]} for part in parts]

    def _compared(self, rows: pl.DataFrame, with_empty: bool = False) -> dict[str, Any]:
        with_empty = with_empty and rows["origin"].n_unique() == 1
        present = set(rows["group"].unique())
        extra = [name for name in self.order if with_empty and name not in present]
        # The rows name their project and their runs.
        digest = rows.hash_rows().to_numpy().sum()
        key = self.spec, self.groupings, tuple(self.order), tuple(extra), digest
        return _slices.recall(key, lambda: self._worked_out(rows, extra))

    def _worked_out(self, rows: pl.DataFrame, extra: list[str]) -> dict[str, Any]:
        rows = rows.with_columns(slices.apart_by_origin(rows))
        group_loss = self.runs[rows["run"][rows["number"].arg_max() or 0]].options["group_loss"]
        ungrouped = rows.filter(pl.col("group").is_null()).with_columns(group=pl.lit(_NO_GROUP))
        blocks = self._blocks(rows, group_loss, extra)
        for block in blocks.values():
            listed = [name for name in self.order if name in block["groups"]]
            block["groups"] = dict.fromkeys(listed) | block["groups"]
        if len(ungrouped):
            for variant, block in self._blocks(ungrouped, group_loss, []).items():
                blocks[variant]["ungrouped"] = block["groups"][_NO_GROUP]
        return blocks["prediction"] | {"base": blocks["base"]}

    def _blocks(self, rows: pl.DataFrame, group_loss: Any, extra: list[str]) -> dict[str, Any]:
        """Whoever two runs put in different groups counts in each, for that run's feedback."""
        side = "item" if _is_of_items(self.spec) else "user"
        rows = rows.with_columns(pl.col("user", "item").rank("dense").cast(pl.Int32) - 1)
        members = rows.select(side, "group").unique().sort(side, "group").with_row_index("member")
        split = rows.join(members, on=(side, "group"), nulls_equal=True)
        split = split.with_columns(pl.col("member").cast(pl.Int32).alias(side))
        names = sort_ids(pl.concat([rows["group"].drop_nulls(), pl.Series(extra, dtype=pl.String)]))
        codes = positions(members["group"], names)
        groups = Groups(self.spec, tuple(names), codes, of_items=side == "item")

        blocks, comparison = {}, None
        for column in ("prediction", "base"):
            errors = _errors(split, column)
            comparison = comparison or compare(
                errors.ratings, groups, group_loss, groupings=self.groupings
            )
            blocks[column] = plain({**errors.block(comparison), **_errors(rows, column).overall})
        return blocks


def _as_ratings(rows: pl.DataFrame, n_users: int, n_items: int) -> Ratings:
    """From rows that are sorted by their positions, `user` and `item`."""
    users, items, values = (rows[name].to_numpy(writable=True) for name in _COLUMNS[:3])
    return Ratings(users, items, values, n_users, n_items)


def _errors(rows: pl.DataFrame, column: str) -> Errors:
    rows = rows.sort("user", "item")
    shape = (last + 1 for last in rows["user", "item"].max().row(0))
    return Errors(_as_ratings(rows, *shape), rows[column].to_numpy())


def _study(
    connection: sa.Connection,
    project: Project,
    spec: str,
    rows: pl.DataFrame,
    runs: dict[str, Run],
    groupings: int,
) -> _Study:
    rows = slices.with_kept_groups(rows, spec).with_columns(number=run_number(runs))
    theirs, others = rows.filter("is_kept"), rows.remove("is_kept")
    order, notes = _order(connection, spec, theirs), []
    if len(others):
        first = runs[others["run"][others["number"].arg_min() or 0]]
        unformed = f"The runs behind {len(others):,} of these ratings kept no groups by {spec}."
        try:
            groups, names = regroup(connection, project, spec, others, first)
        except InputError:
            if theirs.is_empty():
                raise
            notes.append(f"{unformed} None can be formed now, so those are in no group.")
        else:
            others, order = others.with_columns(group=names), order or list(groups.names)
            notes.append(
                f"{unformed} Those groups come from today's attributes, and from the ratings that "
                f"run {first.id[:8]} saw, so their figures move if attributes change."
            )
    return _Study(spec, pl.concat([theirs, others]), runs, order, notes, groupings)


def _order(connection: sa.Connection, spec: str, rows: pl.DataFrame) -> list[str]:
    if rows.is_empty() or spec_key(spec) == "user":
        return []
    report = read_report(connection, rows["run"][rows["number"].arg_max() or 0])
    assert report
    listed = report.groups.select("grouping", "group").unique(maintain_order=True)
    return [name for own, name in listed.iter_rows() if spec_key(own) == spec_key(spec)]


def _summary(spec: str, block: Any) -> list[str]:
    block = block | {"individual": spec_key(spec) == "user"}
    block["members"] = "items" if _is_of_items(spec) else "users"
    said = [verdict_sentence(spec, block, False)]
    if block["verdict"] == "gap" and block["gap"]:
        said.append(findings.grounds(block))
    return list(filter(None, [*said, findings.bias(spec, block)]))


def _is_of_items(spec: str) -> bool:
    return spec_key(spec).startswith("item:")


def regroup(
    connection: sa.Connection, project: Project, spec: str, rows: pl.DataFrame, first: Run
) -> tuple[Groups, pl.Series]:
    """The groups, and each row's, by today's attributes and the ratings that `first` saw.

    A user who came later is placed by what they had rated before their first feedback, so no
    rating that arrives afterwards moves anyone.
    """
    snapshot = read_snapshot(connection, project.id, ratings=rows.select(_COLUMNS))
    # Groups by attribute need the feedback alone, which spares reading every rating.
    with suppress(InputError):
        data = snapshot.dataset(_ANY_SCALE)
        groups = form_groups(spec, data, data.ratings)
        if all(isinstance(rule, ColumnRule) for rule in groups.rules):
            return groups, _names(groups, rows, data.item_ids if groups.of_items else data.user_ids)

    ratings = known_ratings(connection, project)
    data = replace(snapshot, ratings=ratings).dataset(_ANY_SCALE)
    early = ratings.filter(pl.col("version") <= (first.data_version or 0))
    early = (early if len(early) else ratings).unique(("user", "item"), keep="last")
    users, items = positions(early["user"], data.user_ids), positions(early["item"], data.item_ids)
    early = early.with_columns(user=users, item=items).sort("user", "item")
    seen = _as_ratings(early, len(data.user_ids), len(data.item_ids))
    groups = form_groups(spec, data, seen, first.options["seed"])
    if groups.of_items:
        return groups, _names(groups, rows, data.item_ids)

    later = rows.filter(seen.user_counts[positions(rows["user"], data.user_ids)] == 0)
    later = later.group_by("user").agg(since=pl.col("version").min())
    before = pl.col("rating").filter(pl.col("version") < pl.col("since"))
    later = later.join(ratings, on="user").group_by("user").agg(before)
    later = later.join(snapshot.users, on="user").select("user", "rating", "attributes")
    codes = groups.codes.copy()
    codes[positions(later["user"], data.user_ids)] = [
        groups.place(user, attributes.as_texts(described), np.array(given))
        for user, given, described in later.iter_rows()
    ]
    return groups, _names(replace(groups, codes=codes), rows, data.user_ids)


def _names(groups: Groups, rows: pl.DataFrame, ids: pl.Series) -> pl.Series:
    codes = groups.codes[positions(rows["item" if groups.of_items else "user"], ids)]
    return pl.Series([*groups.names, None], dtype=pl.String).gather(codes)
