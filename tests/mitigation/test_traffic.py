"""Prices that follow the traffic, judged on the lists that they give."""

import numpy as np
import polars as pl
import pytest

import equirec
from equirec.data.sample import play_tables
from equirec.fairness.lists.traffic import Traffic, at_prices

TABLES = play_tables()
ITEMS = TABLES["items"].with_columns(small=pl.len().over("artist") <= 8)
WORTHS = 1 / np.log2(np.arange(10) + 2)


@pytest.fixture(scope="module")
def model():
    data = equirec.load(TABLES["history"], TABLES["users"], ITEMS, implicit=True)
    options = {"providers": "artist", "floors": {"small=true": 45}, "max_harm": 20}
    return equirec.Reranker("item-knn", **options).fit(data)


def test_the_sets_prices_give_back_the_items(model):
    pricing = model.trained.adjustment
    again = pricing.at_prices(pricing.sets.prices)
    assert again.prices == pytest.approx(pricing.prices)
    assert again.floor_prices == pytest.approx(pricing.floor_prices)


def served(model, moves):
    """The shortfall and the floor's share, for uneven visits with a fifth of the items gone."""
    trained, random = model.trained, np.random.default_rng(0)
    ids, sets = trained.catalogue.item_ids, trained.adjustment.sets
    is_available = random.random(len(ids)) > 0.2
    model = model.without_items(ids.filter(~is_available))
    traffic, prices = Traffic(trained.adjustment, trained.history.pairs.item_counts), sets.prices
    visits, lists = trained.history.pairs.user_counts**2, []
    for _ in range(60):
        users = random.choice(len(visits), 200, replace=False, p=visits / visits.sum())
        lists.append(model.recommend(trained.catalogue.user_ids[users]))
        items = np.array([trained.catalogue.item_positions[item] for item in lists[-1]["item"]])
        traffic.add(items, WORTHS[lists[-1]["rank"] - 1], len(users))
        if moves and (moved := traffic.moved(prices, np.flatnonzero(~is_available))) is not None:
            prices, model = moved, at_prices(model, moved)
    shown = pl.concat(lists[20:]).join(ITEMS, on="item")
    shown = shown.with_columns(worth=WORTHS[shown["rank"] - 1] / WORTHS[shown["rank"] - 1].sum())
    had = TABLES["history"].unique(["user", "item"]).join(ITEMS, on="item")
    had = had.filter(pl.col("item").is_in(ids.filter(is_available).implode()))
    shares = dict(shown.group_by("artist").agg(pl.sum("worth")).rows())
    missing = (
        n / len(had) - shares.get(artist, 0) for artist, n in had.group_by("artist").len().rows()
    )
    return sum(max(0, each) for each in missing), shown.filter("small")["worth"].sum()


def test_moving_prices_meet_the_targets_that_fixed_ones_miss(model):
    promised = model.report["reranking"]["delivered"]["shortfall"]
    (fixed, _), (moving, floor) = served(model, False), served(model, True)
    assert moving < promised + 0.02 < fixed
    assert floor > 0.445
