"""The types of `report.json`, and the ways to read any of them.

A **system** is one model as it was measured: a block for each of its `groupings`, and for lists
also its `providers`. A run has the variants `base`, `fair` and `best`; an audit has one system.
"""

from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from equirec import __version__
from equirec.data.dataset import Dataset
from equirec.evaluation.figures import (
    Block,
    ByGroup,
    Disparity,
    Figures,
    GapVerdict,
    ListBlock,
    ListQuality,
    SideBySide,
    Verdict,
)
from equirec.fairness.ratings.method import MethodFigures

FORMAT = 1

Kind = Literal["run", "audit", "rerank", "audit-lists"]


class DataFigures(TypedDict):
    users: int
    items: int
    ratings: int
    feedback: int | None
    scale: list[float]
    scale_declared: bool
    counts: dict[str, int]
    files: dict[str, str]


class Inputs(TypedDict):
    """What an audit needs to be repeated: the first and the last day, and each file's digest."""

    period: list[str] | None
    sha256: dict[str, str]


class Origin(TypedDict):
    """What every report says of how it was made."""

    command: str
    title: str | None
    format: int
    version: str
    options: Figures
    notes: list[str]
    inputs: NotRequired[Inputs]


class Provenance(Origin):
    """The same for ratings, with what was read."""

    data: DataFigures


class ListData(TypedDict):
    """`lists` counts the places of all lists; `history` and `feedback` count user-item pairs."""

    users: int
    items: int
    lists: int
    history: int
    feedback: int | None
    counts: dict[str, int]
    files: dict[str, str]


class TradeOff(TypedDict):
    kind: Literal["path", "budget"]
    setting: float
    rmse: float
    r_grp: float | None
    worst_change: float | None


class Budget(TypedDict):
    percent: float
    gap: float | None
    closes: bool


class Remainder(TypedDict):
    """Of a gap that remains. Each pair of figures is for the worst- and the best-served group."""

    ratings_per_user: list[float]
    rating_deviation: list[float]
    gap_among_alike: dict[str, float | None]
    budget: Budget | None


class RunPart(TypedDict):
    """What `run` and `adjust` find for one grouping. Blocks are keyed by variant."""

    verdict: Verdict
    gap_p_value: float | None
    individual: bool
    held_out: dict[str, Block]
    in_sample: dict[str, Block]
    effects: ByGroup[Figures]
    trade_off: list[TradeOff]
    remainder: Remainder | None
    erased_groups: NotRequired[int]
    attributes: dict[str, dict[str, Disparity]]
    lists: ListQuality | None
    method: MethodFigures


class RunDocument(Provenance, RunPart):
    """With one grouping."""


class JointRunDocument(Provenance):
    verdict: Verdict
    groupings: dict[str, RunPart]


class AuditBlock(Block):
    members: Literal["users", "items"]
    individual: bool
    yao_huang: Figures | None
    r_pol: float | None
    baseline: NotRequired[SideBySide]


class AuditDocument(Provenance):
    verdict: GapVerdict
    groupings: dict[str, AuditBlock]


class ListAuditDocument(ListBlock, Origin):
    data: ListData


def by_grouping(document: Figures) -> dict[str, Any]:
    """Each grouping's part of a report. A run with one grouping is that part itself."""
    if "groupings" in document:
        return document["groupings"]
    return {document["options"]["group"]: document}


def has_feedback(system: Figures) -> bool:
    """Lists that were measured without feedback have no figure of quality."""
    return "measure" not in system or system["measure"] in system["all"]


def kind_of(document: Figures) -> Kind:
    """`adjust` reports as a run does, and a run on interactions as `rerank` does."""
    if "reranking" in document:
        return "rerank"
    return "run" if document["command"] == "adjust" else document["command"]


def origin(
    command: str, options: Figures, data: Dataset, notes: list[str], title: str | None
) -> Origin:
    """No clock time is kept, so that equal runs give equal documents."""
    every_note = list(dict.fromkeys((*data.notes, *notes)))
    return Origin(
        command=command,
        title=title,
        format=FORMAT,
        version=__version__,
        options=options,
        notes=every_note,
        inputs=Inputs(period=data.period, sha256=data.digests),
    )


def provenance(
    command: str, options: Figures, data: Dataset, notes: list[str], title: str | None = None
) -> Provenance:
    """For a report on ratings."""
    tables = [table for table in (data.ratings, data.feedback) if table is not None]
    read = DataFigures(
        users=int(np.count_nonzero(sum(table.user_counts for table in tables))),
        items=int(np.count_nonzero(sum(table.item_counts for table in tables))),
        ratings=len(data.ratings),
        feedback=None if data.feedback is None else len(data.feedback),
        scale=[data.scale.low, data.scale.high],
        scale_declared=data.scale.declared,
        counts=data.counts,
        files=data.files,
    )
    return Provenance(**origin(command, options, data, notes, title), data=read)


def systems(document: Figures) -> dict[str, Figures]:
    """What a report measured, by variant. An audit's one system has the name ""."""
    if (kind := kind_of(document)) != "run":
        return document["held_out"] if kind == "rerank" else {"": document}
    found: dict[str, Any] = {}
    for spec, part in by_grouping(document).items():
        for variant, block in part["held_out"].items():
            blocks = found.setdefault(variant, {"groupings": {}})["groupings"]
            blocks[spec] = block | {"individual": part["individual"]}
    return found


def delivered(document: Figures) -> Figures:
    """The system that users get, to which a pipeline's limits apply.

    Exposure needs no feedback, so it is that of the saved lists. Reports of 0.2.0 have only the
    held-out base to set beside them.
    """
    measured = systems(document)
    if "reranking" not in document:
        return measured.get("fair", document)
    providers = {"baseline": measured["base"]["providers"], **document["reranking"]["delivered"]}
    return {**measured["fair"], "providers": providers}
