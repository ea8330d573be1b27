"""The `equirec` command. Subcommands are thin, and their heavy imports wait for a call."""

import atexit
import gc
import io
import logging
import sys
from importlib import import_module
from typing import Any

import click

from equirec import __version__
from equirec.cli.options import as_flag
from equirec.compute.ahead import expect
from equirec.errors import EquirecError

# Each command's module, in the order of the help.
COMMANDS = {
    "demo": "demo",
    "inspect": "inspect",
    "run": "train",
    "predict": "query",
    "recommend": "query",
    "similar": "query",
    "audit": "audit",
    "audit-lists": "audit",
    "adjust": "train",
    "rerank": "train",
    "reproduce": "reproduce",
    "serve": "serve",
    "worker": "serve",
    "compile": "compile",
}


class _Mistake(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"equirec.cli.{COMMANDS[cmd_name]}")
        return getattr(module, cmd_name.replace("-", "_"))

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Click would keep the last of an option that is given twice, and drop the first."""
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            lenient = click.Context(command, ctx, resilient_parsing=True)
            given = command.make_parser(lenient).parse_args([*rest])[2]
            for option in (each for each in given if given.count(each) > 1 and not each.multiple):
                raise _Mistake(f"{option.opts[0]} is given twice, and takes one value. Keep one.")
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EquirecError as error:
            raise _Mistake(error.worded(as_flag)) from error
        except UnicodeEncodeError as error:
            raise _Mistake(f"{error.object[:80]!r} is not {error.encoding} text.") from error
        except BrokenPipeError:
            raise  # Click ends quietly when a reader such as `head` stops listening.
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise _Mistake(f"{place}{error.strerror or error}") from error

    # CPython maps its stack in small chunks, and Numba's deep calls can cross an edge, at a system
    # call each time, for 0.1 s of a run. One large frame makes it map a chunk that holds them all.
    invoke.__code__ = invoke.__code__.replace(co_stacksize=2**16)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__, prog_name="equirec")
def main() -> None:
    """Find out whether some groups of users get worse predictions or lists than others, close
    that gap, and prove it on unseen data. Start with: equirec demo
    """
    logging.getLogger("equirec").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper) and isinstance(sys.stdout.buffer, io.FileIO):
        # Under PYTHONUNBUFFERED a full disk takes part of a write, and nothing would say so.
        buffer = io.BufferedWriter(io.FileIO(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(buffer, sys.stdout.encoding, line_buffering=True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, a pipe takes only the local code page, and a group's name may not be in it.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Numba's imports make many objects that live to the end. Sweeping them for garbage, along the
    # way and again at exit, would slow a short command for nothing.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    expect(click.get_current_context().invoked_subcommand or "")
