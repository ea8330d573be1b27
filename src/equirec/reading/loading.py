"""Any set of tables in, one Dataset out."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from equirec.compute.columns import extremes
from equirec.compute.parallel import map_threads
from equirec.data.dataset import Dataset, Scale
from equirec.data.events import Effect
from equirec.data.ids import TEXT
from equirec.data.interactions import Interactions
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.reading.columns import kinds
from equirec.reading.columns.nested import is_by_row
from equirec.reading.entries import Entries, read_entries
from equirec.reading.formats.files import Upload, fingerprints
from equirec.reading.formats.sources import Source, movielens_tables
from equirec.reading.id_map import IdMap, IdTable, tags_and_attributes
from equirec.reading.log import find_log, rows_of
from equirec.reading.members import read_members
from equirec.reading.options import Columns, Layout, Missing, ScaleLike, Words, options_among
from equirec.reading.ordering import to_interactions, to_lists, to_ratings
from equirec.reading.state import Reading

__all__ = ["Source", "Upload", "file_name", "load", "load_lists", "read_dataset"]
# In the order of reading. A column number in the options belongs to the first table with its role.
_KINDS = {
    "predictions": kinds.PREDICTIONS,
    "lists": kinds.LISTS,
    "candidates": kinds.CANDIDATES,
    "baseline": kinds.BASELINE,
    "ratings": kinds.RATINGS,
    "interactions": kinds.INTERACTIONS,
    "history": kinds.HISTORY,
    "feedback": kinds.FEEDBACK,
}
_FEW_ITEMS = 10
Tables = dict[str, Entries]


def load(
    ratings: Source | None = None,
    users: Source | None = None,
    items: Source | None = None,
    feedback: Source | None = None,
    *,
    predictions: Source | None = None,
    implicit: bool | None = None,
    scale: ScaleLike | None = None,
    columns: Columns | None = None,
    missing: Missing | None = None,
    layout: Layout | None = None,
    sheet: str | Sequence[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    time_format: str | None = None,
    positive: Words | None = None,
    negative: Words | None = None,
    goal: Words | None = None,
    min_rating: float | None = None,
) -> Dataset:
    """Read ratings or interactions, and what is known of users and items, from files or frames.

    Each table is a path, a pandas, Polars or Arrow frame, a dict of columns or a list of rows.

    Args:
        ratings: user, item, rating and any timestamp; or a users × items sheet or matrix. A
            table with no rating column is interactions: user, item; count, timestamp and type.
            A MovieLens folder or zip stands for ratings, users and items together.
        users: A user column, and attributes to group by.
        items: An item column, and any name, tags and attributes.
        feedback: Later ratings or interactions, to judge by.
        predictions: user, item, rating and an outside model's prediction, in place of `feedback`.
        implicit: True takes each row as an interaction, even if it has a rating. False demands
            ratings. By default, the columns tell.
        scale: The lowest and highest rating, as `(1, 5)` or `"1:5"`. By default, from the data.
        columns: A header or a column number from 1 for each role that is not recognised, as in
            `{"user": "login"}`. Give a list where tables differ, and `"none"` for no such column.
        missing: Each column's codes for "no value", as in `{"age": -1, "rating": [0, 99]}`.
        layout: `"long"` for one rating a row, or `"matrix"` for a users × items sheet.
        sheet: The workbook's sheet to read; or a list, if several tables need one.
        encoding: The encoding of the text files, such as `"cp1252"`.
        delimiter: What separates the cells of the text files.
        time_format: The `strftime` format of the timestamps.
        positive: Every type of event that shows interest, where they are not plain English.
        negative: The types that take interest back, as a return does.
        goal: The types to predict and judge by, such as `"purchase"`. The others are evidence.
        min_rating: Take ratings of at least this as interactions, and leave the others out.

    Returns:
        A Dataset, whose `notes` and `counts` tell what was dropped or merged.

    Raises:
        InputError: A table cannot be read, or could mean two things. The message has the remedy.

    Example:
        >>> import equirec
        >>> ratings = {"user": [1, 1, 2], "item": ["soup", "pie", "pie"], "rating": [4, 5, 2]}
        >>> equirec.load(ratings, users={"user": [1, 2], "gender": ["F", "M"]}, scale=(1, 5))
        Dataset(3 ratings, 2 users, 2 items, scale 1 to 5)
    """
    reading = Reading(**options_among(locals()))
    if ratings is None and predictions is None:
        raise InputError("There is nothing to read: give ratings, or predictions.")
    if feedback is not None and predictions is not None:
        raise InputError("Give feedback or predictions, not both: predictions hold the feedback.")
    if implicit and predictions is not None:
        raise InputError(
            "Predictions are judged by ratings, so they cannot go with ", Option("implicit")
        )
    tables = {"ratings": ratings, "feedback": feedback, "predictions": predictions}
    return read_dataset(reading, implicit=implicit, users=users, items=items, **tables)


def load_lists(
    lists: Source,
    *,
    baseline: Source | None = None,
    history: Source | None = None,
    feedback: Source | None = None,
    users: Source | None = None,
    items: Source | None = None,
    as_candidates: bool = False,
    **options: Any,
) -> Dataset:
    """Read lists into `Dataset.lists`. `options` are the reading options of `equirec.load`.

    `history` and `feedback` are interactions, even if they have a rating column. Candidates may
    hold an item twice, and may be plain (user, item) rows in order; lists may not.
    """
    if lists is None:
        raise InputError("There is nothing to read: give the lists.")
    return read_dataset(
        Reading(**options),
        implicit=True,
        lists=None if as_candidates else lists,
        candidates=lists if as_candidates else None,
        baseline=baseline,
        history=history,
        feedback=feedback,
        users=users,
        items=items,
    )


def read_dataset(
    reading: Reading, *, implicit: bool | None = None, **given: Source | None
) -> Dataset:
    """`given` has the keys of `_KINDS`, `users` and `items`. `implicit` is as in `load`."""
    sources = {name: source for name, source in given.items() if source is not None}
    files = {name: file for name, source in sources.items() if (file := file_name(source))}
    shorten = _without_folders(sources.values())
    with fingerprints(sources.values()) as digests, reading:
        _unbundle(sources)
        tables = _read_tables(sources, reading, implicit)
        members = {
            kind.required[0]: read_members(sources[kind.name], kind, reading)
            for kind in (kinds.USERS, kinds.ITEMS)
            if kind.name in sources
        }
    users, items = (
        IdMap.of(role, list(tables.values()), members.get(role), reading) for role in kinds.IDS
    )
    if any("rating" in table.kind.required for table in tables.values()):
        parts = _ratings(tables, users, items, reading)
    else:
        _match_lists(tables, users, items, reading)
        _require_rows_for_all(tables, [n for n in tables if is_by_row(given[n])], users)
        parts = _interactions(tables, users, items, reading)
    tags, item_attributes = tags_and_attributes(items)
    first = tables.get("ratings") or next(iter(tables.values()), None)
    return Dataset(
        user_ids=users.ids,
        item_ids=items.ids,
        tags=tags,
        user_attributes=users.attributes(),
        item_attributes=item_attributes,
        notes=tuple(map(shorten, reading.notes)),
        counts=reading.counts,
        id_types=first.id_types if first else TEXT,
        files=files,
        digests={shorten(name): digest.result() for name, digest in digests.items()},
        **parts,
    )


def file_name(source: Source) -> str | None:
    if isinstance(source, Upload):
        return Path(source.name).name
    return Path(source).absolute().name if isinstance(source, str | os.PathLike) else None


def _without_folders(sources: Iterable[Source]) -> Callable[[str], str]:
    """Reports get passed on, so their notes name each file without the folders that it lay in.

    Files of one name keep the last folder, as in `train/data.csv`.
    """
    given = (source.name if isinstance(source, Upload) else source for source in sources)
    paths = {
        spelling: Path(path).absolute()
        for path in given
        if isinstance(path, str | os.PathLike) and len(Path(path).parts) > 1
        for spelling in (os.fspath(path), str(Path(path)))
    }
    uses = Counter(path.name for path in set(paths.values()))

    def short(found: re.Match[str]) -> str:
        path = paths[found[0]]
        return "/".join(path.parts[-1 if uses[path.name] == 1 else -2 :])

    spellings = "|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
    return partial(re.sub, spellings, short) if paths else str


def _unbundle(sources: dict[str, Source]) -> None:
    """A MovieLens folder or zip stands for each of its tables."""
    for name in ("users", "items"):
        if name in sources:
            sources[name] = movielens_tables(sources[name]).get(name, sources[name])
    for name in ("ratings", "interactions", "history"):
        if name in sources:
            bundle = movielens_tables(sources[name])
            sources[name] = bundle.pop("ratings", sources[name])
            sources |= bundle | sources


def _read_tables(sources: dict[str, Source], reading: Reading, implicit: bool | None) -> Tables:
    tables: Tables = {}
    for name, kind in _KINDS.items():
        if name not in sources:
            continue
        if name == "ratings" and (implicit or (implicit is None and reading.event_options)):
            kind = kinds.IMPLICIT if implicit else kinds.INTERACTIONS
        elif name == "ratings" and implicit is None and "predictions" not in tables:
            kind = kinds.RATINGS_OR_INTERACTIONS
        elif name == "feedback" and any("rating" not in t.kind.required for t in tables.values()):
            kind = kinds.LATER
        # A file that is held in memory goes once it is read.
        tables[name] = read_entries(sources.pop(name), kind, reading, placed=kind.is_lists)
    return tables


def _ratings(tables: Tables, users: IdMap, items: IdMap, reading: Reading) -> dict[str, Any]:
    training, judged = tables.get("ratings"), tables.get("predictions") or tables.get("feedback")
    nobody = np.empty(0, dtype=np.int32)
    known = Ratings(nobody, nobody, np.empty(0), len(users.ids), len(items.ids))
    held = predicted = unpredicted = None
    if training and judged:
        users.require_match(judged, training)
        items.require_match(judged, training)
    if training:
        known, _ = to_ratings(training, users, items, reading)
    if judged:
        held, predicted = to_ratings(judged, users, items, reading)
    if judged and predicted is not None and np.isnan(predicted).all():
        raise InputError(f"{judged.label} has no predictions: every one is empty or NaN.")
    scale = reading.declared_scale or _scale_of(known, held)
    if judged and held:
        known = _without(known, held, judged.label, reading)
        if predicted is not None and (is_absent := np.isnan(predicted)).any():
            unpredicted, held = held.take(is_absent), held.take(~is_absent)
            predicted = predicted[~is_absent]
            note = f"{judged.label}: {len(unpredicted):,} row(s) with no prediction were left out."
            reading.count("unpredicted", len(unpredicted), note)
    judging = {"feedback": held, "predictions": predicted, "unpredicted": unpredicted}
    return {"ratings": known, "scale": scale, **judging}


def _scale_of(*tables: Ratings | None) -> Scale:
    ends = [end for table in tables if table for end in extremes(table.values)]
    low, high = min(ends), max(ends)
    if low == high:
        raise InputError(
            f"Every rating is {low:g}, so there is no scale to read. If these are clicks or "
            "purchases, leave the rating column out. Else declare the scale, as in ",
            Option("scale", f"{1 if low > 1 else np.floor(low) - 1:g}:{max(np.ceil(low), 5):.15g}"),
        )
    return Scale(low, high, declared=False)


def _without(ratings: Ratings, judged: Ratings, label: str, reading: Reading) -> Ratings:
    """A model that had learnt the answers would look better than it is."""
    if not len(ratings) or not (shared := judged.holds(ratings.users, ratings.items)).any():
        return ratings
    if shared.all():
        raise InputError(f"Every rating is also in {label}, so none is left to learn from.")
    note = f"{shared.sum():,} rating(s) are also in {label}, and were dropped from training."
    reading.count("overlap", shared.sum(), note)
    return ratings.take(~shared)


def _match_lists(tables: Tables, users: IdMap, items: IdMap, reading: Reading) -> None:
    """Refuse a table whose ids match nothing, and count the users and items that only some have."""
    ranked = [table for table in tables.values() if table.kind.is_lists and len(table.users.codes)]
    done = [table for table in tables.values() if not table.kind.is_lists]
    later = tables.get("feedback")
    catalogue: list[IdTable] = [*done, *([items.members] if items.members else [])]
    for table in ranked:
        if judges := [later] if later else done:
            match = users.require_match(table, *judges)
            if later:
                unserved = match.other_ids - match.shared
                note = f"{unserved:,} of the {match.other_ids:,} users in {later.label} have no "
                name = f"users_without_{table.kind.name}"
                reading.count(name, unserved, f"{note}list in {table.label}.")
        if catalogue:
            match = items.require_match(table, *catalogue)
            unknown = match.ids - match.shared
            note = f"{unknown:,} of the {match.ids:,} items in {table.label} are in no other table."
            # Feedback alone lacks every item that nobody clicked, and the items' table has a note.
            is_news = catalogue not in ([later], [items.members])
            reading.count("unknown_items", unknown * is_news, note)
    if len(ranked) == 2:
        users.require_match(ranked[1], ranked[0])
    for table in done[not ranked :] if len(tables) > 1 else ():
        others = [other for other in tables.values() if other is not table]
        users.require_match(table, *others)
        # Lists leave out what their users had, so a small history may share no item with them.
        if table is later or items.holds(table).sum() > _FEW_ITEMS:
            items.require_match(table, *others)


def _require_rows_for_all(tables: Tables, arrays: list[str], users: IdMap) -> None:
    """Arrays for only some users would pass for those of the first ones."""
    for name in arrays:
        if (users.holds(*tables.values()) & ~users.holds(tables[name])).any():
            raise InputError(
                f"The {name} are arrays, in which row r is user r, but other tables have users "
                "without a row. Say whose each row is: give (users, ids, scores)."
            )


def _interactions(tables: Tables, users: IdMap, items: IdMap, reading: Reading) -> dict[str, Any]:
    def order(name: str) -> Any:
        if not tables[name].kind.is_lists:
            tables[name].numbers.pop("list", None)
            return to_interactions(tables[name], users, items, readings[name])
        rows = log["row"].to_numpy(writable=True) if log is not None and name == "lists" else None
        return to_lists(tables[name], users, items, readings[name], rows)

    log = find_log(tables["lists"], users, items, reading) if "lists" in tables else None
    named_lists = None
    if log is not None and "feedback" in tables and log["list"].count():
        naming = rows_of(tables["feedback"], users, items).drop_nulls()
        named_lists = naming.unique(["user", "item", "time"])
    # Each table has a reading of its own, so that the order of the notes is fixed.
    readings = {name: replace(reading) for name in tables}
    found = dict(zip(tables, map_threads(order, list(tables)), strict=True))
    for part in readings.values():
        reading.absorb(part)
    nobody = np.empty(0, dtype=np.int32)
    nothing = Interactions(nobody, nobody, np.empty(0), len(users.ids), len(items.ids))
    history = found.get("ratings", found.get("interactions", found.get("history", nothing)))
    later = found.get("feedback")
    hits = None if later is None else later.goal_pairs
    if hits is not None and not hits:
        raise InputError(f"{tables['feedback'].label} has no row that counts as a hit.")
    types = tables["feedback"].types if later and reading.min_rating is None else ()
    if hits and history:
        repeats = len(hits) - len(hits.without(history.goal_pairs))
        note = f"{repeats:,} of the {len(hits):,} pairs in {tables['feedback'].label} are "
        reading.count("repeats", repeats, f"{note}also in the history.")
    return {
        "ratings": history.pairs,
        "scale": Scale(0.0, 1.0, declared=False),
        "feedback": hits,
        "history": history,
        "later": later,
        "has_impressions": Effect.NEITHER in map(reading.types.effect, types),
        "lists": found.get("lists", found.get("candidates")),
        "baseline_lists": found.get("baseline"),
        "log": None if log is None else log.unique("row").sort("row").drop("row"),
        "named_lists": named_lists,
    }
