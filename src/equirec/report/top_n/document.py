"""The type of an audit of lists' `report.json`."""

from typing import TypedDict

from equirec.evaluation.figures import Figures
from equirec.evaluation.top_n.figures import ListBlock

COMMAND = "audit-lists"


class ListData(TypedDict):
    """`lists` counts the places of all lists; `history` and `feedback` count user-item pairs."""

    users: int
    items: int
    lists: int
    history: int
    feedback: int | None
    counts: dict[str, int]
    files: dict[str, str]


class ListAuditDocument(ListBlock):
    command: str
    title: str | None
    format: int
    version: str
    options: Figures
    data: ListData
    notes: list[str]
