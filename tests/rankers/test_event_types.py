"""Signals for each type of event, and the split of a log with a goal."""

import numpy as np
import polars as pl

import equirec
from benchmarks.goal import shop
from equirec.data.splits import split_interactions
from equirec.models.ranking.parts import learn_parts
from equirec.models.ranking.signals import Users
from equirec.pipeline.ordering import rows_of

LOG, DAY = shop(0, n_users=600, n_items=300), 86_400


def test_the_signals_equal_dense_products():
    history = equirec.load(LOG, goal="purchase").history
    parts, users = learn_parts(history), np.arange(50, dtype=np.int32)
    part, lists = parts.more[-1], parts.describe(users)[0].lists
    signals = np.zeros((len(lists), len(part.names)), np.float32)
    part.write(Users(users, None, history, parts._tastes.had), lists, signals)
    similar, (starts, columns, values) = np.zeros((history.n_items,) * 2), parts.broad.rows
    similar[np.arange(history.n_items).repeat(np.diff(starts)), columns] = values
    cells = rows_of(lists), lists.items
    for bit, name in enumerate(history.type_names):
        had, rows = np.zeros((history.n_users, history.n_items)), history.types >> bit & 1 > 0
        had[history.users[rows], history.items[rows]] = 1
        expected = {"had": had[cells], "neighbours": (had @ similar)[cells]}
        for signal, each in (expected | {"users": had.sum(axis=0)[lists.items]}).items():
            found = signals[:, part.names.index(f"{name}, {signal}")]
            np.testing.assert_allclose(found, each, rtol=1e-4)


def test_a_goal_beats_purchases_alone_and_all_types_alike():
    is_past = pl.col("timestamp") < 90 * DAY
    past, later = LOG.filter(is_past), LOG.filter(~is_past, type="purchase").drop("type")
    ways = (past, "purchase"), (past.filter(type="purchase"), None), (past.drop("type"), None)
    models = [equirec.Blend().fit(equirec.load(table, goal=goal)) for table, goal in ways]
    users = LOG["user"].unique()
    goal, *others = (
        equirec.audit_lists(model.recommend(users), feedback=later)["all"]["ndcg"]
        for model in models
    )
    assert goal > max(others)
    saved = equirec.Blend.from_bytes(models[0].to_bytes())
    assert saved.recommend(users).equals(models[0].recommend(users))


def test_the_cart_of_a_held_out_purchase_is_held_out_too():
    steps = list(enumerate(["view", "cart", "purchase"]))
    rows = [
        (user, item, name, 1_700_000_000 + item * pause + 60 * step)
        for user, pause in (("daily", DAY), ("once", 200))
        for item in range(2)
        for step, name in steps
    ]
    table = pl.DataFrame(rows, ["user", "item", "type", "timestamp"], orient="row")
    past, later = split_interactions(equirec.load(table, goal="purchase").history, 0.2, "time", 0)
    assert np.bincount(past.users).tolist() == [3, 5]
    assert later.goal_pairs.items.tolist() == [1, 1]
