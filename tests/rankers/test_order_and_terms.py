"""The signals from order and from what an item is, against plain NumPy."""

import numpy as np
import polars as pl
import pytest

import equirec
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.models.ranking.order import learn_successors
from equirec.models.ranking.parts import learn_parts
from equirec.models.ranking.recency import emphasis, latest_items
from equirec.models.ranking.signals import Users
from equirec.models.ranking.terms import ItemTerms
from equirec.pipeline.catalogue import Catalogue
from equirec.pipeline.request import Allowed
from tests.rankers.support import everyone, random_history, rows

HISTORY = random_history(n_items=30, events=10)
USERS, N = everyone(HISTORY), HISTORY.n_items


def table_of(successors, number):
    table, own = np.zeros((len(successors.starts) - 1,) * 2), successors.tables == number
    owners = np.arange(len(table)).repeat(np.diff(successors.starts))
    table[owners[own], successors.items[own]] = successors.values[own]
    return table


def counted(weight):
    table, users = np.zeros((N, N)), HISTORY.pairs.item_counts.clip(1)
    for user in USERS:
        own = HISTORY.users == user
        items = HISTORY.items[own][HISTORY.times[own].argsort()]
        for a, first in enumerate(items):
            for b, second in enumerate(items):
                table[first, second] += weight(b - a, len(items)) if first != second else 0
    return table / users[:, None] ** 0.5 / users**0.25


def fading():
    weights, pairs = np.zeros((len(USERS), N)), HISTORY.pairs
    for user in USERS:
        own = pairs.users == user
        newest_first = pairs.items[own][(-pairs.times[own]).argsort()][:11]
        weights[user, newest_first] = 0.6 ** np.arange(len(newest_first))
    return weights


def written(part):
    latest = latest_items(USERS, HISTORY.pairs.by_user._replace(values=emphasis(HISTORY)))
    lists = RankedLists(
        N * np.arange(len(USERS) + 1), np.tile(np.arange(N, dtype="i4"), len(USERS))
    )
    part.write(
        Users(USERS, latest, None, None),
        lists,
        signals := np.zeros((len(lists), len(part.names)), "f4"),
    )
    proposed = part.propose(latest, Allowed.of(USERS, HISTORY))
    return dict(zip(part.names, signals.T.reshape(-1, len(USERS), N), strict=True)), proposed


def test_the_tables_count_what_follows_what():
    near = counted(lambda d, _: 1 / abs(d) if 0 < abs(d) <= 8 else 0)
    expected = [
        counted(lambda d, _: d**-2 if 0 < d <= 8 else 0),
        counted(lambda d, length: (d * length) ** -0.5 if 0 < d <= 16 else 0),
        near @ near * (1 - np.eye(N)),
    ]
    successors = learn_successors(HISTORY)
    signals, _ = written(successors)
    for number, name in enumerate(("comes next", "comes later", "two steps away")):
        table = expected[number] / expected[number][expected[number] > 0].mean()
        np.testing.assert_allclose(table_of(successors, number), table, rtol=1e-4)
        np.testing.assert_allclose(signals[f"{name}, latest items"], fading() @ table, rtol=1e-3)
        np.testing.assert_allclose(
            signals[f"{name}, last item"], (fading() == 1) @ table, rtol=1e-3
        )


def test_events_of_one_time_count_both_ways():
    users, items = np.arange(50, dtype="i4").repeat(2), np.tile(np.arange(2, dtype="i4"), 50)
    table = table_of(
        learn_successors(Interactions(users, items, np.ones(100), 50, 2, users * np.int64(10**9))),
        0,
    )
    assert table[0, 1] == table[1, 0] > 0


def test_terms_give_the_cosines_of_tf_idf_vectors():
    numbers = np.arange(N)
    items = pl.DataFrame(
        {
            "item": numbers,
            "name": [f"{'Red' if n % 2 else 'RED' if n % 3 else 'Blue'} no{n}" for n in numbers],
            "tags": [f"all|t{n % 4}" for n in numbers],
            "seller": [f"t{n % 5}" if n else None for n in numbers],
        }
    )
    data = equirec.load({"user": numbers, "item": numbers}, items=items)
    # An item's tags count one by one, and again as a whole.
    is_blue, sellers = numbers % 6 == 0, np.eye(5)[numbers % 5] * (numbers > 0)[:, None]
    vectors = np.column_stack((is_blue, ~is_blue, *[np.eye(4)[numbers % 4]] * 2, sellers))
    vectors = vectors * np.log(N / vectors.sum(axis=0))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    signals, proposed = written(ItemTerms.of(Catalogue.of(data)))
    expected = fading() @ vectors @ vectors.T
    np.testing.assert_allclose(signals["shared terms, latest items"], expected, rtol=1e-3)
    expected[HISTORY.users, HISTORY.items] = 0
    assert [set(row) for row in rows(proposed)] == [set(np.flatnonzero(row)) for row in expected]


@pytest.mark.parametrize("tags", ["all", None])
def test_data_without_times_or_telling_tags_has_no_further_part(tags):
    items = {"item": range(N), "tags": [tags] * N}
    terms = ItemTerms.of(
        Catalogue.of(equirec.load({"user": range(N), "item": range(N)}, items=items))
    )
    assert not learn_parts(HISTORY.without_times(), terms=terms).more
