"""Prices that follow the traffic: dual descent on the lists that were served.

A run solves its prices for expected visits and a full catalogue. Here each moves by
η × (due − shown) / (due + 5) within its range, as in Balseiro, Lu and Mirrokni's online allocation.
"""

import copy
from itertools import pairwise
from typing import Any

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.fairness.lists.pricing import Pricing
from equirec.groups.providers import targets_among
from equirec.storable import replace_keeping

_PROVIDER_RATE, _FLOOR_RATE, _DAMPING = 0.2, 2.5, 5
_GROWTH, _LEAST_GAIN = 1.2, 0.2
_LEAST_LISTS, _MOST_LISTS, _SETS_A_LIST = 200, 20_000, 20
_TOLERANCE = 0.005
"""The share of exposure that may be misplaced beyond chance before providers' prices move."""
_FLOOR_SLACK = 3
"""How many lists' worth of exposure a floor may be off by before its price moves."""
_FLOOR_MARGIN = 0.002
"""A price rises only once exposure has been missed, so it aims this much above the floor."""
_FLOOR_HEADROOM = 20
"""A floor that cannot be met for a while must not wind its price up without end."""


def at_prices(model: Any, prices: Floats) -> Any:
    """A copy of a fair model of lists, with these prices of its providers and floors."""
    priced, pricing = copy.copy(model), model.trained.adjustment.at_prices(prices)
    priced._trained = replace_keeping(
        model.trained, ("has_history", "_closed", "_latest_time"), adjustment=pricing
    )
    return priced


class Traffic:
    """The exposure that each set has had since its price last moved.

    Prices stand still while the targets are met, so that lists stay as they are.
    """

    def __init__(self, pricing: Pricing, demand: Ints) -> None:
        assert pricing.sets is not None
        self._sets = sets = pricing.sets
        self._demand, self._has_strength = demand, pricing.strengths.any()
        self._shown, self._lists = np.zeros(len(sets.prices)), np.zeros(len(sets.members))
        self._gains, self._steps = np.full(len(sets.prices), 0.5), np.zeros(len(sets.prices))

    def add(self, items: Ints, discounts: Floats, lists: int) -> None:
        """The item and the worth of each place in these lists. A new item is -1."""
        for division, members in enumerate(self._sets.members):
            # A new item's provider is not known, but its floors are.
            is_known = (items >= 0) | (division >= self._sets.columns)
            np.add.at(self._shown, members[items], discounts * is_known)
        self._lists += lists

    def moved(self, prices: Floats, unavailable: Ints) -> Floats | None:
        """The next prices, or None if these may stay."""
        sets, moved = self._sets, prices.copy()
        for division, own in enumerate(slice(*ends) for ends in pairwise(sets.starts)):
            shown, lists = self._shown[own], self._lists[division]
            is_floor, total = division >= sets.columns, shown.sum()
            if lists < (1 if is_floor else max(_LEAST_LISTS, len(shown) / _SETS_A_LIST)):
                continue
            if not (is_floor or self._has_strength):
                continue
            due = total * self._targets(division, own, unavailable)
            caps = (sets.prices[own] + _FLOOR_HEADROOM if is_floor else 1) * (due > 0)
            can_move = np.where(shown < due, prices[own] < caps, prices[own] > 0)
            off = abs(due - shown) * can_move
            if is_floor:
                is_off = off.sum() > _FLOOR_SLACK * total / lists
                # By all that is owed, however many lists it took to add up.
                step = _FLOOR_RATE * (due - shown) / (due * _LEAST_LISTS / lists + _DAMPING)
                step = step.clip(-_FLOOR_RATE, _FLOOR_RATE)
            else:
                is_off = (off - 2 * np.sqrt(due)).clip(0).sum() > _TOLERANCE * total
                step = _PROVIDER_RATE * (due - shown) / (due + _DAMPING)
            if is_off:
                moved[own] = (prices[own] + self._damped(own, step)).clip(0, caps)
            if is_off or lists > _MOST_LISTS or (is_floor and not can_move.any()):
                self._shown[own], self._lists[division] = 0, 0
        return None if np.array_equal(moved, prices) else moved

    def _damped(self, own: slice, step: Floats) -> Floats:
        """Counts come late, so at a high strength a price would swing. Each turn halves its η."""
        gains = self._gains[own] * np.where(step * self._steps[own] < 0, 0.5, _GROWTH)
        self._gains[own], self._steps[own] = gains.clip(_LEAST_GAIN, 1), step
        return self._gains[own] * step

    def _targets(self, division: int, own: slice, unavailable: Ints) -> Floats:
        sets, shares = self._sets, self._sets.shares[own]
        if division >= sets.columns:
            return shares + _FLOOR_MARGIN * (shares > 0)
        codes = sets.members[division, :-1] - own.start
        is_available = np.ones(len(codes), np.bool_)
        is_available[unavailable] = False
        return targets_among(is_available, codes, shares, sets.target, self._demand)
