"""`equirec.load`"""

from __future__ import annotations

from collections.abc import Sequence

from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option
from equirec.reading.assembly import read_dataset
from equirec.reading.formats.files import Upload
from equirec.reading.formats.sources import Source
from equirec.reading.options import Columns, Layout, Missing, ScaleLike, options_among
from equirec.reading.state import Reading

__all__ = ["Source", "Upload", "load"]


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
) -> Dataset:
    """Read ratings or interactions, and what is known of users and items, from files or frames.

    Each table is a path, a pandas, Polars or Arrow frame, a dict of columns or a list of rows.

    Args:
        ratings: user, item, rating and any timestamp; or a users × items sheet or matrix. A
            table with no rating column is interactions: user, item, and any count and timestamp.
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
