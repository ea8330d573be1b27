"""How what was served is divided: by run, and by period."""

from typing import Literal

import polars as pl

from equirec.service.settings import LAST_SECOND
from equirec.service.store.runs import Run

Period = Literal["day", "week", "month"]

MAX_SLICES = 60
_EVERY = {"day": "1d", "week": "1w", "month": "1mo"}
_DATES = (-62_135_596_800 + 7 * 86_400, LAST_SECOND)
"""The seconds of the years 1 to 9999. Feedback with another timestamp is dated by its arrival."""


def run_number(runs: dict[str, Run]) -> pl.Expr:
    """Of each row's `run`. A later run has a higher one."""
    numbers = {run.id: run.number for run in runs.values()}
    return pl.col("run").replace_strict(numbers, default=None, return_dtype=pl.Int64)


def period_start(period: Period, otherwise: pl.Expr) -> pl.Expr:
    """Of each row's `timestamp`; or of `otherwise`, in seconds too, where that is no date."""
    seconds = pl.when(pl.col("timestamp").is_between(*_DATES)).then("timestamp")
    moment = pl.from_epoch(seconds.otherwise(otherwise).floor().cast(pl.Int64))
    return moment.dt.truncate(_EVERY[period]).dt.date()
