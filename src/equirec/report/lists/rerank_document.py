"""The `report.json` of `rerank`, and of a run on interactions: its types, and its making."""

from dataclasses import asdict
from typing import NotRequired, TypedDict

import numpy as np

from equirec.arrays import Floats, Mask
from equirec.data.dataset import Dataset
from equirec.evaluation.figures import (
    ByGroup,
    ListBlock,
    ProviderFigures,
    Verdict,
    each_column,
    plain,
)
from equirec.evaluation.lists.judge import ListJudge
from equirec.evaluation.lists.providers import provider_figures
from equirec.evaluation.verdict import gap_trend, give_verdict, overall_verdict
from equirec.fairness.lists.cross_fitting import Outcome
from equirec.fairness.lists.options import Repeats, RerankOptions, Rule
from equirec.fairness.lists.policy import Policy
from equirec.fairness.lists.training import Evidence
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups
from equirec.measures.exposure import share_of
from equirec.measures.losses import group_losses
from equirec.options import Split
from equirec.report.documents import ListData, Origin, origin
from equirec.report.lists import cold_start
from equirec.report.lists.audit_result import list_data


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
    """The share of the lists' expected quality (or of the outside score) that meeting this
    floor alone takes."""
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
    cold_start: NotRequired[cold_start.ColdStart]


def rerank_document(
    data: Dataset, options: RerankOptions, evidence: Evidence, title: str | None
) -> RerankDocument:
    judge, groupings, outcome, allocation, solution, lists, _, repeats, split = evidence
    base, targets = outcome.lists["base"], allocation.sets.targets
    blocks = {
        variant: judge.block(each, None if variant == "base" else base)
        for variant, each in outcome.lists.items()
    }
    judged = zip(judge.groupings, outcome.policy.levelled, strict=False)
    verdicts = {
        groups.spec: _verdict(judge, groups, is_levelled, outcome, blocks)
        for groups, is_levelled in (judged if judge.feedback is not None else ())
    }
    delivered = provider_figures(lists, targets, allocation.base, options.seed)
    fell = all(
        round(each["shortfall"], 3) < round(each["baseline"]["shortfall"], 3)
        for each in each_column(delivered)
    )
    notes = [*(note for groups in judge.groupings for note in groups.notes), *targets.notes]
    command, listed = "run" if data.lists is None else "rerank", base[:, 0] >= 0
    facts = origin(command, asdict(options), data, notes, title)
    reranking = Reranking(
        **_chosen(outcome.policy, judge, groupings, listed),
        halves=[_chosen(policy, judge, groupings, listed) for policy in outcome.halves],
        split=split,
        ungrouped=int(np.count_nonzero((groupings.codes < 0) & listed)),
        score_lost=outcome.score_lost,
        distance_to_bound=solution.duality_gap,
        least_shortfall=allocation.least_shortfall(),
        delivered=delivered,
        repeats=repeats,
    )
    of_shortfall: Verdict = "reduced" if fell else "not_reduced"
    floors = {floor.name: _floor(evidence, at) for at, floor in enumerate(targets.floors)}
    return plain(
        {
            **facts,
            "data": list_data(data, judge),
            "verdict": overall_verdict(verdicts.values()) if verdicts else of_shortfall,
            "verdicts": verdicts,
            "held_out": blocks,
            "trade_off": [point._asdict() for point in outcome.trade_off],
            "reranking": reranking,
            "floors": floors,
            "cold_start": cold_start.figures(evidence),
        }
    )


def _floor(evidence: Evidence, at: int) -> FloorFigures:
    """Its cost is that of meeting it alone, with no other prices."""
    allocation, sets = evidence.allocation, evidence.allocation.sets
    floor, visits = sets.targets.floors[at], sets.targets.visits
    alone = allocation.solve(
        0.0, due=allocation.due * (np.arange(sets.starts[-1]) == sets.floors[at])
    )
    kept, whole = (allocation.expected_hits(e).sum() for e in (alone.entries, allocation.unpriced))
    return FloorFigures(
        asked=floor.share,
        base=share_of(allocation.base, floor.members, visits),
        delivered=share_of(evidence.delivered, floor.members, visits),
        cost=max(0.0, 1 - kept / whole) if whole else 0.0,
        items=int(floor.members[:-1].sum()),
        reachable=allocation.reachable(at),
    )


def _verdict(
    judge: ListJudge,
    groups: Groups,
    is_levelled: bool,
    outcome: Outcome,
    blocks: dict[str, ListBlock],
) -> Verdict:
    """On the base's gap; or, if it has none, on the one that the blend alone would have made."""
    tested = {variant: block["groupings"][groups.spec] for variant, block in blocks.items()}
    start = "best" if is_levelled and tested["base"]["verdict"] != "gap" else "base"
    comparison = judge.comparison(groups)
    before, after = (judge.quality(outcome.lists[variant]) for variant in (start, "fair"))
    expected = comparison.means(comparison.like_for_like(before)[0])
    verdict = give_verdict(comparison, (tested[start], tested["fair"]), (before, after), expected)
    # The gap is a ratio, so large gains can narrow it even where they are equal in size.
    has_narrowed = gap_trend(tested["fair"]["baseline"]["gap_change"]) == "narrowed"
    return "reduced" if verdict == "not_reduced" and has_narrowed else verdict


def _chosen(policy: Policy, judge: ListJudge, groupings: Groupings, listed: Mask) -> Chosen:
    def of(groups: Groups, settings: Floats) -> dict[str, float | None]:
        by_user = settings[groupings.codes]
        means = group_losses(by_user, 1.0 * listed, groups.codes, len(groups.names))
        return dict(zip(groups.names, means.tolist(), strict=True))

    pairs = zip(judge.groupings, policy.levelled, strict=False)
    return Chosen(
        rule=policy.rule,
        blend=policy.base_chances is not None,
        levelled=[groups.spec for groups, is_levelled in pairs if is_levelled],
        strength=float(np.mean(policy.strengths[groupings.codes[listed]])),
        strengths={groups.spec: of(groups, policy.strengths) for groups in judge.groupings},
        steps={groups.spec: of(groups, policy.steps) for groups in judge.groupings},
    )
