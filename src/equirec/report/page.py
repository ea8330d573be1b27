"""A page as HTML: one file with no script, which fetches nothing."""

from functools import cache
from typing import Any

from equirec.report.layout import Page


def to_html(page: Page) -> str:
    """A whole document."""
    return _templates().get_template("document.html").render(page=page)


def to_fragment(page: Page) -> str:
    """The same for a notebook. Its styles reach nothing outside it."""
    return _templates().get_template("report.html").render(page=page)


@cache
def _templates() -> Any:
    import jinja2

    from equirec.report.drawing import image_source

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("equirec.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["image_source"] = image_source
    environment.filters["kind"] = lambda part: type(part).__name__
    return environment
