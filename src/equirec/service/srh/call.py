"""A request, as the operations see it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from equirec.service.api.callers import address_of
from equirec.service.core import Service
from equirec.service.srh.access import Gate
from equirec.service.srh.envelopes import Paging
from equirec.service.srh.errors import WrongType


@dataclass(frozen=True)
class Call:
    service: Service
    gate: Gate
    request: Request
    content: bytes
    by_admin: bool

    @property
    def ids(self) -> tuple[int, ...]:
        """Those in the path, in order."""
        for name, text in self.request.path_params.items():
            if not re.fullmatch("-?[0-9]{1,18}", text):
                raise WrongType(f"The path's {name} must be a whole number of at most 18 digits.")
        return tuple(map(int, self.request.path_params.values()))

    @property
    def paging(self) -> Paging:
        return Paging.of(self.request.query_params)

    @property
    def address(self) -> str:
        return address_of(self.request)

    def url(self, path: str | None = None) -> str:
        """The absolute form of a path, or of the request's own."""
        return str(self.request.base_url).rstrip("/") + (path or self.request.scope["path"])


Operation = Callable[[Call], Response]
