"""Providers' exposure against their targets."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.evaluation.figures import (
    Lorenz,
    ProviderChange,
    ProviderFigures,
    ProviderShare,
)
from equirec.groups.providers import ExposureTargets, Providers
from equirec.measures import exposure

FURTHEST = 10
# Places cannot be split, so a provider that prices hold at its target is as often just below it.
_NEAR_THE_TARGET = 0.9
_LORENZ_STEPS = 100
_ROUNDING = 1e-12


def provider_figures(
    lists: Ints, targets: ExposureTargets, baseline: Ints | None = None, seed: int = 0
) -> ProviderFigures:
    """Those of the lists; and of any `baseline` lists, with who gained and who lost."""
    columns = []
    for providers in targets.columns:
        shares, figures = _measured(lists, providers, targets.visits, seed)
        if baseline is not None:
            before, figures["baseline"] = _measured(baseline, providers, targets.visits, seed)
            figures["change"] = ProviderChange(
                gained=int(np.count_nonzero(shares - before > _ROUNDING)),
                lost=int(np.count_nonzero(before - shares > _ROUNDING)),
                moved=float(np.maximum(shares - before, 0).sum()),
                most_gained=_furthest(shares - before, providers, shares, before),
                most_lost=_furthest(before - shares, providers, shares, before),
            )
        columns.append(figures)
    return of_columns(columns)


def of_columns(each: list[ProviderFigures]) -> ProviderFigures:
    """The first column's figures; and of several, each one's."""
    return each[0] | {"columns": {f["spec"]: f for f in each}} if each[1:] else each[0]


def _furthest(
    distances: Floats, providers: Providers, shares: Floats, before: Floats | None = None
) -> list[ProviderShare]:
    least = np.partition(distances, -min(FURTHEST, len(distances)))[-FURTHEST:].min()
    codes, item_counts = np.flatnonzero(distances >= max(least, _ROUNDING)), providers.item_counts
    return [
        ProviderShare(
            provider=providers.names[code],
            name=None if providers.titles is None else providers.titles[code],
            items=item_counts[code],
            target=providers.targets[code],
            share=shares[code],
        )
        | ({} if before is None else {"baseline_share": before[code]})
        for code in codes[np.argsort(-distances[codes], kind="stable")[:FURTHEST]].tolist()
    ]


def _measured(
    lists: Ints, providers: Providers, visits: Floats | None, seed: int
) -> tuple[Floats, ProviderFigures]:
    """Each provider's share, and the figures."""
    targets, discounts = providers.targets, exposure.position_discounts(lists.shape[1])
    shown, filled = exposure.slot_counts(lists, providers.codes, len(targets), discounts, visits)
    figures = exposure_figures(shown, filled, providers, seed, over_visits=visits is not None)
    return exposure.shares(shown), figures


def exposure_figures(
    shown: Floats, filled: Ints, providers: Providers, seed: int, over_visits: bool = False
) -> ProviderFigures:
    """From each provider's exposure, and the number of places that were `filled` at each rank."""
    shares, targets = exposure.shares(shown), providers.targets
    places = np.linspace(0, 1, min(len(targets), _LORENZ_STEPS) + 1)
    return ProviderFigures(
        spec=providers.spec,
        target=providers.target,
        count=len(targets),
        shortfall=exposure.shortfall(shown, targets),
        random_shortfall=exposure.random_shortfall(filled, targets, seed),
        gini=exposure.gini(shown),
        target_gini=exposure.gini(targets),
        never_shown=int(np.count_nonzero(shown == 0)),
        never_shown_target=float(targets[shown == 0].sum()),
        unshown=_furthest(np.where(shown == 0, targets + _ROUNDING, 0), providers, shares),
        below=_furthest(targets - shares, providers, shares),
        above=_furthest(shares - targets, providers, shares),
        over_visits=over_visits,
        below_target=int(np.count_nonzero(shares < _NEAR_THE_TARGET * targets)),
        lorenz=Lorenz(
            providers=places.round(6).tolist(),
            exposure=exposure.lorenz(shown, places).round(6).tolist(),
            target=exposure.lorenz(targets, places).round(6).tolist(),
        ),
    )
