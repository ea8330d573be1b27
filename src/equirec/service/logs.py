"""Logs, which must hold no keys, ids of users, or attributes."""

import logging
import traceback

log = logging.getLogger("equirec.service")


def configure_logs() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    # The library's notices describe the data, and can quote it. They go into reports instead.
    logging.getLogger("equirec").setLevel(logging.ERROR)
    log.setLevel(logging.INFO)


def log_failure(context: str, error: BaseException) -> None:
    """Where it happened, without the error's message, which can quote a row."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s\n%s", context, type(error).__name__, frames.rstrip())
