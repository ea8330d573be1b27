"""What a view is worth beside a purchase: signals for each positive type of event."""

from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.ranking.sparse import given_products, row_entries
from equirec.data.interactions import Interactions, type_bits
from equirec.data.ranked import RankedLists
from equirec.models.ranking.neighbours import Similarities
from equirec.models.ranking.signals import SignalPart, Users
from equirec.pipeline.ordering import entries_in, filtered, permitted
from equirec.pipeline.request import Allowed
from equirec.storable import storable

_SIGNALS = "had", "had lately", "neighbours", "users"


@storable("EventTypeSignals")
class EventTypeSignals(SignalPart):
    """For each type: whether the user has had the item that way, and how lately; how near it is
    to the items that they have had that way; and its `user_counts` of that type."""

    types: Annotated[tuple[str, ...], "[types]"]
    user_counts: Annotated[Floats, "f4[items,types]"]
    neighbours: Similarities

    @classmethod
    def of(cls, history: Interactions, neighbours: Similarities) -> "EventTypeSignals":
        items, bits = history.pairs.items, range(len(history.type_names))
        counts = [np.bincount(items, history.pair_types >> t & 1, history.n_items) for t in bits]
        return cls(history.type_names, np.stack(counts, axis=1, dtype=np.float32), neighbours)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{name}, {signal}" for name in self.types for signal in _SIGNALS)

    def write(self, users: Users, lists: RankedLists, signals: Floats) -> None:
        history, (_, items, emphases) = users.history, users.had
        starts, pairs = row_entries(users.had.starts, users.positions)
        own: Ints = entries_in(lists, RankedLists(starts, items[pairs]), history.n_items)
        types, lateness = history.pair_types[pairs], np.append(emphases[pairs], 0)[own]
        for place, name in enumerate(self.types):
            is_of_type = types & type_bits([name], history.type_names) > 0
            edges, chosen = is_of_type.nonzero()[0].searchsorted(starts), items[pairs[is_of_type]]
            had = Rows(edges, chosen, np.ones(len(chosen), np.float32))
            near = given_products(
                had, self.neighbours.rows, history.n_items, lists.starts, lists.items
            )
            is_own, first = np.append(is_of_type, False)[own], len(_SIGNALS) * place
            columns = is_own, is_own * lateness**2, near, self.user_counts[lists.items, place]
            signals[:, first : first + len(_SIGNALS)] = np.column_stack(columns)

    def propose(self, latest: Rows, allowed: Allowed) -> RankedLists:
        """What the user has lately looked at, and may yet buy."""
        lists = RankedLists(latest.starts, latest.columns)
        return filtered(lists, permitted(lists, *allowed))
