"""The types of the `report.json` of `audit_lists`, of `rerank`, and of a run on interactions."""

from typing import NotRequired, TypedDict

from equirec.evaluation.figures import ByGroup, Verdict
from equirec.evaluation.top_n.figures import ListBlock, ProviderFigures
from equirec.fairness.lists.options import Rule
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
    """False if only prices move the base's order: with `keep_order`, or without feedback."""
    levelled: list[str]
    """The groupings by which users are treated."""
    strength: float
    strengths: dict[str, ByGroup[float | None]]
    """The mean over each group's users."""
    steps: NotRequired[dict[str, ByGroup[float | None]]]
    """The same for the blend's part in the score, against the base's order."""
    anchors: NotRequired[dict[str, ByGroup[float | None]]]
    """Reports of 0.2.0 have these in place of `steps`, if a group was held to the base's order."""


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
    """By the first column of providers, as is each shortfall of `trade_off`."""
    delivered: ProviderFigures
    """Of the saved lists. Its `baseline` is the saved base's, which reports of 0.2.0 lack."""
    repeats: Repeats | None


class TradeOff(TypedDict):
    """One strength for everyone. Without feedback, `quality` is the share of the score kept."""

    strength: float
    quality: float
    shortfall: float


class FloorFigures(TypedDict):
    """Shares of all exposure: the one `asked` for, and those in the saved lists."""

    asked: float
    base: float
    delivered: float
    cost: float
    """The share of the lists' expected quality (or of the outside score) that the floor takes."""
    items: int
    reachable: float
    """The share if every candidate of the floor came first. A floor that is missed within this
    share was pushed down by other floors."""


class RerankDocument(Origin):
    data: ListData
    verdict: Verdict
    """That of `verdicts` which most needs attention. If there are none, it is on the shortfall."""
    verdicts: dict[str, Verdict]
    held_out: dict[str, ListBlock]
    trade_off: list[TradeOff]
    reranking: Reranking
    floors: NotRequired[dict[str, FloorFigures]]
