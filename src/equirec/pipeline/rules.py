"""A shop's rules on a list: caps, boosts and pins. They are hard, whatever the model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Ints, Mask
from equirec.compute.compiled import inner_kernel, kernel
from equirec.errors import InputError, Option
from equirec.options import require_number, require_whole
from equirec.pipeline.catalogue import Catalogue
from equirec.pipeline.ordering import moved_up, rows_of
from equirec.pipeline.request import Allowed, Query, Request
from equirec.pipeline.stages import Scored

MAX_BOOSTS = 8
_LARGEST_FACTOR = 1e6
_DEPTH_UNDER_A_CAP = 3
_NO_CODES: Ints = np.empty((0, 0), np.int32)


class Rules(NamedTuple):
    """At most `limits[k]` items share a value of `codes[k]`. `pinned[p]` goes to `places[p]`."""

    codes: Ints
    limits: Ints
    boosts: list[tuple[Mask, float]]
    pinned: Ints
    places: Ints

    @classmethod
    def of(cls, query: Query, catalogue: Catalogue, strict: bool = False) -> "Rules":
        caps = _mapping("cap", query.cap)
        for name, most in caps.items():
            require_whole(f"The cap on {name!r}", most, 1, 2**31)
        codes = catalogue.filters.codes((*map(str, caps),)) if caps else _NO_CODES
        given = [query.boost] if isinstance(query.boost, Mapping) else query.boost or ()
        if len(given) > MAX_BOOSTS:
            raise InputError(f"A list takes at most {MAX_BOOSTS} boosts, not {len(given)}.")
        boosts = []
        for boost in given:
            if not isinstance(boost, Mapping) or boost.keys() != {"where", "by"}:
                raise InputError(f"A boost has `where` and `by`. This is {boost!r}.")
            require_number("A boost's `by`", boost["by"], 1 / _LARGEST_FACTOR, _LARGEST_FACTOR)
            boosts.append((catalogue.filters.passing(boost["where"], strict), float(boost["by"])))
        return cls(codes, np.array([*caps.values()], np.int64), boosts, *_pins(query, catalogue))

    def apply(self, ranked: Callable[[Request], Scored], request: Request, behind: bool) -> Scored:
        """`ranked` makes lists without rules. With `behind`, what has no evidence comes last.

        A list that a cap leaves short is made again, without the items that the cap rules out.
        """
        depth = request.n * (_DEPTH_UNDER_A_CAP if len(self.limits) else 1)
        found, is_cut = self._merged(ranked, request, depth, behind)
        lists, rules = found.lists, (self.codes, self.limits, self.pinned, self.places)
        starts, entries = _choose(lists.starts, lists.items, request.n, *rules)
        found = found.take(starts, entries)
        if request.query.explain:
            found = found.with_details(by_pin=np.isin(found.lists.items, self.pinned))
        if not len(short := np.flatnonzero(is_cut & (found.lists.lengths < request.n))):
            return found
        again = []
        for row in short.tolist():
            chosen, is_open = (
                found.lists.items[starts[row] : starts[row + 1]],
                request.allowed.is_open,
            )
            is_left = is_open.copy()
            for codes, limit in zip(self.codes, self.limits, strict=True):
                is_full = np.bincount(codes[chosen], minlength=codes.max() + 1) >= limit
                is_left &= ~is_full[codes[:-1]] | (codes[:-1] == 0)
            is_left[chosen] = is_open[chosen]
            alone = request.of_rows(slice(row, row + 1))
            alone = alone._replace(allowed=Allowed(alone.allowed.barred, is_left))
            again.append(self.apply(ranked, alone, behind))
            if request.candidates is not None:
                again[-1].details["entry"][:] += request.candidates.starts[row]
        rows = np.arange(len(request.users))
        rows[short] = len(rows) + np.arange(len(short))
        return Scored.stacked([found, *again]).of_rows(rows)

    def _merged(
        self, ranked: Callable[[Request], Scored], request: Request, depth: int, behind: bool
    ) -> tuple[Scored, Mask]:
        """Each row's pins and then its best items, in order; and whether it may have more.

        Items that share a factor keep their order, so each such set is ranked by itself. Then a
        boost also reaches an item that the usual candidates lack.
        """
        is_open, query = request.allowed.is_open, replace(request.query, n=depth)
        is_pinned = np.zeros_like(is_open)
        is_pinned[self.pinned] = is_open[self.pinned]
        sets = [(is_open & ~is_pinned, 1.0, request.admits_new)]
        for is_boosted, by in self.boosts:
            sets = [
                *((items & ~is_boosted, factor, new) for items, factor, new in sets),
                *((items & is_boosted, factor * by, False) for items, factor, _ in sets),
            ]
            sets = sets[:1] + [each for each in sets[1:] if each[0].any()]
        parts, is_cut = [], np.zeros(len(request.users), np.bool_)
        for items, factor, new in sets + [(is_pinned, 1.0, False)] * bool(len(self.pinned)):
            allowed = Allowed(request.allowed.barred, items)
            parts.append(ranked(request._replace(query=query, allowed=allowed, admits_new=new)))
            is_cut |= parts[-1].lists.lengths >= depth
            if len(sets) > 1:
                parts[-1] = parts[-1].with_details(factor=np.full(len(parts[-1].lists), factor))
        if len(parts) == 1:
            return parts[0].with_details(**_unboosted(parts[0], query)), is_cut
        found, rows = Scored.stacked(parts), np.concatenate([rows_of(p.lists) for p in parts])
        details, plain = dict(found.details), np.asarray(found.lists.scores, np.float64)
        # A factor above 1 lifts a score below 0 too.
        scores = plain * details.pop("factor", 1.0) ** np.sign(plain)
        ahead = details["is_fallback"] & behind, ~np.isin(found.lists.items, self.pinned), rows
        if query.explain:
            details["by_boost"] = moved_up((-plain, *ahead), (-scores, *ahead))
        order = np.lexsort((-scores, *ahead))
        starts = rows[order].searchsorted(np.arange(len(request.users) + 1))
        return Scored(found.lists.scored(scores), details).take(starts, order), is_cut


def _unboosted(found: Scored, query: Query) -> dict[str, Mask]:
    return {"by_boost": np.zeros(len(found.lists), np.bool_)} if query.explain else {}


def _mapping(name: str, given: Any) -> Mapping[Any, Any]:
    if not isinstance(given or {}, Mapping):
        example = {"cap": {"seller": 2}, "pin": {1: "item"}}[name]
        raise InputError(Option(name), f" is a mapping such as {example}, not {given!r}.")
    return given or {}


def _pins(query: Query, catalogue: Catalogue) -> tuple[Ints, Ints]:
    """The pinned items, and their places from 0, which ascend."""
    by_place: dict[int, int] = {}
    for given, item in _mapping("pin", query.pin).items():
        place = int(given) if isinstance(given, str) and given.isdecimal() else given
        require_whole("The place of a pin", place, 1, query.n)
        if (position := catalogue.item_positions[item]) < 0:
            raise InputError(f"The model has no item {item!r} to pin.")
        if place - 1 in by_place or position in by_place.values():
            raise InputError(f"Two pins have the place {place} or the item {item!r}.")
        by_place[place - 1] = position
    places = sorted(by_place)
    return np.array([by_place[place] for place in places], np.int32), np.array(places, np.int64)


@kernel
def _choose(
    starts: Ints, items: Ints, n: int, codes: Ints, limits: Ints, pinned: Ints, places: Ints
) -> tuple[Ints, Ints]:
    """The first `n` entries of each row that the caps allow, with the pins moved to their places.

    A row's pins come first in it, so they count towards the caps before any other item.
    """
    edges, chosen = np.zeros(len(starts), np.int64), np.empty(len(items), np.int64)
    counts = np.zeros(codes.shape, np.int32)
    for row in range(len(starts) - 1):
        first = end = edges[row]
        for entry in range(starts[row], starts[row + 1]):
            fits = end < first + n
            for cap in range(len(limits)):
                fits &= counts[cap, codes[cap, items[entry]]] < limits[cap]
            if fits:
                chosen[end], end = entry, end + 1
                for cap in range(len(limits)):
                    counts[cap, codes[cap, items[entry]]] += codes[cap, items[entry]] > 0
        for entry in chosen[first:end]:
            for cap in range(len(limits)):
                counts[cap, codes[cap, items[entry]]] = 0
        last = end - 1
        for pin in range(len(pinned) - 1, -1, -1):
            for at in range(first, end):
                if items[chosen[at]] == pinned[pin]:
                    last = _move(chosen, at, min(first + places[pin], last)) - 1
                    break
        edges[row + 1] = end
    return edges, chosen[: edges[-1]]


@inner_kernel
def _move(entries: Ints, source: int, target: int) -> int:
    entry, step = entries[source], 1 if target > source else -1
    for at in range(source, target, step):
        entries[at] = entries[at + step]
    entries[target] = entry
    return target
