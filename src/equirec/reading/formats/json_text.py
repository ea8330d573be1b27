"""JSON: one object a line, or one document in any of pandas' orients."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import polars as pl

from equirec.errors import InputError, TooLargeError
from equirec.reading.formats.files import Upload
from equirec.reading.formats.objects import MOST_FIELDS, indexed_cells, object_cells
from equirec.reading.table import POLARS_FAULTS, Table, frame_cells

_BRACKETS = bytes.maketrans(b"[", b"{"), bytes(set(range(256)) - set(b"[{\n"))


def is_json(content: bytes) -> bool:
    """Also under a comment or in Python's quotes, which are better refused than read as CSV."""
    return bool(re.match(rb"""\s*((#|//|```).*\s+)?(\{\s*["'}]|\[\s*[\[\]{])""", content))


def json_cells(file: Upload) -> Table:
    def lines() -> Iterator[tuple[int, bytes]]:
        return ((n, line) for n, line in enumerate(io.BytesIO(file.content), 1) if line.strip())

    def place(row: int) -> str:
        return file.line(next(islice(lines(), row, None))[0])

    if not re.match(rb"\s*\{[^\n]*\}\s*?\n\s*[^\s,}]", file.content):
        return _document_cells(file, _parse(file, file.content, 1))
    if (frame := _regular_lines(file)) is not None:
        return frame_cells(file.name, frame, place)
    records = [_parse(file, line.rstrip(), number) for number, line in lines()]
    for row in (row for row, record in enumerate(records) if not isinstance(record, dict)):
        raise InputError(f"{file.name}, {place(row)}: this is no object. Write one object a line.")
    return replace(_document_cells(file, records), place=place)


def _regular_lines(file: Upload) -> pl.DataFrame | None:
    """Polars is the quicker, but takes no NaN and no key with both lists and numbers under it."""
    # It follows nesting by recursion, and would take the process down with it.
    if b"{" * 100 in file.content.translate(*_BRACKETS):
        return None
    try:
        schema = pl.scan_ndjson(file.content, infer_schema_length=None).collect_schema()
        attributes = getattr(schema.get("attributes"), "fields", ())
        for name, dtype in schema.items():
            if name != "attributes" and len(getattr(dtype, "fields", ())) > MOST_FIELDS:
                schema[name] = pl.String()
        file.require_shape(file.census.line_feeds, len(schema) + len(attributes))
        frame = pl.scan_ndjson(file.content, schema=schema).collect()
        return frame.unnest("attributes") if attributes else frame
    except POLARS_FAULTS:
        return None


def _document_cells(file: Upload, document: Any) -> Table:
    match document:
        case {"columns": list(headers), "data": list(rows)}:
            cells = _document_cells(file, rows)
            cells.require_width(len(headers))
            frame, names = cells.frame.collect(), list(map(str, headers))
            index = document.get("index", range(len(frame)))
            if not (frame.width == len(set(names)) == len(names) and len(index) == len(frame)):
                raise InputError(f"{file.name}: `columns` and `index` do not match `data`.")
            frame.columns = names
            return indexed_cells(frame, index, file.name)
        case {"schema": {"fields": _}, "data": list(rows)}:
            return _document_cells(file, rows)
        case dict() if list(map(type, document.values())) == [list]:
            (rows,) = document.values()
            document = rows if rows and isinstance(rows[0], dict | list) else document
        case dict() if _are_lists_by_id(document):
            document = {"user": list(document), "items": list(document.values())}
        case dict() if {*map(type, document.values())} not in ({dict}, {list}):
            document = [document]
    rows = list(document.values()) if isinstance(document, dict) else document
    objects = [row for row in rows if isinstance(row, dict)]
    for record in objects if rows is document else ():
        if isinstance(record.get("attributes"), dict):
            record |= record.pop("attributes") | record
    widths = (len(row) for row in rows if isinstance(row, list))
    width = len(set(chain.from_iterable(objects))) or max(widths, default=0)
    file.require_shape(
        *((len(rows), width) if rows is document else sorted((len(rows), width))[::-1])
    )
    try:
        return object_cells(document, file.name)
    except TooLargeError:
        raise _too_deep(file) from None


def _are_lists_by_id(document: dict[str, Any]) -> bool:
    """As {"u1": [7, 5], ...} is. A table's columns are few, or have words for names."""
    return len(document) > 4 and all(
        isinstance(items, list) and re.search(r"\d", key) for key, items in document.items()
    )


def _parse(file: Upload, text: bytes, line: int) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(
            f"{file.name}, {file.line(line + getattr(error, 'lineno', 1) - 1)}: this is not valid "
            f"JSON ({getattr(error, 'msg', 'a number is too long')}). Write one object a line, or "
            "one array of objects."
        ) from None
    except RecursionError:
        raise _too_deep(file) from None


def _too_deep(file: Upload) -> TooLargeError:
    return TooLargeError(f"{file.name} is nested too deeply. Write one flat object a row.")
