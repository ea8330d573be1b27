"""The options that say how to read files, shared by every command that reads some."""

from collections.abc import Callable
from functools import wraps
from typing import Any, get_args

import click

from equirec.cli.shared.options import together
from equirec.reading.options import OPTION_NAMES, Layout, Role


def _declared_missing(
    context: click.Context, option: click.Parameter, settings: tuple[str, ...]
) -> dict[str, list[str]]:
    missing: dict[str, list[str]] = {}
    for setting in settings:
        column, _, value = setting.partition("=")
        if not column.strip() or not value.strip():
            raise click.BadParameter(f"write COLUMN=VALUE, such as age=-1, not {setting!r}.")
        missing.setdefault(column.strip(), []).append(value)
    return missing


_with_options = together(
    click.option(
        "--scale",
        metavar="LOW:HIGH",
        help="The lowest and highest rating. By default, read from the data.",
    ),
    click.option(
        "--missing",
        metavar="COLUMN=VALUE",
        multiple=True,
        callback=_declared_missing,
        help="A code that means 'no value', such as age=-1 or rating=0. Can be repeated.",
    ),
    *(
        click.option(
            f"--{role}-column",
            metavar="HEADER",
            multiple=True,
            help=f"The header or number of the {role} column, if it is not recognised.",
        )
        for role in get_args(Role)
    ),
    click.option(
        "--layout",
        type=click.Choice(get_args(Layout)),
        help="One rating a row, or a users × items sheet. By default, told from the header.",
    ),
    click.option(
        "--sheet",
        metavar="NAME",
        multiple=True,
        help="A workbook's sheet to read. Can be repeated.",
    ),
    click.option("--encoding", help="The files' encoding, such as cp1252. By default, detected."),
    click.option("--delimiter", help="What separates cells, such as ';'. By default, detected."),
    click.option(
        "--time-format",
        metavar="FORMAT",
        help="How timestamps are written, such as %d/%m/%Y, if that is ambiguous.",
    ),
)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and hand the command one argument, `reading`, for `load(**reading)`."""

    @wraps(command)
    def with_reading(*arguments: Any, **options: Any) -> Any:
        headers = {role: options.pop(f"{role}_column") for role in get_args(Role)}
        options["columns"] = {role: header for role, header in headers.items() if header}
        given = {name: value for name in OPTION_NAMES if (value := options.pop(name))}
        return command(*arguments, reading=given, **options)

    return _with_options(with_reading)
