"""What an operator can set, and the limits that callers meet."""

from dataclasses import dataclass, field

MEBIBYTE = 2**20

MAX_BODY = 4 * MEBIBYTE
"""For every request but an upload, which is allowed more once its key is checked."""
STALL_SECONDS = 60
MAX_ID = 255
MAX_TEXT = 2_000
MAX_FIELDS = 200
"""Attributes, or tags, in one row."""
MAX_ATTRIBUTE_NAMES = 1_000
"""Among all of a project's users, or all of its items."""
MAX_COUNT = 5e11
"""Of a pair's events together: half of what a run reads, so that small ones need no check."""
LAST_SECOND = 253_402_300_799
"""Of the year 9999. A later timestamp is stored, but is no date."""
MAX_ERASED = 1_000
MAX_PAGE = 1_000
MAX_LIST = 1_000
MAX_ARMS = 5
MAX_PAIRS = 10_000
MAX_UNFINISHED_RUNS = 20
MAX_ATTEMPTS = 3
"""A run that has outlived this many workers is probably what kills them."""
MAX_FAILED_LOGINS = 10
LOGIN_WINDOW_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Settings:
    database: str = field(default="sqlite:///equirec.db", repr=False)
    admin_key: str | None = field(default=None, repr=False)
    cors_origins: tuple[str, ...] = ()
    trusted_proxies: tuple[str, ...] = ()
    max_upload: int = 256 * MEBIBYTE
    access_log: bool = False
    scrub_every: float = 300.0
    keep_models: int = 5
    scheduler: str | None = None
    worker_timeout: float = 10.0
