"""A fair model of lists, brought up to date with newer interactions."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from equirec.api.top_n.base import history_of
from equirec.arrays import Ints
from equirec.data.dataset import Dataset
from equirec.data.ids import positions
from equirec.data.interactions import Interactions
from equirec.errors import InputError
from equirec.groups.combinations import Groupings
from equirec.models.ranking.own import OwnRanker
from equirec.models.ranking.sources import Offers
from equirec.pipeline.top_n.trained import ListScorer, TrainedRanker


def folded_in(
    trained: TrainedRanker, history: Interactions, positions: Ints, codes: Ints
) -> ListScorer:
    """A scorer for the users of `history`, who had these positions in the model, or -1.

    They keep their visits, and the candidates that the model holds for them.
    """
    scorer: Any = trained.scorer().fold_in(history, codes)
    offers = Offers.of(trained.ranker.offers.rows(positions))  # type: ignore[attr-defined]
    visits = trained.adjustment.visits_of(positions)  # type: ignore[union-attr]
    adjustment = replace(scorer.adjustment, visits=visits)
    return replace(scorer, ranker=replace(scorer.ranker, offers=offers), adjustment=adjustment)


def with_newer(
    trained: TrainedRanker, groupings: Groupings, data: Dataset
) -> tuple[TrainedRanker, Groupings]:
    """Every user is folded in anew. New users follow the others."""
    catalogue, newer = trained.catalogue, history_of(data)
    ranker: Any = trained.ranker
    if isinstance(ranker.base, OwnRanker):
        raise InputError("A recommender of your own cannot take in interactions. Train it again.")
    is_new = positions(data.user_ids, catalogue.user_ids) < 0
    joining = data.user_ids.filter(is_new)
    user_ids = pl.concat((catalogue.user_ids, joining)).rechunk()
    users = positions(data.user_ids, user_ids)[newer.users]
    items = positions(data.item_ids, catalogue.item_ids)[newer.items]
    if (items < 0).all():
        raise InputError("The model knows none of these interactions' items. Check their ids.")
    times = newer.times
    if times is None and trained.history.times is not None:
        times = np.full(len(newer), trained.latest_time + 1)
    events = Interactions(users, items, newer.counts, len(user_ids), len(catalogue.item_ids), times)
    history = replace(trained.history, n_users=len(user_ids)).merge(events.take(items >= 0))

    known = np.arange(len(catalogue.user_ids))
    starts, _, counts = history.pairs.by_user
    table = data.user_attributes
    attributes = table.filter(is_new).to_dicts() if table.width else [{}] * len(joining)
    activity = [counts[first:last] for first, last in pairwise(starts[len(known) :].tolist())]
    groupings = groupings.with_newcomers(zip(joining, attributes, activity, strict=True))
    before = np.append(known, np.full(len(joining), -1))
    scorer = folded_in(trained, history, before, groupings.codes)
    return replace(
        trained,
        catalogue=replace(catalogue, user_ids=user_ids, ratings=replace(history.pairs, times=None)),
        history=history,
        ranker=scorer.ranker,
        adjustment=scorer.adjustment,
    ), groupings
