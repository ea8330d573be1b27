"""A log of the lists that were shown: who clicked on them, and whose items they held.

A **tally** is a frame of lists, or of sums over some: `user`, `lists`, `places`, `clicks`, and a
column `group:SPEC` for each grouping. A list that was shown to nobody known has a null user.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ids import positions, sort_ids
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.figures import UNTESTED, by_group
from equirec.evaluation.gap import QUALITY
from equirec.evaluation.intervals import MIN_MEMBERS, RESAMPLES
from equirec.evaluation.lists.judge import quality_columns
from equirec.evaluation.lists.providers import exposure_figures, of_columns
from equirec.evaluation.verdict import overall_verdict
from equirec.groups.forming import Groups
from equirec.groups.providers import ExposureTargets
from equirec.measures.exposure import position_discounts
from equirec.options import Period

SECOND, DAY = 1_000_000, 86_400_000_000
"""In microseconds, as times are."""
COUNTS = ("lists", "places", "clicks")
_LONGEST = 1_000
_EVERY = {"day": "1d", "week": "1w", "month": "1mo"}


def attribute(lists: pl.DataFrame, items: Ints, events: pl.DataFrame) -> pl.DataFrame:
    """Add each list's `clicks`, which are its places with an event, and its number of `events`.

    `lists` has `user`, `time`, `list` and `places`, and `items` holds theirs, one after another.
    `events` has `user`, `item`, `time` and `list`. One that names no list belongs to its user's
    latest that held the item, within 24 hours.
    """
    rows = np.arange(len(lists), dtype=np.uint32).repeat(lists["places"].to_numpy())
    users = pl.concat((lists["user"], events["user"])).rank("dense").fill_null(0).cast(pl.Int64)
    width = int(max(items.max(initial=0), events["item"].to_numpy().max(initial=0))) + 1
    keys = users[: len(lists)].to_numpy()[rows] * width + items
    events = events.select("time", "list", key=users[len(lists) :] * width + events["item"])
    at = np.flatnonzero(pl.Series(keys).is_in(events["key"].implode()))
    places = lists.select(pl.col("time", "list").gather(rows[at]), key=keys[at], row=rows[at])
    # An event that is timed to the second may seem to precede a list of that same second.
    latest = pl.col("time") + (pl.col("time") % SECOND == 0) * (SECOND - 1)
    unnamed = events.filter(pl.col("list").is_null()).select("key", time=latest).sort("time")
    by_time = unnamed.join_asof(
        places.sort("time", "row"), on="time", by="key", tolerance=DAY, check_sortedness=False
    )
    by_name = events.join(places, on=("key", "list"))
    found = pl.concat(each.select("row", "key") for each in (by_time, by_name)).drop_nulls()
    counts = (np.bincount(each["row"], minlength=len(lists)) for each in (found.unique(), found))
    return lists.with_columns(lists=1, **dict(zip(("clicks", "events"), counts, strict=True)))


def ranks_of(lengths: Ints) -> Ints:
    """Each place's rank from 0, in lists of these lengths that follow one another."""
    return np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths).repeat(lengths)


def discounts_of(lengths: Ints) -> Floats:
    return position_discounts(int(lengths.max(initial=0)))[ranks_of(lengths)]


def period_of(times: pl.Expr, period: Period) -> pl.Expr:
    """The first day of each time's period, in UTC."""
    return times.cast(pl.Datetime("us")).dt.truncate(_EVERY[period]).dt.date()


def by_user(tally: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Each known user's sums and click `rate`; apart for each value of the `keys` that they had."""
    sums = tally.drop_nulls("user").group_by("user", *keys).agg(pl.col(COUNTS).sum())
    # In an order that depends on nothing else, since resampling goes by it.
    sums = sums.filter(pl.col("places") > 0).sort(*keys, *COUNTS)
    return sums.with_columns(rate=pl.col("clicks") / pl.col("places"))


def click_block(
    tally: pl.DataFrame, specs: Sequence[str], seed: int = 0, resamples: int = RESAMPLES
) -> dict[str, Any]:
    """A ListBlock without its providers. Each user counts once, however many lists they saw."""
    settings = seed, resamples, max(1, len(specs))
    groupings = {spec: _grouping(tally, spec, *settings) for spec in specs}
    everyone = _grouping(tally.with_columns(pl.lit("all").alias("group:")), "", *settings)
    overall = everyone["groups"].get("all", {"users": 0})
    return {
        "verdict": overall_verdict(each["verdict"] for each in groupings.values() or [UNTESTED]),
        "n": tally["places"].max() or 0,
        "measure": "precision",
        "click_rate": True,
        "users": overall["users"],
        **{name: tally[name].sum() for name in ("lists", "clicks", "events")},
        "all": overall,
        "groupings": groupings,
    }


def _grouping(
    tally: pl.DataFrame, spec: str, seed: int, resamples: int, among: int
) -> dict[str, Any]:
    members = by_user(tally, column := f"group:{spec}").drop_nulls(column)
    names, rates = sort_ids(members[column]), members["rate"].to_numpy()
    groups = Groups(spec, tuple(names), positions(members[column], names))
    comparison = Comparison(groups, np.ones(len(members)), seed, resamples, None, among)
    tested = comparison.test(rates, QUALITY) if rates.any() else UNTESTED
    lists, clicks = (comparison.totals(members[name].to_numpy()) for name in ("lists", "clicks"))
    columns = {
        "users": comparison.sizes,
        "enough_data": comparison.sizes >= MIN_MEMBERS,
        "listed": comparison.sizes,
        "lists": lists,
        "clicks": clicks,
        "click_rate": comparison.means(rates),
        "without_feedback": comparison.means(1.0 * (rates == 0)),
        **quality_columns(
            comparison, {"precision": rates, "hit_rate": 1.0 * (rates > 0)}, "precision"
        ),
    }
    facts = {"measure": "precision", "controlled_for": None, "comparable": True, "raw": tested}
    return {**tested, **facts, "groups": by_group(names, columns)}


def exposure_block(
    exposure: Floats,
    targets: ExposureTargets | None,
    lists: int,
    visits: Ints,
    is_available: Mask,
    sampled: float = 1.0,
    seed: int = 0,
) -> dict[str, Any]:
    """The `providers` and `floors` of so many `lists`, which gave each item this `exposure`.

    An item is due nothing if it is unavailable and none of these lists held it. A user sees much
    the same list again, so the level of chance goes by the effective number of users, from the
    `visits` of a `sampled` share of them.
    """
    if targets is None or not (lists and exposure.any()):
        return {"providers": None, "floors": {}}
    users = (1.0 * visits).sum() ** 2 / (1.0 * visits @ visits) / sampled if len(visits) else lists
    length = abs(position_discounts(_LONGEST).cumsum() - exposure.sum() / lists).argmin() + 1
    filled = np.full(length, round(users))
    figures = []
    for providers in targets.columns:
        shown: Any = np.bincount(providers.codes + 1, exposure, len(providers.names) + 1)[1:]
        due = replace(providers, targets=providers.among(is_available | (exposure > 0)))
        figures.append(exposure_figures(shown, filled, due, seed))
    floors = {
        floor.name: {
            "asked": floor.share,
            "delivered": exposure @ floor.members[:-1] / exposure.sum(),
        }
        for floor in targets.floors
    }
    return {"providers": of_columns(figures), "floors": floors}
