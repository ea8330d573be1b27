"""`equirec worker`, and the options that it shares with `equirec serve`."""

from importlib.util import find_spec
from typing import Any

import click

from equirec.cli.shared.options import together
from equirec.errors import MissingExtraError
from equirec.service.settings import Settings

worker_options = together(
    click.option(
        "--database",
        metavar="URL",
        default=Settings.database,
        envvar="EQUIREC_DATABASE",
        show_envvar=True,
        help="sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME.",
    ),
    click.option(
        "--keep-models",
        type=click.IntRange(1, 1_000),
        default=Settings.keep_models,
        help="How many of a project's newest models to keep, besides the last two that were live.",
    ),
    click.option("--scheduler", metavar="URL", help="A Dask scheduler to train on."),
    click.option(
        "--worker-timeout",
        metavar="SECONDS",
        type=click.FloatRange(1, 3_600),
        default=Settings.worker_timeout,
        help="How long a worker may be silent before its run goes to another.",
    ),
)


def require_service() -> None:
    if not all(map(find_spec, ("alembic", "dbos", "fastapi_offline", "psycopg", "uvicorn"))):
        raise MissingExtraError("The service", "service")


@click.command()
@worker_options
def worker(**settings: Any) -> None:
    """Train the runs of a service that uses the same database."""
    require_service()
    from equirec.service.jobs.worker import work

    work(Settings(**settings))
