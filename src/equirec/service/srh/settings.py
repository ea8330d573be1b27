"""What an operator sets, and the limits that callers meet."""

import base64
import os
from dataclasses import dataclass, field

from equirec.errors import InputError, Option

TOKEN_SECONDS = 24 * 3600
MAX_OPEN_CALLS = 60
"""From one address, to one route that hashes a password, in a minute."""
DEFAULT_PAGE = 5
MAX_PAGE = 2_000
MAX_ROWS = 2_000_000
"""Members × items × the matrices that a run stores."""
MAX_CANDIDATE_ROWS = 50_000_000
"""Members × `ListNumber`."""
SCALE = (0.0, 5.0)
"""Wider than the clients' one to five stars, because scripts post scores such as 0.5."""


@dataclass(frozen=True)
class Settings:
    """`login` and `password` are those of the first API user."""

    secret: bytes = field(repr=False)
    login: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls) -> "Settings":
        try:
            secret = base64.b64decode(
                os.environ.get("EQUIREC_SRH_SECRET", "").strip(), validate=True
            )
        except ValueError:
            secret = b""
        if not secret:
            raise InputError(
                Option("srh"),
                " needs EQUIREC_SRH_SECRET: the Base64 signing secret that the clients were "
                "built with. To make one, run: openssl rand -base64 32",
            )
        return cls(secret, os.getenv("EQUIREC_SRH_LOGIN"), os.getenv("EQUIREC_SRH_PASSWORD"))
