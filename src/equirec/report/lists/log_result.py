"""The audit of a log of lists. It gives the figures that the service gives of its own."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from equirec.data.attributes import fold, is_among
from equirec.data.dataset import Dataset
from equirec.data.ids import ANONYMOUS
from equirec.errors import InputError
from equirec.evaluation.figures import Figures, plain
from equirec.evaluation.lists import log
from equirec.evaluation.lists.judge import ListJudge
from equirec.report.documents import origin
from equirec.report.lists.audit_result import ListAudit, list_data
from equirec.report.result import group_labels


@dataclass(frozen=True, repr=False)
class LogAudit(ListAudit):
    """To its tables, each item is a list of one place that is visited as often as it is exposed."""

    _tally: pl.DataFrame = field(compare=False)

    def by_user(self) -> pl.DataFrame:
        """A row for each user who was shown a list, with their click rate and their groups."""
        users = log.by_user(self._tally, *self._tally.select("^group:.*$").columns).sort("user")
        users = users.with_columns(user=self._data.user_ids.gather(users["user"]))
        return self._data.id_types.restore(users.rename({"rate": "click_rate"}))


def audit_log(
    data: Dataset, judge: ListJudge, options: Figures, notes: list[str], title: str | None
) -> LogAudit:
    """`judge` has the groupings and the targets."""
    assert data.log is not None
    assert data.lists is not None
    lengths = np.minimum(data.lists.lengths, options["n"] or len(data.lists))
    kept = log.ranks_of(data.lists.lengths) < lengths.repeat(data.lists.lengths)
    items, discounts = data.lists.items[kept], log.discounts_of(lengths)
    tally = log.attribute(data.log.with_columns(places=lengths), items, _events(data))
    labels = {name: of.gather(tally["user"]) for name, of in group_labels(judge.groupings).items()}
    tally = tally.with_columns(
        start=log.period_of(pl.col("time"), options["period"]).cast(pl.String),
        user=pl.when(data.user_ids.gather(tally["user"]) != ANONYMOUS).then("user"),
        **labels,
    )
    is_available = np.ones(len(data.item_ids), np.bool_)
    for column in (each for each in data.item_attributes if fold(each.name) == "available"):
        is_available = ~is_among(column.fill_null("true"), ["false", "no", "0"]).to_numpy()

    def exposure(is_own: Any) -> Any:
        return np.bincount(items, discounts * is_own.repeat(lengths), len(data.item_ids))

    def block(is_own: Any) -> dict[str, Any]:
        own, seed = tally.filter(is_own), judge.seed
        seen = len(own), log.by_user(own)["lists"].to_numpy(), is_available
        clicks = log.click_block(own, options["group"], seed, judge.resamples)
        return clicks | log.exposure_block(exposure(is_own), judge.targets, *seen, seed=seed)

    everything = np.ones(len(tally), np.bool_)
    days = tally.select(log.period_of(pl.col("time"), "day"))["time"]
    starts = tally["start"].unique().sort()
    document = {
        **block(everything),
        "covers": [str(days.min()), str(days.max())],
        "period": options["period"],
        "periods": [
            block((tally["start"] == start).to_numpy()) | {"start": start} for start in starts
        ],
        **origin("audit-lists", options, data, notes, title),
        "data": list_data(data, judge),
    }
    if targets := judge.targets:
        shown = exposure(everything)
        is_due = is_available | (shown > 0)
        due = (replace(each, targets=each.among(is_due)) for each in targets.columns)
        judge = replace(judge, targets=replace(targets, columns=tuple(due), visits=shown))
    each_item = np.arange(len(data.item_ids), dtype=np.int32)[:, None]
    return LogAudit(plain(document), data, judge, each_item, None, tally)


def _events(data: Dataset) -> pl.DataFrame:
    schema: Any = {"user": pl.Int32, "item": pl.Int32, "time": pl.Int64, "list": pl.Int64}
    if data.later is None:
        return pl.DataFrame(schema=schema)
    if (hits := data.later.goal_events).times is None:
        raise InputError("The lists are a log, so each row of the feedback needs a timestamp too.")
    events = pl.DataFrame({"user": hits.users, "item": hits.items, "time": hits.times})
    named = pl.DataFrame(schema=schema) if data.named_lists is None else data.named_lists
    return events.join(named.cast(schema), on=events.columns, how="left")
