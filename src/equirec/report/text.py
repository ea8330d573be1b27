"""A page as plain text, for a terminal."""

import re
import textwrap
from collections.abc import Iterable
from itertools import pairwise, product, zip_longest

from rich.cells import cell_len, chop_cells

from equirec.report.layout import Bullets, Facts, Page, Part, Table
from equirec.report.words import MARKS

WIDTH = 100
_NAME_WIDTH = 32
# A name from a file must not move the cursor, recolour the terminal or start a line of its own.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_RTL = "\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RTL_WORDS = re.compile(f"[{_RTL}]+(?:[\u200c\u200d _-][{_RTL}]+)*")
# A quote between letters is part of a name, as in Hebrew abbreviations.
_QUOTED_OR_RTL = re.compile(rf'(?<!\w)"(.*?)"(?!\w)|{_RTL_WORDS.pattern}')
JOINTS = re.compile(r"(?<=\w{3}[_+/|])(?=\w{3})")
"""Where a name without spaces may wrap."""
_LEFT_TO_RIGHT = "\u200e"


def to_text(page: Page) -> str:
    blocks = [_paragraph(sentence) for sentence in (page.verdict, *page.summary)]
    for section in page.sections:
        parts = [text for part in section.parts if (text := _part(part))]
        if section.in_text and parts:
            title = clean(section.title)
            blocks += [f"{_marked(title)}\n{'=' * cell_len(title)}\n{parts[0]}", *parts[1:]]
    return "\n\n".join(blocks)


def clean(text: str) -> str:
    return _CONTROLS.sub(" ", text)


def split_directions(text: str, is_name: bool = False) -> list[str]:
    """The text in pieces, of which every second is a right-to-left name.

    Unless such a name is set apart, the figures after it are shown before it, in reverse order.
    A name is kept in one piece, or its own words would change places.
    """
    if is_name and _RTL_WORDS.search(text):
        mark = next(filter(text.endswith, MARKS.values()), "")
        return ["", text.removesuffix(mark), mark]
    cuts = [0]
    for match in _QUOTED_OR_RTL.finditer(text):
        if _RTL_WORDS.search(match[0]):
            cuts += match.span(match.lastindex or 0)
    return [text[start:end] for start, end in pairwise([*cuts, len(text)])]


def _marked(text: str, is_name: bool = False) -> str:
    """Terminals know this mark better than isolates. It has no width, so columns stay aligned."""
    return _LEFT_TO_RIGHT.join(split_directions(text, is_name))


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
    lines = textwrap.wrap(
        clean(text), WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(_marked, lines))


def _wrapped(name: str) -> list[str]:
    """Further lines are indented, so that they are not taken for rows."""
    lines = [""]
    for word in re.split(f"(?<= )|{JOINTS.pattern}", name):
        for piece in chop_cells(word, _NAME_WIDTH - 2):
            if cell_len(lines[-1] + piece.rstrip()) > _NAME_WIDTH:
                lines.append("  ")
            lines[-1] += piece
    return [line.rstrip() for line in lines]


def _table(table: Table) -> str:
    """One too wide has its long names wrapped, and then goes on below with its further columns."""
    rows = [[[clean(cell)] for cell in row] for row in (table.header, *table.rows)]
    names = list(range(table.labels))

    def width(column: int) -> int:
        return max(cell_len(line) for row in rows for line in row[column])

    def fits(columns: Iterable[int]) -> bool:
        return sum(width(column) + 2 for column in columns) - 2 <= WIDTH

    if not fits(range(len(table.header))):
        for row, column in product(rows, names):
            row[column] = _wrapped(row[column][0])
    blocks = [names.copy()]
    for column in range(table.labels, len(table.header)):
        if blocks[-1] != names and not fits([*blocks[-1], column]):
            blocks.append(names.copy())
        blocks[-1].append(column)
    widths = [width(column) for column in range(len(table.header))]
    rows.insert(1, [["-" * size] for size in widths])

    def pad(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return _marked(cell, True) + space if column < table.labels else space + _marked(cell)

    body = "\n\n".join(
        "\n".join(
            "  ".join(map(pad, columns, line)).rstrip()
            for row in rows
            for line in zip_longest(*(row[column] for column in columns), fillvalue="")
        )
        for columns in blocks
    )
    return "\n".join(filter(None, (_paragraph(table.title), body, _paragraph(table.caption))))
