"""Paging, and the envelopes that replies come in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from pydantic_core import to_json
from starlette.datastructures import QueryParams
from starlette.responses import Response

from equirec.service.errors import Refusal
from equirec.service.srh.settings import DEFAULT_PAGE, MAX_PAGE

Record = dict[str, Any]

_HAL = "application/hal+json"
_UNSORTED = {"sorted": False, "unsorted": True, "empty": True}


@dataclass(frozen=True)
class Paging:
    number: int
    size: int
    sort: list[str]

    @classmethod
    def of(cls, query: QueryParams) -> "Paging":
        """A value that cannot be used falls back to its default."""
        page, size = (query.get(name, "") for name in ("page", "size"))
        number, count = (int(n) if re.fullmatch("[0-9]{1,10}", n) else 0 for n in (page, size))
        return cls(number, min(count, MAX_PAGE) or DEFAULT_PAGE, query.getlist("sort"))

    @property
    def offset(self) -> int:
        return self.number * self.size

    def pages(self, total: int) -> int:
        return -(-total // self.size)

    def summary(self, total: int) -> Record:
        counts = {"totalElements": total, "totalPages": self.pages(total)}
        return {"size": self.size, **counts, "number": self.number}

    def require_within(self, total: int) -> None:
        if self.offset > total:
            raise Refusal(f"Page {self.number} is past the end of this list of {total}.")


def bare(value: Any, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value, inf_nan_mode="strings"), 200, headers, "application/json")


def one(record: Record, links: Mapping[str, list[str]], *, created: bool = False) -> Response:
    hrefs = {
        relation: [{"href": url} for url in urls] if len(urls) > 1 else {"href": urls[0]}
        for relation, urls in links.items()
        if urls
    }
    body = to_json(_with_local_time(record) | {"_links": hrefs})
    if created:
        return Response(body, 201, {"Location": links["self"][0]}, _HAL)
    return Response(body, media_type=_HAL)


def hal(key: str, records: list[Record], total: int, paging: Paging, url: str) -> Response:
    pages, number = paging.pages(total), paging.number
    targets = {
        "first": 0 if pages > 1 else None,
        "prev": number - 1 if 0 < number <= pages else None,
        "self": number,
        "next": number + 1 if number + 1 < pages else None,
        "last": pages - 1 if pages > 1 else None,
    }
    rest = urlencode({"size": paging.size, "sort": paging.sort}, doseq=True)
    body = {
        # The original leaves this out of an empty page, which breaks most of the clients' screens.
        "_embedded": {key: [_with_local_time(record) for record in records]},
        "_links": {
            relation: {"href": f"{url}?page={page}&{rest}"}
            for relation, page in targets.items()
            if page is not None
        },
        "page": paging.summary(total),
    }
    return Response(to_json(body), media_type=_HAL)


def page(records: list[Record], total: int, paging: Paging) -> Response:
    pageable = {"offset": paging.offset, "pageNumber": paging.number, "pageSize": paging.size}
    return bare(
        {
            "content": [_with_local_time(record) for record in records],
            "pageable": pageable | {"sort": _UNSORTED, "paged": True, "unpaged": False},
            **paging.summary(total),
            "numberOfElements": len(records),
            "first": paging.number == 0,
            "last": paging.number + 1 >= paging.pages(total),
            "empty": not records,
            "sort": _UNSORTED,
        }
    )


def local_time(instant: datetime) -> str:
    return instant.astimezone().replace(tzinfo=None).isoformat(timespec="milliseconds")


def _with_local_time(record: Record) -> Record:
    date = record.get("date")
    return record | {"date": local_time(date)} if isinstance(date, datetime) else record
