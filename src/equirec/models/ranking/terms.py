"""What an item is: signals from its tags, its attributes and the words of its name.

They need no interactions, so they also score an item that nobody has had.
"""

from functools import cached_property
from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.compiled import kernel
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.ranking.sparse import Scratch, keep_largest, largest_products
from equirec.data.ranked import RankedLists
from equirec.models.ranking.signals import SignalPart, Users
from equirec.pipeline.catalogue import Catalogue
from equirec.pipeline.request import Allowed
from equirec.storable import storable

_PROPOSED = 40
# This power brings the weights of a user's latest items close together.
_EVENING = np.float32(0.15)
# These bound the work for a user, also where one term is on every item.
_TERMS_ASKED, _ITEMS_OF_A_TERM = 16, 256


@storable("ItemTerms")
class ItemTerms(SignalPart):
    """Item i has the terms `terms[starts[i]:starts[i + 1]]`, with tf-idf weights of length 1."""

    usual_weight = 0.5

    starts: Annotated[Ints, "i8[items+1]"]
    terms: Annotated[Ints, "i4[n]"]
    weights: Annotated[Floats, "f4[n]"]
    n_terms: int

    @classmethod
    def of(cls, catalogue: Catalogue) -> "ItemTerms":
        """A term that one item has, or every item, tells nothing and is left out."""
        tags, n_items = catalogue.tags, len(catalogue.item_ids)
        found = [(np.arange(n_items).repeat(np.diff(tags.starts)), tags.codes)]
        cells = [
            column.str.to_lowercase().to_frame("term") for column in catalogue.attributes.values()
        ]
        tables = [table.with_row_index("item") for table in cells]
        if catalogue.item_names is not None:
            words = catalogue.item_names.str.to_lowercase().str.extract_all(r"\w\w+").list.unique()
            tables.append(words.to_frame("term").with_row_index("item").explode("term"))
        for table in (each.drop_nulls() for each in tables):
            found.append((table["item"].to_numpy(), table["term"].rank("dense").to_numpy()))
        firsts = np.cumsum([0, *(int(codes.max(initial=0)) + 1 for _, codes in found)])
        keys = [
            items.astype(np.int64) * firsts[-1] + codes + first
            for (items, codes), first in zip(found, firsts, strict=False)
        ]
        items, terms = np.divmod(np.sort(np.concatenate(keys)), firsts[-1])
        counts = np.bincount(terms, minlength=1)
        is_telling = (counts > 1) & (counts < n_items)
        items, terms = items[is_telling[terms]], terms[is_telling[terms]]
        weights = np.log(n_items / counts[terms])
        weights /= np.sqrt(np.bincount(items, weights**2))[items]
        codes = (is_telling.cumsum(dtype=np.int32) - 1)[terms]
        starts = items.searchsorted(np.arange(n_items + 1))
        return cls(starts, codes, weights.astype(np.float32), int(is_telling.sum()))

    def for_catalogue(self, catalogue: Catalogue) -> "ItemTerms":
        return self.of(catalogue)

    @property
    def names(self) -> tuple[str, ...]:
        over = "last item", "latest items", "latest items, sharpened", "latest items, evenly"
        return tuple(f"shared terms, {each}" for each in over)

    def write(self, users: Users, lists: RankedLists, signals: Floats) -> None:
        _cosines(users.latest, self._by_item, self.n_terms, lists.starts, lists.items, signals)

    def propose(self, latest: Rows, allowed: Allowed) -> RankedLists:
        every_term = Barred.nothing(len(latest.starts) - 1), np.ones(self.n_terms, np.bool_)
        asked = largest_products(latest, self._by_item, _TERMS_ASKED, *every_term)
        scratch = Scratch.of(len(allowed.is_open))
        return RankedLists(*_most_alike(asked, self._by_term, *allowed, scratch))

    @property
    def _by_item(self) -> Rows:
        return Rows(self.starts, self.terms, self.weights)

    @cached_property
    def _by_term(self) -> Rows:
        """Each term's items: those in which it weighs most come first, and of those the newest."""
        items = np.arange(len(self.starts) - 1, dtype=np.int32).repeat(np.diff(self.starts))
        order = np.lexsort((-items, -self.weights, self.terms))
        starts = np.append(0, np.bincount(self.terms, minlength=self.n_terms).cumsum())
        return Rows(starts, items[order], self.weights[order])


@kernel
def _cosines(
    of_users: Rows, by_item: Rows, n_terms: int, edges: Ints, candidates: Ints, signals: Floats
) -> None:
    (rows, latest, shares), (starts, terms, weights) = of_users, by_item
    taste = np.zeros((n_terms, 3), np.float32)
    for row in range(len(rows) - 1):
        for pair in range(rows[row], rows[row + 1]):
            share, even = shares[pair], shares[pair] ** _EVENING
            for cell in range(starts[latest[pair]], starts[latest[pair] + 1]):
                taste[terms[cell], 0] += weights[cell] * (share == 1)
                taste[terms[cell], 1] += weights[cell] * share
                taste[terms[cell], 2] += weights[cell] * even
        for entry in range(edges[row], edges[row + 1]):
            of_last = of_latest = of_all = np.float32(0)
            for cell in range(starts[candidates[entry]], starts[candidates[entry] + 1]):
                of_last += weights[cell] * taste[terms[cell], 0]
                of_latest += weights[cell] * taste[terms[cell], 1]
                of_all += weights[cell] * taste[terms[cell], 2]
            signals[entry, 0], signals[entry, 1] = of_last, of_latest
            signals[entry, 2], signals[entry, 3] = of_latest**4, of_all
        for item in latest[rows[row] : rows[row + 1]]:
            for term in terms[starts[item] : starts[item + 1]]:
                taste[term, 0] = taste[term, 1] = taste[term, 2] = 0


@kernel
def _most_alike(
    of_users: Rows, by_term: Rows, barred: Barred, is_open: Mask, scratch: Scratch
) -> tuple[Ints, Ints]:
    """For each row of terms, the allowed items that share the most of them."""
    (rows, asked, shares), (starts, items, weights) = of_users, by_term
    sums, reached, keys = scratch
    edges, found = np.zeros(len(rows), np.int64), np.empty(_PROPOSED * len(rows), np.int32)
    for row in range(len(rows) - 1):
        count = 0
        for place in range(rows[row], rows[row + 1]):
            left = _ITEMS_OF_A_TERM
            for cell in range(starts[asked[place]], starts[asked[place] + 1]):
                item = items[cell]
                if is_open[item]:
                    reached[count] = item
                    count += sums[item] == 0
                    sums[item] += shares[place] * weights[cell]
                    left -= 1
                    if not left:
                        break
        for item in barred.items[barred.first[row] : barred.last[row]]:
            sums[item] = 0
        for place in range(count):
            keys[0, place], sums[reached[place]] = sums[reached[place]], 0
        count = keep_largest(keys, reached, count, _PROPOSED)
        for place in range(count):
            found[edges[row] + place] = reached[place]
        edges[row + 1] = edges[row] + count
    return edges, found[: edges[-1]]
