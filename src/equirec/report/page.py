"""A page as HTML: one file with no script, which fetches nothing."""

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any
from zlib import crc32

from rich.cells import cell_len

from equirec.report import drawing
from equirec.report.layout import Chart, Page, PlotChart, Table
from equirec.report.text import JOINTS, clean, split_directions, to_text
from equirec.report.words import TOO_LITTLE

_SHORT_NAME = 14
"""A name of up to this many characters wraps only at spaces."""
_LONGEST_WORD = 24
"""A longer word may be broken anywhere."""
_TABLE_WIDTHS = (22, 26, 30, 35, 41, 47, 53, 60)
"""In ems. The style sheet has a rule for each, as the console admits no style attributes."""


class Paged(ABC):
    """A result that prints as text, and shows as a page in a notebook."""

    @abstractmethod
    def page(self) -> Page: ...

    def to_html(self) -> str:
        """The text of its HTML file: one page that needs no other file."""
        return to_html(self.page())

    def __repr__(self) -> str:
        return to_text(self.page())

    def _repr_html_(self) -> str:
        return to_fragment(self.page())


def to_html(page: Page) -> str:
    """A whole document."""
    return _render("document.html", page=page)


def to_fragment(page: Page) -> str:
    """The same for a notebook. Its styles reach nothing outside it."""
    return _render("report.html", page=page)


def chart_html(chart: Chart) -> str:
    """One chart for another page, with the same styles as a fragment."""
    return _render("chart.html", chart=chart)


def chart_svg(chart: PlotChart) -> str:
    """One chart as an SVG file, on white, whose text stays text."""
    return _render("figure.svg", chart=chart)


def _render(template: str, **context: Any) -> str:
    return _templates().get_template(template).render(context)


def marked_up(text: str, is_name: bool = False) -> str:
    """Escaped, with right-to-left names set apart. A name may wrap where its parts join."""
    from markupsafe import Markup, escape

    pieces = split_directions(text := clean(text), is_name)
    html = "".join(
        f"<bdi>{escape(piece)}</bdi>" if place % 2 else str(escape(piece))
        for place, piece in enumerate(pieces)
    )
    return Markup(JOINTS.sub("<wbr>", html) if is_name and len(text) > _SHORT_NAME else html)


def _longest(text: str) -> int:
    words = (JOINTS.sub(" ", text) if len(text) > _SHORT_NAME else text).split()
    return max(map(cell_len, words), default=0)


def _figure_parts(cell: str) -> list[str]:
    """A figure, and any interval after it, which may take a line of its own."""
    return re.split(" (?=[(±])", cell, maxsplit=1)


def _fitted(table: Table) -> list[tuple[Table, int]]:
    """The table, in parts if no page is wide enough, each with the width that it needs."""
    ems, names, count = _ems(table), table.labels, len(table.header)
    if ems <= _TABLE_WIDTHS[-1] or count - names < 2:
        return [(table, next((w for w in _TABLE_WIDTHS if w >= ems), _TABLE_WIDTHS[-1]))]

    def part(start: int, end: int) -> Table:
        header, *rows = ([*row[:names], *row[start:end]] for row in (table.header, *table.rows))
        return replace(table, header=header, rows=rows)

    middle = (names + count + 1) // 2
    left, right = replace(part(names, middle), caption=""), replace(part(middle, count), title="")
    return _fitted(left) + _fitted(right)


def _ems(table: Table) -> float:
    """About the least width at which the table keeps its words and its figures whole."""
    ems = 0.0
    for place, (header, *cells) in enumerate(zip(table.header, *table.rows, strict=True)):
        if place < table.labels:
            sizes = [max(min(_longest(c), _LONGEST_WORD), min(cell_len(c) // 4, 14)) for c in cells]
        else:
            sizes = [cell_len(part) for cell in cells for part in _figure_parts(cell)]
        ems += 0.9 + 0.56 * max([_longest(header) + 1, *sizes])
    return ems


@cache
def _templates() -> Any:
    import jinja2

    class Compiled(jinja2.FileSystemBytecodeCache):
        """Keeps compiled templates beside Python's own bytecode, where that can be written."""

        def load_bytecode(self, bucket: Any) -> None:
            with suppress(OSError):
                super().load_bytecode(bucket)

        def dump_bytecode(self, bucket: Any) -> None:
            with suppress(OSError):
                super().dump_bytecode(bucket)

    # A change in this file, such as in the escaping, compiles the same template differently.
    versions = f"{jinja2.__version__}-{crc32(Path(__file__).read_bytes()):x}"
    folder = str(Path(cache_from_source(__file__)).parent)
    environment = jinja2.Environment(
        bytecode_cache=Compiled(folder, f"template-%s-{versions}.cache"),
        loader=jinja2.PackageLoader("equirec.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,
    )
    environment.globals.update(drawing=drawing, table_widths=_TABLE_WIDTHS, too_little=TOO_LITTLE)
    environment.filters.update(
        kind=lambda part: type(part).__name__,
        clean=clean,
        stamp=lambda page: f"{crc32(repr((page.title, page.verdict)).encode()):x}",
        text=marked_up,
        name=lambda text: marked_up(text, is_name=True),
        figure_parts=_figure_parts,
        fitted=_fitted,
    )
    environment.tests["unbroken"] = lambda text: _longest(text) > _LONGEST_WORD
    return environment
