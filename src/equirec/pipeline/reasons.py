"""Why an item is listed. Each of a user's items is taken away in turn, and the list scored anew."""

from dataclasses import replace
from typing import Any

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.pipeline.ordering import entries_in, take_lists
from equirec.pipeline.request import Allowed, Request
from equirec.pipeline.stages import Scored

_NAMED = 3
# Of a longer history, only the latest items are tried, and those nearest to each listed one.
_MOST_TRIED, _TRIED_FOR_AN_ITEM = 40, 4
_LIFTS = "price", "boost", "pin"


def reasons(trained: Any, history: Interactions, request: Request, found: Scored) -> list[Any]:
    """`because`, for each entry of the one list that was `found` for a user with this `history`.

    Its `items` are those without which the score falls most. Its `tags` are those that the listed
    item shares with them, rarest first.
    """
    catalogue, listed = trained.catalogue, found.lists.items
    tried = _worth_trying(trained, history, request, listed)
    drops = _drops(trained, history, request, found, tried) if len(tried) and len(listed) else None
    tags, counts, explained = catalogue.tags, catalogue.tag_counts, []

    def tags_of(item: int) -> set[int]:
        return set(tags.codes[tags.starts[max(item, 0)] : tags.starts[item + 1]].tolist())

    for entry, item in enumerate(listed.tolist()):
        named = []
        if drops is not None and not found.details["is_fallback"][entry]:
            largest = np.argsort(-drops[:, entry], kind="stable")[:_NAMED]
            named = tried[largest[drops[largest, entry] > 0]].tolist()
        shared = tags_of(item).intersection(set().union(*map(tags_of, named)))
        rarest = sorted(shared, key=lambda tag: (counts[tag], tag))[:_NAMED]
        lifts = (name for name in _LIFTS if f"by_{name}" in found.details)
        explained.append(
            {
                "items": [catalogue.item_list[each] for each in named],
                "tags": [tags.names[tag] for tag in rarest],
                "lifted_by": [name for name in lifts if found.details[f"by_{name}"][entry]],
            }
        )
    return explained


def _worth_trying(trained: Any, history: Interactions, request: Request, listed: Ints) -> Ints:
    pairs, known = history.pairs, listed[listed >= 0]
    if len(pairs) <= _MOST_TRIED or not len(known):
        return pairs.items[:_MOST_TRIED]
    own = take_lists(RankedLists(np.array([0, len(pairs)]), pairs.items), np.zeros_like(known))
    alone = trained.baskets(np.arange(len(known), dtype=np.int32), known)
    nearness = _scores(trained, alone, request, own).reshape(len(known), -1)
    nearest = np.argsort(-nearness, axis=1, kind="stable")[:, :_TRIED_FOR_AN_ITEM]
    weighty = pairs.values if pairs.times is None else pairs.times
    return pairs.items[np.union1d(nearest, weighty.argsort(kind="stable")[-_TRIED_FOR_AN_ITEM:])]


def _drops(
    trained: Any, history: Interactions, request: Request, found: Scored, tried: Ints
) -> Floats:
    """A row for each of `tried`: how far each listed item's score falls without it."""
    if len(history.pairs) == 1:  # Without it, there is nothing to go on.
        return np.ones((1, len(found.lists)))
    fewer = [history, *(history.take(history.items != item) for item in tried.tolist())]
    scorer = trained.pipeline(request.query).scorer
    # An outside ranker's candidates are scored together, so all of them must be there.
    among = request.candidates or scorer.fixed_candidates(request.users) or found.lists
    lists = take_lists(among, np.zeros(len(fewer), np.int32))
    scores = _scores(trained, Interactions.stacked(fewer), request, lists).reshape(len(fewer), -1)
    known = RankedLists(found.lists.starts, found.lists.items.clip(0))
    scores = scores[
        :, entries_in(known, replace(among, items=among.items.clip(0)), history.n_items)
    ]
    return scores[0] - scores[1:]


def _scores(trained: Any, histories: Interactions, request: Request, lists: RankedLists) -> Floats:
    """The model's scores for the request's user, had they each of these histories."""
    count = histories.n_users
    groups = trained.groups_of(request).repeat(count)
    folded = trained.fold_in(histories, request.users.repeat(count), groups)
    users = np.arange(count, dtype=np.int32)
    query = replace(request.query, min_rating=None, explain=False)
    asked = Request(query, users, Allowed.of(users, histories), lists, groups)
    return np.nan_to_num(folded.pipeline(query).scores(asked, lists))
