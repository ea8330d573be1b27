"""Providers' exposure against their targets."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.evaluation.top_n.figures import Lorenz, ProviderFigures, ProviderShare
from equirec.groups.providers import Providers
from equirec.measures import exposure

FURTHEST = 10
_LORENZ_STEPS = 100
_ROUNDING = 1e-12


def provider_figures(lists: Ints, providers: Providers, seed: int = 0) -> ProviderFigures:
    targets, worths = providers.targets, exposure.slot_worths(lists.shape[1])
    shown, filled = exposure.slot_counts(lists, providers.codes, len(targets), worths)
    shares = exposure.shares(shown)
    places = np.linspace(0, 1, min(len(targets), _LORENZ_STEPS) + 1)
    item_counts = providers.item_counts

    def furthest(distances: Floats) -> list[ProviderShare]:
        least = np.partition(distances, -min(FURTHEST, len(distances)))[-FURTHEST:].min()
        codes = np.flatnonzero(distances >= max(least, _ROUNDING))
        return [
            ProviderShare(
                provider=providers.names[code],
                name=None if providers.titles is None else providers.titles[code],
                items=item_counts[code],
                target=targets[code],
                share=shares[code],
            )
            for code in codes[np.argsort(-distances[codes], kind="stable")[:FURTHEST]].tolist()
        ]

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
        unshown=furthest(np.where(shown == 0, targets + _ROUNDING, 0)),
        below=furthest(targets - shares),
        above=furthest(shares - targets),
        lorenz=Lorenz(
            providers=places.round(6).tolist(),
            exposure=exposure.lorenz(shown, places).round(6).tolist(),
            target=exposure.lorenz(targets, places).round(6).tolist(),
        ),
    )
