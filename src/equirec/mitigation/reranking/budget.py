"""Without feedback: the strongest prices that lose no more than a share of the outside score."""

from dataclasses import replace

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.groups.combinations import Groupings
from equirec.groups.providers import Providers
from equirec.mitigation.reranking.market import Solution
from equirec.mitigation.reranking.options import SCORE_BUDGET, RerankOptions
from equirec.mitigation.reranking.planning import Plan
from equirec.mitigation.reranking.rescored import Rescored
from equirec.mitigation.reranking.shelf import Shelf
from equirec.mitigation.reranking.trial import Outcome, Point

_LEVELS = np.append(0, np.geomspace(5e-4, 4, 64))
_SHOWN_PAST_THE_BUDGET = 2.5


def spend_score(
    ranker: Rescored, base: Ints, providers: Providers, groupings: Groupings, options: RerankOptions
) -> tuple[Outcome, tuple[Shelf, Solution]]:
    """The loss is that of the scaled scores by slot, or of the plain sum if that is larger."""
    lists = ranker.offers.rows(np.arange(len(base)))
    values = ranker.values(lists)
    shelf = Shelf.of(replace(lists, scores=values), base, providers)
    market, budget = shelf.market, SCORE_BUDGET if options.max_harm is None else options.max_harm
    sums = [(values, market.worths)]
    if lists.scores is not None and 0 <= lists.scores.min() < lists.scores.max() < np.inf:
        sums.append((lists.scores / lists.scores.max(), np.ones(len(market.worths))))

    def totals(entries: Ints) -> Floats:
        return np.array([(market.gather(v, entries) * (entries >= 0) * w).sum() for v, w in sums])

    points: list[Point] = []
    for level, solution in zip(_LEVELS, market.path(_LEVELS), strict=True):
        if not level:
            whole = totals(solution.entries)
        kept = float((totals(solution.entries) / whole).min())
        if not level or (budget and 100 * (1 - kept) <= budget):
            chosen = Point(level, kept, solution.shortfall), solution
        elif 100 * (1 - kept) > _SHOWN_PAST_THE_BUDGET * max(budget, SCORE_BUDGET):
            break
        points.append(Point(level, kept, solution.shortfall))
    point, solution = chosen
    strengths = np.full(groupings.count + 1, point.strength)
    plan = Plan(None, strengths, "score", (False,) * len(options.group))
    variants = {"base": base, "fair": shelf.lists(solution.entries), "best": base}
    return Outcome(plan, variants, points, score_lost=1 - point.quality), (shelf, solution)
