"""The `report.json` of `rerank`, and of a run on interactions."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Mask
from equirec.data.dataset import Dataset
from equirec.evaluation.figures import Verdict, plain
from equirec.evaluation.top_n.figures import ListBlock
from equirec.evaluation.top_n.judge import ListJudge
from equirec.evaluation.top_n.providers import provider_figures
from equirec.evaluation.verdict import give_verdict, overall_verdict
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups
from equirec.groups.providers import ExposureTargets
from equirec.measures.losses import group_losses
from equirec.mitigation.reranking.market import Solution
from equirec.mitigation.reranking.options import RerankOptions
from equirec.mitigation.reranking.planning import Plan
from equirec.mitigation.reranking.shelf import Shelf
from equirec.mitigation.reranking.trial import Outcome
from equirec.model.provenance import origin
from equirec.model.top_n.audit_result import list_data
from equirec.report.top_n.documents import Chosen, Repeats, RerankDocument, Reranking


class Evidence(NamedTuple):
    """`shelf` and `solution` are those of the lists that are delivered."""

    judge: ListJudge
    groupings: Groupings
    outcome: Outcome
    shelf: Shelf
    solution: Solution
    repeats: Repeats | None = None


def rerank_document(
    data: Dataset, options: RerankOptions, evidence: Evidence, title: str | None
) -> RerankDocument:
    judge, groupings, outcome, shelf, solution, repeats = evidence
    base = outcome.lists["base"]
    blocks = {
        variant: judge.block(lists, None if variant == "base" else base)
        for variant, lists in outcome.lists.items()
    }
    judged = judge.groupings if judge.feedback is not None else ()
    verdicts = {groups.spec: _verdict(judge, groups, outcome, blocks) for groups in judged}
    before, after = (blocks[variant]["providers"] for variant in ("base", "fair"))
    assert before is not None
    assert after is not None
    delivered = provider_figures(
        shelf.lists(solution.entries), ExposureTargets((shelf.providers,)), shelf.base, options.seed
    )
    # Each half of the users can lead to a choice that the delivered lists do not make.
    left = max(after["shortfall"], delivered["shortfall"])
    fell = round(left, 3) < round(before["shortfall"], 3)
    notes = [*(note for groups in judge.groupings for note in groups.notes), *shelf.providers.notes]
    command = "run" if data.lists is None else "rerank"
    facts = origin(command, asdict(options), data, notes, title)
    reranking = Reranking(
        **_chosen(outcome.plan, judge, groupings, base[:, 0] >= 0),
        halves=[_chosen(plan, judge, groupings, base[:, 0] >= 0) for plan in outcome.halves],
        split=options.split if data.feedback is None and data.lists is None else None,
        ungrouped=int(np.count_nonzero((groupings.codes < 0) & (base[:, 0] >= 0))),
        score_lost=outcome.score_lost,
        distance_to_bound=solution.bound - solution.value,
        least_shortfall=shelf.least_shortfall(),
        delivered=delivered,
        repeats=repeats,
    )
    of_shortfall: Verdict = "reduced" if fell else "not_reduced"
    return plain(
        {
            **facts,
            "data": list_data(data, judge),
            "verdict": overall_verdict(verdicts.values()) if verdicts else of_shortfall,
            "verdicts": verdicts,
            "held_out": blocks,
            "trade_off": [point._asdict() for point in outcome.trade_off],
            "reranking": reranking,
        }
    )


def _verdict(
    judge: ListJudge, groups: Groups, outcome: Outcome, blocks: dict[str, ListBlock]
) -> Verdict:
    measure, comparison = blocks["base"]["measure"], judge.comparison(groups)
    base, fair = (judge.values(outcome.lists[v], [measure])[measure] for v in ("base", "fair"))
    before, after = (blocks[variant]["groupings"][groups.spec] for variant in ("base", "fair"))
    expected = comparison.means(comparison.like_for_like(base)[0])
    verdict = give_verdict(comparison, (before, after), (base, fair), expected)
    # The gap is a ratio, so large gains can narrow it even where they are equal in size.
    bounds = (change := after["baseline"]["gap_change"]) and change["interval"]
    return "reduced" if verdict == "not_reduced" and bounds and bounds[1] < 0 else verdict


def _chosen(plan: Plan, judge: ListJudge, groupings: Groupings, listed: Mask) -> Chosen:
    def of(groups: Groups, settings: Floats) -> dict[str, float | None]:
        by_user = settings[groupings.codes]
        means = group_losses(by_user, 1.0 * listed, groups.codes, len(groups.names))
        return dict(zip(groups.names, means.tolist(), strict=True))

    pairs = zip(judge.groupings, plan.levelled, strict=True)
    chosen = Chosen(
        rule=plan.rule,
        blend=plan.blends,
        levelled=[groups.spec for groups, is_levelled in pairs if is_levelled],
        strength=float(np.mean(plan.strengths[groupings.codes[listed]])),
        strengths={groups.spec: of(groups, plan.strengths) for groups in judge.groupings},
    )
    if plan.anchors is not None:
        chosen["anchors"] = {groups.spec: of(groups, plan.anchors) for groups in judge.groupings}
    return chosen
