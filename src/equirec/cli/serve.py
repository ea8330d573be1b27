"""The commands that run the service: `serve` and `worker`."""

import os
from importlib.util import find_spec
from ipaddress import ip_network
from typing import Any

import click

from equirec.cli.options import together
from equirec.cli.output import notice
from equirec.errors import MissingExtraError
from equirec.service.settings import MEBIBYTE, Settings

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
_SHORT_KEY = 20
_NAMED_PROXIES = {"localhost": ["127.0.0.1", "::1"], "*": ["*"]}


def require_service() -> None:
    if not all(map(find_spec, ("alembic", "dbos", "fastapi_offline", "psycopg", "uvicorn"))):
        raise MissingExtraError("The service", "service")


@click.command()
@worker_options
def worker(**settings: Any) -> None:
    """Train the runs of a service that uses the same database."""
    require_service()
    from equirec.service.worker import work

    work(Settings(**settings))


def _networks(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> tuple[str, ...]:
    """Uvicorn ignores, in silence, whatever is not exactly an address or a network."""
    networks = []
    for text in (part.strip() for each in given for part in each.split(",")):
        try:
            networks += _NAMED_PROXIES.get(text) or [str(ip_network(text, strict=False))]
        except ValueError:
            raise click.BadParameter(
                f"write an address or a network, such as 10.0.0.5 or 10.0.0.0/8, not {text!r}."
            ) from None
    return tuple(networks)


@click.command()
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65_535), default=8080, help="0 picks a free one.")
@worker_options
@click.option("--no-worker", is_flag=True, help="Leave training to `equirec worker`.")
@click.option(
    "--cors-origin",
    "cors_origins",
    metavar="ORIGIN",
    multiple=True,
    help="A site whose pages may call the API. Can be repeated.",
)
@click.option(
    "--trusted-proxy",
    "trusted_proxies",
    metavar="ADDRESS",
    multiple=True,
    callback=_networks,
    help="A proxy, or its network, whose X-Forwarded headers are believed. Can be repeated.",
)
@click.option(
    "--max-upload",
    metavar="MIB",
    type=click.IntRange(1),
    default=Settings.max_upload // MEBIBYTE,
    help="The largest upload.",
)
@click.option(
    "--scrub-every",
    metavar="SECONDS",
    type=click.FloatRange(1, 30 * 86_400),
    default=Settings.scrub_every,
    help="How soon after an erasure SQLite's tables are rewritten without its traces.",
)
@click.option("--access-log", is_flag=True, help="Log every request, not only those that fail.")
@click.option("--srh", is_flag=True, help="Also answer the clients of the book's service, SRH.")
def serve(
    host: str, port: int, no_worker: bool, max_upload: int, srh: bool, **options: Any
) -> None:
    """Serve fair recommendations over HTTP, with a console.

    The first admin key is EQUIREC_ADMIN_KEY, or else is generated and shown once.
    """
    require_service()
    from equirec.service import server
    from equirec.service.app import create_app
    from equirec.service.core import Service
    from equirec.service.errors import configure_logs

    admin_key = os.environ.get("EQUIREC_ADMIN_KEY", "").strip() or None
    if admin_key and len(admin_key) < _SHORT_KEY:
        notice("EQUIREC_ADMIN_KEY is short enough to guess. Try: openssl rand -hex 32")
    listener = server.listen(host, port)
    service = Service(Settings(admin_key=admin_key, max_upload=max_upload * MEBIBYTE, **options))
    service.migrate()
    app = create_app(service)
    if srh:
        from equirec.service.srh import install

        install(app)
    configure_logs()
    if generated := service.ensure_admin_key():
        notice(f"Your admin key, shown this once: {generated}")
    address = f"[{host}]" if ":" in host else host
    notice(f"Listening on http://{address}:{listener.getsockname()[1]}")
    server.serve(app, listener, with_worker=not no_worker)
    service.close()
