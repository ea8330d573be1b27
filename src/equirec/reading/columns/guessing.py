"""What a table seems to be for, when nobody has said."""

import re
from pathlib import PurePath

from equirec.reading.columns.fit import are_distinct, are_events, are_running
from equirec.reading.columns.header import open_table
from equirec.reading.columns.kinds import IDS, RATINGS
from equirec.reading.columns.matrix import is_matrix
from equirec.reading.columns.nested import as_table, flattened, unnest
from equirec.reading.formats.sources import Source, movielens_tables
from equirec.reading.names import is_personal, names_role, says_id
from equirec.reading.state import Reading
from equirec.reading.table import Table

_LATER = {"feedback", "test", "later", "next", "holdout"}


def guess_table(source: Source, file: str | None, reading: Reading) -> str:
    """A key of `read_dataset`, by the table's headers, its values and its file's name."""
    if bundle := movielens_tables(source):
        return next(iter(bundle))
    if as_table(source) is not source:
        return "lists"
    table = flattened(open_table(source, RATINGS, reading))
    words = set(re.findall("[a-z]+", PurePath(file or "").stem.lower()))

    def names(role: str, *, tier: float = 3) -> bool:
        return bool(set(reading.given(role)) & set(table.headers)) or table.names(role, tier)

    is_ranked = names("rank") or (
        names("user") and not names("tags") and _has_lists(table, reading, words)
    )
    if is_ranked and (names("user") or not names("item")):
        return next((name for name in ("baseline", "candidates") if name in words), "lists")
    is_long = table.is_sparse or (names("user") and names("item"))
    if is_long or is_matrix(table, reading) or _repeats_ids(table, names("tags")):
        if names("prediction", tier=1) or (names("prediction") and names("rating", tier=1)):
            return "predictions" if names("rating") else "candidates"
        if not words.isdisjoint(("lists", "recs", "recommendations", "candidates")):
            return "candidates" if "candidates" in words else "lists"
        return "ratings" if words.isdisjoint(_LATER) else "feedback"
    if names("user") or any(map(is_personal, table.headers)):
        return "users"
    is_of_items = names("item") or names("tags") or any(names_role(word, "item") for word in words)
    return "items" if is_of_items else "users"


def _has_lists(table: Table, reading: Reading, words: set[str]) -> bool:
    says_so = any(re.match("items?|rec|list", word.lower()) for word in (*table.headers, *words))
    is_one_list = table.list_columns() and len(table.headers) == 2
    return bool(says_so or is_one_list) and unnest(table, reading) is not table


def _repeats_ids(table: Table, has_tags: bool) -> bool:
    """A table of users or items has each once, unless it has a row for each tag."""
    columns = [n for n in table.filled() if table.headers[n] or not are_running(table.sample(n))]
    keys = [n for n in columns if names_role(table.headers[n], *IDS, alone=True)]
    is_log = table.names("timestamp") and any(are_events(table.sample(n)) for n in columns)
    has_values = table.names("rating") or table.names("count") or is_log
    may_be_entries = len(columns) > 1 and not has_tags and (has_values or not keys)
    firsts = columns[:1] + [n for n in keys if says_id(table.headers[n])][:1]
    return may_be_entries and not all(are_distinct(table.sample(n)) for n in firsts)
