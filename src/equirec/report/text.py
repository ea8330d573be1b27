"""A page as plain text, for a terminal."""

import re
import textwrap

from rich.cells import cell_len

from equirec.report.layout import Bullets, Page, Part, Table

WIDTH = 100
# A name from a file must not move the cursor, recolour the terminal or start a line of its own.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def to_text(page: Page) -> str:
    blocks = [_paragraph(sentence) for sentence in (page.verdict, *page.summary)]
    for section in page.sections:
        parts = [text for part in section.parts if (text := _part(part))]
        if section.in_text and parts:
            title = _clean(section.title)
            blocks += [f"{title}\n{'=' * cell_len(title)}\n{parts[0]}", *parts[1:]]
    return "\n\n".join(blocks)


def _part(part: Part | None) -> str:
    if isinstance(part, str):
        return _paragraph(part)
    if isinstance(part, Table):
        return _table(part)
    if isinstance(part, Bullets):
        return "\n".join(_paragraph(f"- {entry}", "  ") for entry in part.entries)
    return ""


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(_clean(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _table(table: Table) -> str:
    rows = [[_clean(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])

    def pad(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return cell + space if column < table.labels else space + cell

    lines = ["  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in rows]
    return "\n".join(filter(None, (*lines, _paragraph(table.caption))))


def _clean(text: str) -> str:
    return _CONTROLS.sub(" ", text)
