"""The models that the blend mixes, and the candidates that they put forward."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from equirec.arrays import Floats, Ints, Mask, Rows
from equirec.compute.algebra.products import padded_table
from equirec.compute.algebra.subspace import damping, leading_vectors
from equirec.compute.parallel import map_blocks
from equirec.compute.ranking.proposals import propose
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.ranking.signals import SIGNALS, Entries, Sources, Tastes, complete
from equirec.compute.ranking.sparse import column_sums, largest_products, take_rows
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.models.ranking.als import FACTORS, Affinities, learn_affinities
from equirec.models.ranking.candidates import Candidates
from equirec.models.ranking.event_types import EventTypeSignals
from equirec.models.ranking.neighbours import Damping, Similarities, learn_similarities
from equirec.models.ranking.order import learn_successors
from equirec.models.ranking.popular import Popularity, learn_popularity
from equirec.models.ranking.ranker import CANDIDATES
from equirec.models.ranking.recency import Clock, emphasis, latest_items
from equirec.models.ranking.signals import SignalPart, Users
from equirec.models.ranking.terms import ItemTerms
from equirec.pipeline.ordering import best_first, rows_of, stacked
from equirec.pipeline.request import Allowed
from equirec.storable import storable

NEIGHBOURS = 200
VECTORS = 256

BROAD = Damping(0.5, 0.25, 0.5)
CLOSE = Damping(0.8, 0.5, 1.0)
# A mean history reaches about this many close neighbours. More only blur the signal, and take time.
_CLOSE_TERMS, _LEAST_CLOSE = 8_000, 20
# With fewer partners for each item of a long history, Gowalla loses recall.
_PARTNERS = 500
_ROUNDS = 4
# A user's own habits fade this many times as slowly as popularity does.
_HABITS_LAST = 3
_USUAL_LOG_COUNT = 3.5
_NEIGHBOURS_ASKED = 8
_USUAL_WEIGHTS = 0.5, 0, 0.5, 0.5, 1.5, 1.5, 1.5, 3, 1, 0, 0.5, 0, 0, 0, 0.5, 0.5


@storable("Parts")
class Parts:
    """`broad` and `close` hold the square roots of two kinds of similarity.

    `user_counts` is each item's n_i, and `size` the number of a user's own candidates. With
    `repeats`, what they have had is among those.
    """

    history: Interactions
    broad: Similarities
    close: Similarities
    affinities: Affinities
    spectrum: Annotated[Floats, "f4[items,vectors]"]
    popularity: Popularity
    user_counts: Annotated[Floats, "f4[items]"]
    traits: Annotated[Floats, "f4[items,3]"]
    clock: Clock | None
    repeats: bool
    size: int
    more: tuple[SignalPart, ...] = ()

    @cached_property
    def signal_names(self) -> tuple[str, ...]:
        return (*SIGNALS, *(name for part in self.more for name in part.names))

    @property
    def lanes(self) -> int:
        """The signals are padded to whole vectors."""
        return -(-len(self.signal_names) // len(SIGNALS)) * len(SIGNALS)

    @cached_property
    def usual_weights(self) -> Floats:
        """Where a fit starts, and what it keeps to when there is little to learn from."""
        weights = np.zeros((3, self.lanes), np.float32)
        further = (part.usual_weight for part in self.more for _ in part.names)
        weights[0, : len(self.signal_names)] = *_USUAL_WEIGHTS, *further
        return weights

    def describe(self, users: Ints, *given: RankedLists) -> tuple[Candidates, Ints]:
        """Each user's own candidates and then the other given ones; and where each given one is.

        Each of `given` has a row for every user, and their places come one set after another.
        The own ones set the scale, so a pair's signals are the same whatever else is given.
        """
        allowed = Allowed.of(users, self.history, self.repeats)
        latest = self._latest(users)
        entries, signals, ends, places = self._propose(users, latest, self.size, allowed, given)
        lists, first = RankedLists(*entries), len(SIGNALS)
        asked = Users(users, latest, self.history, self._tastes.had)
        for part in self.more:
            part.write(asked, lists, signals[:, first : (first := first + len(part.names))])
        complete(users, self._tastes, self._sources, entries, ends, signals)
        return Candidates(users, lists, ends, signals, self._activity[users]), places

    def item_counts(self, users: Ints) -> Ints:
        starts = self._tastes.had.starts
        return starts[users + 1] - starts[np.maximum(users, 0)]

    def likeliest(self, users: Ints, size: int, allowed: Allowed) -> RankedLists:
        """The `size` allowed items that a quick key puts first, in no order."""
        return RankedLists(*self._propose(users, self._latest(users), size, allowed, ())[0])

    def best_users(self, items: Ints, size: int) -> RankedLists:
        """For every user, a row with those of `items` for which they are among the `size` best.

        An item's best users have the largest part of their history among its closest neighbours.
        An item without neighbours has none.
        """
        pairs, everyone = self.history.pairs, np.ones(self.history.n_users, np.bool_)
        starts, users, _ = pairs.by_item
        fans = Rows(starts, users, (pairs.user_counts.clip(1) ** -0.5).astype(np.float32)[users])

        def block(start: int, stop: int) -> RankedLists:
            chosen = items[start:stop]
            best = best_first(RankedLists(*take_rows(self.close.rows, chosen)), _NEIGHBOURS_ASKED)
            near = Rows(best.starts, best.items, np.asarray(best.scores))
            had = Barred.nothing(len(chosen)) if self.repeats else Barred.of(chosen, fans)
            return RankedLists(*largest_products(near, fans, size, had, everyone)[:2])

        found = stacked(map_blocks(block, len(items), 256))
        order = np.argsort(found.items, kind="stable")
        edges = np.searchsorted(found.items[order], np.arange(pairs.n_users + 1))
        return RankedLists(edges, items[rows_of(found)[order]])

    def for_catalogue(self, catalogue: Any) -> "Parts":
        """An item that was added has the traits of the least known ones."""
        is_added = (self.user_counts == 0) & ~self.traits.any(axis=1)
        least = self.traits.min(axis=0) * np.array([1, 1, 0], np.float32)
        return replace(self, traits=np.where(is_added[:, None], least, self.traits))

    def fold_in(self, newcomers: Interactions) -> "Parts":
        """Parts whose users are those of `newcomers`, made without training again."""
        return self._with_users(newcomers, self.affinities.fold_in(newcomers))

    def keep_users(self, kept: Mask) -> "Parts":
        return self._with_users(self.history.keep_users(kept), self.affinities.keep_users(kept))

    def _with_users(self, history: Interactions, affinities: Affinities) -> "Parts":
        parts = replace(self, history=history, affinities=affinities)
        vars(parts).update(_sources=self._sources, signal_names=self.signal_names)
        return parts

    def _latest(self, users: Ints) -> Any:
        return self.more and latest_items(users, self._tastes.had)

    def _propose(
        self, users: Ints, latest: Rows, size: int, allowed: Allowed, given: Sequence[RankedLists]
    ) -> tuple[Entries, Floats, Ints, Ints]:
        size = min(size, self.history.n_items)
        popular = self.popularity.candidates(users, size, allowed)
        proposed = [part.propose(latest, allowed) for part in self.more]
        leaders, *offered = (
            Entries(each.starts, each.items) for each in (popular, *proposed, *given)
        )
        limits = size, *allowed, leaders, offered, len(proposed), self.lanes
        entries, signals, ends, places = propose(users, self._tastes, self._sources, *limits)
        return entries, signals, ends, places[sum(map(len, proposed)) :]

    @cached_property
    def _sources(self) -> Sources:
        by_item = self.affinities.items, self.spectrum, self.popularity.scores.astype(np.float32)
        return Sources(self.broad.rows, self.close.rows, *by_item, self.user_counts, self.traits)

    @cached_property
    def _tastes(self) -> Tastes:
        history = self.history.without_times() if self.clock is None else self.history
        had = Rows(history.pairs.by_user.starts, history.pairs.items, emphasis(history))
        habits = _habits(history, self.clock) if self.repeats else np.empty((0, 2), np.float32)
        return Tastes(had, habits, self.affinities.users)

    @cached_property
    def _activity(self) -> Floats:
        """The last is that of an unknown user."""
        counts = np.concatenate((self.history.pairs.user_counts, [0]))
        return ((np.log1p(counts) - _USUAL_LOG_COUNT) / 2).astype(np.float32)


def learn_parts(
    history: Interactions,
    seed: int = 0,
    *,
    repeats: bool = False,
    recency: bool = True,
    half_life: float | None = None,
    factors: int = FACTORS,
    neighbours: int = NEIGHBOURS,
    vectors: int = VECTORS,
    candidates: int = CANDIDATES,
    affinities: Affinities | None = None,
    terms: ItemTerms | None = None,
) -> Parts:
    """Train every part, but for any `affinities` that are already trained on this history.

    `half_life` is in days. Without `recency`, times are ignored.
    """
    pairs, clock = history.pairs, Clock.of(history, half_life) if recency else None
    spectrum = learn_spectrum(pairs, seed, vectors)
    affinities = affinities or learn_affinities(pairs, seed, factors=factors)
    closest = _CLOSE_TERMS * np.count_nonzero(pairs.user_counts) // len(pairs)
    sizes = {BROAD: neighbours, CLOSE: min(neighbours, max(int(closest), _LEAST_CLOSE))}
    broad, close = learn_similarities(pairs, sizes, _PARTNERS)
    traits = _traits(pairs, close)
    for similarities in (broad, close):
        np.sqrt(similarities.values, out=similarities.values)
    popularity, counts = learn_popularity(history, clock), pairs.item_counts.astype(np.float32)
    more: list[SignalPart] = [terms] if terms and terms.n_terms else []
    if clock is not None:
        more.append(learn_successors(history))
    if len(history.type_names) > 1:
        more.append(EventTypeSignals.of(history, broad))
    return Parts(
        history,
        broad,
        close,
        affinities,
        spectrum,
        popularity,
        counts,
        traits,
        clock,
        repeats,
        candidates,
        tuple(more),
    )


def _traits(pairs: Ratings, close: Similarities) -> Floats:
    """For each item, the logs of its n_i, of its summed similarity as a neighbour of others, and
    of how active its users are. Each is measured from its mean over the pairs."""
    counts = pairs.item_counts
    weight = column_sums(close.rows, pairs.n_items)
    activity = np.bincount(
        pairs.items, np.log(pairs.user_counts.clip(1)).repeat(pairs.user_counts), pairs.n_items
    )
    traits = np.stack(
        (np.log1p(counts), np.log(weight + (weight.mean() or 1) / 100), activity / counts.clip(1))
    )
    traits -= (traits * counts).sum(axis=1, keepdims=True) / len(pairs)
    traits[2, counts == 0] = 0
    return np.ascontiguousarray(traits.T / [2, 1, 0.5], np.float32)


def _habits(history: Interactions, clock: Clock | None) -> Floats:
    """Each pair's count, plain and faded. With times it counts visits, whatever their size."""
    if clock is None or history.times is None:
        counts = history.pairs.values.clip(max=1e12)
        return np.stack((np.log1p(counts), counts), axis=1, dtype=np.float32)
    visits = np.stack((np.ones(len(history)), clock.fading(history.times, _HABITS_LAST)), axis=1)
    return np.add.reduceat(visits, history.pair_starts).astype(np.float32)


def learn_spectrum(pairs: Ratings, seed: int, count: int = VECTORS) -> Floats:
    """D^-½·V, strongest column first and padded to whole vectors.

    D holds n_i, and V the leading right singular vectors of R scaled by n_u^-½ and n_i^-½. Small
    data gets fewer, as all of them together would filter nothing.
    """
    sides = np.count_nonzero(pairs.user_counts), np.count_nonzero(pairs.item_counts)
    count, random = max(1, min(count, int(min(sides)) // 4)), np.random.default_rng([seed, 3])
    per_user, per_item = damping(pairs.by_user, 0.5), damping(pairs.by_item, 0.5)
    table = pairs.by_user, pairs.by_item, per_user, per_item
    vectors = leading_vectors(*table, count, random, _ROUNDS)
    vectors *= per_item
    return padded_table(vectors)
