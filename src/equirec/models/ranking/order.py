"""What follows what: signals from the order in which users had their items."""

from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks, map_rows
from equirec.compute.ranking.sequences import in_time, nearby_events
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.ranking.sparse import largest_products, take_rows
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.models.ranking.signals import SignalPart, Users
from equirec.pipeline.request import Allowed
from equirec.storable import storable

_KEPT, _KEPT_FOR_A_STEP, _PROPOSED = 64, 32, 20
_WINDOW = 16
# Microseconds, by which events of one time are put in a random order.
_TIE_BREAKS = 1_000
_TABLES = "comes next", "comes later", "two steps away"


@storable("Successors")
class Successors(SignalPart):
    """Item i leads to `items[starts[i]:starts[i + 1]]`, in the table that `tables` names.

    Each time that j came d places after i, "comes next" counts 1/d², and "comes later"
    1/√(d · the user's interactions). "Two steps away" is the square of a table that counts 1/d in
    both directions. Each count is divided by n_i^½ · n_j^¼.
    """

    usual_weight = 0.5

    starts: Annotated[Ints, "i8[items+1]"]
    items: Annotated[Ints, "i4[n]"]
    values: Annotated[Floats, "f4[n]"]
    tables: Annotated[Ints, "i1[n]"]

    @property
    def names(self) -> tuple[str, ...]:
        over = "last item", "latest items", "sharpened"
        return tuple(f"{table}, {each}" for table in _TABLES for each in over)

    def write(self, users: Users, lists: RankedLists, signals: Floats) -> None:
        _add_successors(users.latest, self._rows, self.tables, lists.starts, lists.items, signals)

    def propose(self, latest: Rows, allowed: Allowed) -> RankedLists:
        return RankedLists(*largest_products(latest, self._rows, _PROPOSED, *allowed)[:2])

    @property
    def _rows(self) -> Rows:
        return Rows(self.starts, self.items, self.values)


def learn_successors(history: Interactions) -> Successors:
    """Events that share a time have no order, so they count half in each direction."""
    assert history.times is not None
    pairs, n_items = history.pairs, history.n_items
    users, lengths = (
        pairs.item_counts.clip(1).astype(np.float32),
        np.bincount(history.users).clip(1),
    )
    starts = np.append(0, np.bincount(history.items, minlength=n_items).cumsum())
    # Else the items of one basket would stand beside those with the nearest ids.
    draws = np.random.default_rng(0).integers(0, _TIE_BREAKS, len(history))
    events, places = in_time(history.users, history.items, history.times, draws, starts)
    distances, is_open = np.arange(1, _WINDOW + 1, dtype=np.float32), np.ones(n_items, np.bool_)
    itself = Rows(np.arange(n_items + 1), np.arange(n_items, dtype=np.int32), users**-0.5)

    def largest(left: Rows, right: Rows, items: Ints, size: int = _KEPT) -> Rows:
        return largest_products(left, right, size, Barred.of(items, itself), is_open)

    def counted(after: Floats, backwards: float, per_user: Floats, size: int = _KEPT) -> Rows:
        def block(start: int, stop: int) -> Rows:
            weights, items = (after, backwards, per_user, per_item), np.arange(start, stop)
            terms = Rows(*nearby_events(starts[start : stop + 1], places, events, *weights))
            sums = itself.starts[: len(items) + 1], itself.columns, itself.values[start:stop]
            return largest(Rows(*sums), terms, items, size)

        return _stacked(map_rows(block, starts, row_cost=5))

    def squared(start: int, stop: int) -> Rows:
        return largest(take_rows(near, items := np.arange(start, stop)), near, items)

    per_item, alike = users**-0.25, np.ones(len(lengths))
    near = counted(1 / distances[: _WINDOW // 2], 1.0, alike, _KEPT_FOR_A_STEP)
    tables = [
        counted(distances[: _WINDOW // 2] ** -2, 0.0, alike),
        counted(distances**-0.5, 0.0, lengths**-0.5),
        _stacked(map_blocks(squared, n_items, 2_000)),
    ]
    owners = np.concatenate([np.arange(n_items).repeat(np.diff(each.starts)) for each in tables])
    order = np.argsort(owners, kind="stable")
    # On one scale, so that each table has a say in the candidates.
    values = [each.values / (each.values.mean() if len(each.values) else 1) for each in tables]
    return Successors(
        np.sum([each.starts for each in tables], axis=0),
        np.concatenate([each.columns for each in tables])[order],
        np.concatenate(values)[order],
        np.arange(len(tables), dtype=np.int8).repeat([*map(len, values)])[order],
    )


def _stacked(blocks: list[Rows]) -> Rows:
    starts = np.concatenate([[0], *(np.diff(block.starts) for block in blocks)]).cumsum()
    _, items, values = zip(*blocks, strict=True)
    return Rows(starts, np.concatenate(items), np.concatenate(values))


@kernel
def _add_successors(
    of_users: Rows, by_item: Rows, tables: Ints, edges: Ints, candidates: Ints, signals: Floats
) -> None:
    (rows, latest, weights), (starts, items, values) = of_users, by_item
    longest = 0
    for item in latest:  # Not the whole catalogue's rows, which one list would wait for.
        longest = max(longest, starts[item + 1] - starts[item])
    after, found = np.zeros(len(starts), np.int32), np.empty(longest + 1, np.uint64)
    for row in range(len(rows) - 1):
        for entry in range(edges[row], edges[row + 1]):
            after[np.uint32(candidates[entry])] = entry + 1
        for pair in range(rows[row], rows[row + 1]):
            item, weight, count = latest[pair], weights[pair], np.uint64(0)
            # Listed first, as a branch on each cell would often be missed.
            for cell in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                found[count] = cell
                # What an earlier row has left is no entry of this one.
                count += np.uint64(after[np.uint32(items[cell])] > edges[row])
            for cell in found[:count]:
                own, column = np.uint32(after[np.uint32(items[cell])] - 1), 3 * tables[cell]
                signals[own, np.uint32(column)] += values[cell] * np.float32(weight == 1)
                signals[own, np.uint32(column + 1)] += values[cell] * weight
        for entry in range(np.uint64(edges[row]), np.uint64(edges[row + 1])):
            for plain, sharpened in ((0, 2), (4, 5), (7, 8)):
                value = signals[entry, plain]
                signals[entry, sharpened] = value * value * value
