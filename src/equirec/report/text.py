"""A page as plain text, for a terminal."""

import re
import textwrap
from itertools import pairwise

from rich.cells import cell_len

from equirec.report.layout import Bullets, Facts, Page, Part, Table

WIDTH = 100
# A name from a file must not move the cursor, recolour the terminal or start a line of its own.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_RTL = "\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RTL_WORDS = re.compile(f"[{_RTL}](?:[{_RTL}\u200c\u200d _-]*[{_RTL}])?")
_QUOTED_OR_RTL = re.compile(f'"([^"]*)"|{_RTL_WORDS.pattern}')
_LEFT_TO_RIGHT = "\u200e"


def to_text(page: Page) -> str:
    blocks = [_paragraph(sentence) for sentence in (page.verdict, *page.summary)]
    for section in page.sections:
        parts = [text for part in section.parts if (text := _part(part))]
        if section.in_text and parts:
            title = clean(section.title)
            blocks += [f"{title}\n{'=' * cell_len(title)}\n{parts[0]}", *parts[1:]]
    # Terminals know this mark better than isolates. It has no width, so columns stay aligned.
    lines = (split_directions(line) for line in "\n\n".join(blocks).split("\n"))
    return "\n".join(map(_LEFT_TO_RIGHT.join, lines))


def clean(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def split_directions(text: str) -> list[str]:
    """The text in pieces, of which every second is a right-to-left name.

    Unless such a name is set apart, the figures after it are shown before it, in reverse order.
    """
    cuts = [0]
    for match in _QUOTED_OR_RTL.finditer(text):
        if _RTL_WORDS.search(match[0]):
            cuts += match.span(match.lastindex or 0)
    return [text[start:end] for start, end in pairwise([*cuts, len(text)])]


def _part(part: Part | None) -> str:
    if isinstance(part, str):
        return _paragraph(part)
    if isinstance(part, Table):
        return _table(part)
    if isinstance(part, Bullets):
        return "\n".join(_paragraph(f"- {entry}", "  ") for entry in part.entries)
    if isinstance(part, Facts):
        return "\n".join(_paragraph(f"{name}: {value}", "  ") for name, value in part.entries)
    return ""


def _paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        clean(text), WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _table(table: Table) -> str:
    rows = [[clean(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])

    def pad(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return cell + space if column < table.labels else space + cell

    lines = ["  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in rows]
    return "\n".join(filter(None, (_paragraph(table.title), *lines, _paragraph(table.caption))))
