"""Sphinx's settings for `make docs`.

The site is the repository's Markdown as it stands, with the README in front. What only the site
needs is added here, so that no page carries directives: the menu, and the generated reference.
"""

import inspect
import pkgutil
import re
import shutil
from importlib import import_module
from pathlib import Path

import click
from docutils import nodes
from sphinx.ext import napoleon

import equirec
from equirec import cli
from equirec.cli.options import reading_options

project = "equirec"
release = equirec.__version__
html_title = f"equirec {release}"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx_click"]
root_doc = "README"
include_patterns = ["*.md", "docs/**"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
smartquotes = False  # They would turn --flag into a dash.

default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["style"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_domain_indices = html_use_index = False

GENERATED = Path(__file__).parent / "reference" / "generated"
DOCSTRING_STYLE = napoleon.Config(
    napoleon_use_ivar=True, napoleon_use_param=False, napoleon_use_rtype=False
)
# Members that only equirec's own code uses.
INTERNAL = {"kind", "position", "rated", "trained", "learn", "check", "alternate", "worded", "page"}
API_NAME = re.compile(r"(?<=[ |])`([\w.]+)`(?=.*\|$)", re.MULTILINE)  # Code in a table's row.


def write_page(name: str, title: str, *parts: str) -> None:
    text = "\n\n".join([f"{title}\n{'=' * len(title)}", *parts])
    (GENERATED / f"{name}.rst").write_text(text + "\n", encoding="utf-8")


def class_entry(name: str) -> str:
    """A class, with the members that it inherits from any base that has no page."""
    bases = "tuple, BaseException" + ("" if name == "equirec.Report" else ", Report")
    return f".. autoclass:: {name}\n   :members:\n   :inherited-members: {bases}"


def export_entries(name: str) -> list[str]:
    """An export. A function is followed by its result's class, unless that has its own page."""
    export = getattr(equirec, name)
    if inspect.isclass(export):
        return [class_entry(f"equirec.{name}")]
    entries = [f".. autofunction:: equirec.{name}"]
    result = inspect.signature(export, eval_str=True).return_annotation
    if result.__module__.startswith("equirec.") and result.__name__ not in equirec.__all__:
        entries += [f".. currentmodule:: {result.__module__}", class_entry(result.__name__)]
    return entries


def module_entries(name: str) -> list[str]:
    """A module, or each module of a package."""
    inner = pkgutil.iter_modules(getattr(import_module(name), "__path__", []), f"{name}.")
    options = f":members:\n   :exclude-members: {', '.join(equirec.__all__)}"
    return [
        f"{each.name}\n{'-' * len(each.name)}\n\n.. automodule:: {each.name}\n   {options}"
        for each in inner
    ] or [f".. automodule:: {name}\n   {options}"]


def write_reference(app) -> None:
    """A page for each name that reference/api.md lists, and for each command."""
    shutil.rmtree(GENERATED, ignore_errors=True)
    GENERATED.mkdir()
    for name in API_NAME.findall((GENERATED.parent / "api.md").read_text(encoding="utf-8")):
        entries = module_entries(name) if "." in name else export_entries(name)
        write_page(f"api-{name}", name, ".. currentmodule:: equirec", *entries)

    shared = {each.name for each in click.command()(reading_options(lambda: None)).params}
    for name in cli.COMMANDS:
        command = cli.main.get_command(click.Context(cli.main), name)
        for option in command.params:
            if isinstance(option, click.Option) and not option.is_flag:
                option.show_default = isinstance(option.default, str | int | float | tuple)
        repeated = [each for each in command.params if each.name in shared and name != "inspect"]
        for option in repeated:
            option.hidden = True
        note = "\n\nIt also takes the options for reading files: see :doc:`command-inspect`."
        (GENERATED / f"command-{name}.rst").write_text(
            f".. click:: {command.callback.__module__}:{name.replace('-', '_')}\n"
            f"   :prog: equirec {name}{note if repeated else ''}\n",
            encoding="utf-8",
        )


def read_docstring(app, what, name, member, options, lines: list[str]) -> None:
    """Google's style. Napoleon's own hook would read an attribute's first words as its type."""
    lines[:] = napoleon.GoogleDocstring(lines, DOCSTRING_STYLE).lines()


def skip_member(app, what, name, member, skip, options) -> bool:
    is_tuple_field = (inspect.getdoc(member) or "").startswith("Alias for field")
    return skip or is_tuple_field or name in INTERNAL


def hide_constructor(app, what, name, member, options, signature, returns):
    """A class that only equirec makes documents no arguments, so it shows none."""
    is_result = what == "class" and "Args:" not in (member.__doc__ or "")
    return ("", None) if signature and is_result and ".measures." not in name else None


def mend_dashes(app, tree, page: str) -> None:
    """Sphinx parts an argument from its meaning by two hyphens."""
    for text in list(tree.findall(nodes.Text)):
        if text.startswith(" -- "):
            text.parent.replace(text, nodes.Text(text.replace(" -- ", ": ", 1)))


def menu(entries: list[str], caption: str = "") -> str:
    return "\n".join(
        ["\n```{toctree}", ":hidden:", f":caption: {caption}" if caption else "", *entries, "```\n"]
    )


def add_menus(app, page: str, source: list[str]) -> None:
    """The README's table of pages is the menu. Generated pages hang below those that list them."""
    if page == root_doc:
        table = source[0].partition("\n## Manual\n")[2]
        for caption, row in re.findall(r"^\| ([^|]+) \| (\[.*) \|$", table, re.MULTILINE):
            links = re.findall(r"\[(.+?)\]\((.+?)\.md\)", row)
            source[0] += menu([f"{title} <{path}>" for title, path in links], caption)
    elif page == "docs/reference/api":
        pages = [f"generated/api-{name}" for name in API_NAME.findall(source[0])]
        source[0] = API_NAME.sub(r"[`\1`](generated/api-\1.rst)", source[0]) + menu(pages)
    elif page == "docs/reference/commands":
        pages = [f"generated/command-{name}" for name in cli.COMMANDS]
        for name, path in zip(cli.COMMANDS, pages, strict=True):
            source[0] = source[0].replace(f"\n| `{name}` |", f"\n| [`{name}`]({path}.rst) |", 1)
        source[0] += menu(pages)


def add_front_page(app, error: Exception | None) -> None:
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app) -> None:
    app.connect("builder-inited", write_reference)
    app.connect("source-read", add_menus)
    app.connect("autodoc-process-docstring", read_docstring)
    app.connect("autodoc-skip-member", skip_member)
    app.connect("autodoc-process-signature", hide_constructor)
    app.connect("doctree-resolved", mend_dashes)
    app.connect("build-finished", add_front_page)
