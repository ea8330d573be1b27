"""The types of the `report.json` of `audit_lists`, of `rerank`, and of a run on interactions."""

from typing import NotRequired, TypedDict

from equirec.evaluation.figures import ByGroup, Verdict
from equirec.evaluation.top_n.figures import ListBlock, ProviderFigures
from equirec.mitigation.reranking.options import Rule
from equirec.options import Split
from equirec.report.documents import Origin


class ListData(TypedDict):
    """`lists` counts the places of all lists; `history` and `feedback` count user-item pairs."""

    users: int
    items: int
    lists: int
    history: int
    feedback: int | None
    counts: dict[str, int]
    files: dict[str, str]


class ListAuditDocument(ListBlock, Origin):
    data: ListData


class Chosen(TypedDict):
    rule: Rule
    blend: bool
    """False if the base's order was kept, for want of feedback or since the blend was no better."""
    levelled: list[str]
    """The groupings whose groups got different strengths."""
    strength: float
    strengths: dict[str, ByGroup[float | None]]
    """The mean over each group's users."""
    anchors: NotRequired[dict[str, ByGroup[float | None]]]
    """The same, if any group is held nearer to the base's order."""


class Repeats(TypedDict):
    """How many `candidates` were users' own items, and their shares of the given top n."""

    candidates: int
    places: float
    hits: float | None


class Reranking(Chosen):
    """What was chosen on all users, and is delivered."""

    halves: list[Chosen]
    split: Split | None
    """How the feedback was held out, unless it was given."""
    ungrouped: NotRequired[int]
    """How many users with a list are in no group of any grouping."""
    score_lost: float | None
    distance_to_bound: float
    least_shortfall: float
    delivered: ProviderFigures
    repeats: Repeats | None


class TradeOff(TypedDict):
    """One strength for everyone. Without feedback, `quality` is the share of the score kept."""

    strength: float
    quality: float
    shortfall: float


class RerankDocument(Origin):
    data: ListData
    verdict: Verdict
    """That of `verdicts` which most needs attention. If there are none, it is on the shortfall."""
    verdicts: dict[str, Verdict]
    held_out: dict[str, ListBlock]
    trade_off: list[TradeOff]
    reranking: Reranking
