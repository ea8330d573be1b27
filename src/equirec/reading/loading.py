"""Tables in, one Dataset out."""

import numpy as np
import polars as pl

from equirec.data.dataset import Dataset, Scale, Tags
from equirec.data.ids import composed, one_form, positions, sort_ids
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.reading.columns.kinds import FEEDBACK, PREDICTIONS, RATINGS
from equirec.reading.entries import read_entries
from equirec.reading.formats.files import Upload
from equirec.reading.formats.movielens import movielens_tables
from equirec.reading.formats.sources import Source
from equirec.reading.members import Members, read_item_table, read_user_table
from equirec.reading.options import Columns, Layout, Missing, ScaleLike, options_among
from equirec.reading.ordering import to_ratings
from equirec.reading.state import Reading
from equirec.reading.table import shown
from equirec.reading.values.ids import Coded

__all__ = ["Source", "Upload", "load"]


def load(
    ratings: Source | None = None,
    users: Source | None = None,
    items: Source | None = None,
    feedback: Source | None = None,
    *,
    predictions: Source | None = None,
    scale: ScaleLike | None = None,
    columns: Columns | None = None,
    missing: Missing | None = None,
    layout: Layout | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    time_format: str | None = None,
) -> Dataset:
    """Read ratings, and what is known of users and items, from files or frames.

    Each table is a path, a pandas, Polars or Arrow frame, a dict of columns or a list of rows.

    Args:
        ratings: user, item, rating and any timestamp; or a users × items sheet. A MovieLens
            folder or zip stands for ratings, users and items together.
        users: A user column, and attributes to group by.
        items: An item column, and any name, tags and attributes.
        feedback: Later ratings, to judge predictions by.
        predictions: user, item, rating and an outside model's prediction, in place of `feedback`.
        scale: The lowest and highest rating, as `(1, 5)` or `"1:5"`. By default, from the data.
        columns: A header or a column number from 1 for each role that is not recognised, as in
            `{"user": "login"}`.
        missing: Each column's codes for "no value", as in `{"age": -1, "rating": [0, 99]}`.
        layout: `"long"` for one rating a row, or `"matrix"` for a users × items sheet.
        sheet: The workbook's sheet that holds the ratings or predictions.
        encoding: The encoding of the text files, such as `"cp1252"`.
        delimiter: What separates the cells of the text files.
        time_format: The `strftime` format of the timestamps.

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
    bundle = movielens_tables(ratings)
    users = bundle.get("users") if users is None else movielens_tables(users).get("users", users)
    items = bundle.get("items") if items is None else movielens_tables(items).get("items", items)

    training = judged = None
    with reading:
        if predictions is not None:
            judged = read_entries(predictions, PREDICTIONS, reading)
        if ratings is not None:
            training = read_entries(
                bundle.pop("ratings", ratings), RATINGS, reading, main=not judged
            )
        if feedback is not None:
            judged = read_entries(feedback, FEEDBACK, reading, main=False)
        user_table = None if users is None else read_user_table(users, reading, main=False)
        item_table = None if items is None else read_item_table(items, reading, main=False)

    rated = [entries for entries in (training, judged) if entries]
    if training and judged:
        _require_match("user", judged.label, judged.users.ids, training.users.ids)
        _require_match("item", judged.label, judged.items.ids, training.items.ids)
    user_ids, user_rows = _members("user", [e.users for e in rated], user_table, reading)
    item_ids, item_rows = _members("item", [e.items for e in rated], item_table, reading)

    nobody = np.empty(0, dtype=np.int32)
    known = Ratings(nobody, nobody, np.empty(0), len(user_ids), len(item_ids))
    held, predicted = None, None
    if training:
        known, _ = to_ratings(training, user_ids, item_ids, reading)
    if judged:
        held, predicted = to_ratings(judged, user_ids, item_ids, reading)
    found_scale = reading.declared_scale or _scale_of(known, held)
    if judged and held:
        known = _without(known, held, judged.label, reading)
    return Dataset(
        user_ids,
        item_ids,
        known,
        found_scale,
        _tags(item_rows),
        user_rows,
        _item_attributes(item_rows, item_table),
        held,
        predicted,
        tuple(reading.notes),
        reading.counts,
        rated[0].id_types,
    )


def _members(
    role: str, coded: list[Coded], table: Members | None, reading: Reading
) -> tuple[pl.Series, pl.DataFrame]:
    """All ids in order, and a row of the table for each."""
    rated = one_form(pl.concat(column.ids for column in coded).drop_nulls()).unique().rename(role)
    if table is None:
        return sort_ids(rated), pl.DataFrame(height=len(rated))
    listed = table.frame[role]
    is_rated = _require_match(role, table.label, listed, rated)
    ids = sort_ids(pl.concat((rated, listed.filter(~is_rated))))
    unlisted = len(ids) - len(listed)
    note = f"{unlisted:,} of the {len(rated):,} {role}s in the ratings are not in {table.label}."
    reading.count(f"unlisted_{role}s", unlisted, note)
    frame = table.frame.with_columns(composed(listed))
    rows = composed(ids).to_frame().join(frame, role, "left", maintain_order="left")
    return ids, rows.drop(role)


def _require_match(role: str, label: str, listed: pl.Series, rated: pl.Series) -> pl.Series:
    """Which of the listed ids are rated."""
    is_rated = composed(listed).is_in(composed(rated).drop_nulls().implode())
    if not is_rated.any():
        theirs, ours = (
            ", ".join(map(shown, sort_ids(ids.drop_nulls()).head(4))) for ids in (listed, rated)
        )
        raise InputError(
            f"No {role} id in {label} matches the ratings. It has {theirs or 'none'}; the ratings "
            f"have {ours}. Ids are compared as text: check the file, or choose its column with ",
            Option("columns", {role: "COLUMN"}),
        )
    return is_rated


def _scale_of(*tables: Ratings | None) -> Scale:
    low = min(float(table.values.min()) for table in tables if table)
    high = max(float(table.values.max()) for table in tables if table)
    if low == high:
        raise InputError(
            f"Every rating is {low:g}, so there is no scale to read. Check the rating column, or "
            "declare the scale, as in ",
            Option("scale", f"{min(low, 1) - (low <= 1):g}:{max(low, 5):g}"),
        )
    return Scale(low, high, declared=False)


def _without(ratings: Ratings, judged: Ratings, label: str, reading: Reading) -> Ratings:
    """A model that had learnt the answers would look better than it is."""
    if not len(ratings):
        return ratings
    keys, judged_keys = ratings.keys(), judged.keys()
    nearest = np.searchsorted(keys, judged_keys).clip(max=len(keys) - 1)
    shared = nearest[keys[nearest] == judged_keys]
    if len(shared) == len(keys):
        raise InputError(f"Every rating is also in {label}, so none is left to learn from.")
    note = f"{len(shared):,} rating(s) are also in {label}, and were dropped from training."
    reading.count("overlap", len(shared), note)
    kept = np.ones(len(keys), dtype=bool)
    kept[shared] = False
    return ratings.take(kept) if len(shared) else ratings


def _tags(items: pl.DataFrame) -> Tags:
    starts = np.zeros(len(items) + 1, dtype=np.int64)
    if "tags" not in items.columns:
        return Tags((), starts, np.empty(0, dtype=np.int32))
    pairs = items.select("tags").with_row_index().explode("tags").drop_nulls()
    names = pairs["tags"].unique().sort()
    owners, codes = pairs["index"].to_numpy(), positions(pairs["tags"], names)
    np.cumsum(np.bincount(owners, minlength=len(items)), out=starts[1:])
    return Tags(tuple(names), starts, codes[np.lexsort((codes, owners))])


def _item_attributes(items: pl.DataFrame, table: Members | None) -> pl.DataFrame:
    """Tags stay an attribute under their own header, so that `item:genre` can group by them."""
    if table is None:
        return items
    tags = items.drop_in_place("tags").list.sort().list.join("|").replace("", None)
    if items["name"].is_null().all():
        items = items.drop("name")
    return items.with_columns(tags.alias(table.tags_header)) if table.tags_header else items
