"""What every recommender for interactions must do."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import equirec
from equirec import InputError
from equirec.compute import parallel
from equirec.models.ranking.recommenders import RANKERS
from equirec.pipeline import stages as tasks
from tests.rankers.support import click_table, item_table, random_history

CLICKS, ITEMS = click_table(random_history()), item_table(90)
DATA = equirec.load(CLICKS, items=ITEMS)
PAIR = ["user", "item"]


@pytest.fixture(scope="module", params=RANKERS.values(), ids=list(RANKERS))
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def model(kind):
    return kind().fit(DATA)


def same(left, right):
    assert_frame_equal(left, right, check_exact=True)


def top(lists, n):
    """Each user's first rows, ranked afresh."""
    ranked = lists.with_columns(rank=pl.int_range(1, pl.len() + 1).over("user"))
    return ranked.filter(pl.col("rank") <= n)


def as_rows(lists):
    return lists.select("item", "score", "source").rows()


def test_lists_are_full_ordered_and_new_to_their_user(model):
    lists = model.recommend(n=7)
    assert lists.columns == ["user", "rank", "item", "score", "source", "name"]
    assert lists["rank"].to_list() == [*range(1, 8)] * CLICKS["user"].n_unique()
    assert (np.diff(lists["score"].to_numpy().reshape(-1, 7)) <= 0).all()
    assert lists.join(CLICKS, PAIR).is_empty()
    assert (lists["name"].str.slice(5) == lists["item"].str.slice(1)).all()


def test_a_long_list_holds_every_other_item_once(model):
    lists = model.recommend(n=10**12)
    assert lists.select(PAIR).is_unique().all()
    assert len(lists) == CLICKS["user"].n_unique() * 90 - CLICKS.n_unique(PAIR)
    same(top(lists, 7), model.recommend(n=7))


def test_filters_only_take_items_out(model):
    everything, gone = model.recommend(n=90), [f"i{item:03}" for item in range(0, 90, 2)]
    calm = pl.col("item").is_in(ITEMS.filter(tags="calm")["item"].to_list())
    open_ = ~pl.col("item").is_in(gone)
    for found, kept in (
        (model.recommend(n=4, tag="Calm"), calm),
        (model.without_items(gone).recommend(n=4), open_),
        (model.without_items(gone).recommend(n=4, tag="calm"), calm & open_),
    ):
        same(found.drop("score"), top(everything.filter(kept), 4).drop("score"))
    assert model.without_items(ITEMS["item"]).recommend().is_empty()
    with pytest.raises(InputError, match="Did you mean 'calm'"):
        model.recommend(tag="calms")


def test_candidates_keep_the_order_of_the_full_lists(model):
    pairs = DATA.user_ids.to_frame("user").join(ITEMS.select("item"), how="cross")
    pairs = pairs.sample(fraction=0.2, seed=0, shuffle=True)
    expected = top(model.recommend(n=90).join(pairs, PAIR, "semi", maintain_order="left"), 5)
    found = model.recommend(DATA.user_ids, n=5, candidates=pl.concat([pairs, pairs[:50]]))
    same(found.drop("score"), expected.drop("score"))
    same(*(each.filter(source="model") for each in (found, expected)))
    strange = [("u001", "new"), ("u001", expected["item"][0]), ("who", "i005")]
    assert model.recommend(candidates=strange).select("rank", "source").rows() == [
        *((1, "model"), (2, "fallback"), (1, "fallback"))
    ]


def test_an_unknown_user_gets_the_popular_items(model):
    popular = equirec.Popular(repeats=True).fit(DATA).recommend("u001")["item"].to_list()
    lists = model.recommend(["who", "u001", "else"])
    assert lists["item"].to_list()[:10] == lists["item"].to_list()[20:] == popular
    assert set(lists["source"][:10]) == {"fallback"}
    same(lists[10:20], model.recommend("u001"))
    assert [model.knows(user) for user in ("who", "u001")] == [False, True]
    assert model.recommend([]).is_empty()


def test_one_users_view_gives_the_same_list(model):
    for user in ("u001", "u149", "who"):
        view, lists = model.for_user(user), model.recommend(user, 6)
        assert view.recommend(6) == as_rows(lists)
        assert view.recommend(5, exclude=lists["item"][0]) == as_rows(lists[1:])
        assert view.recommend(3, tag="calm") == as_rows(model.recommend(user, 3, tag="calm"))
        assert model.for_user(user, interactions=["unheard of"]).recommend(6) == as_rows(lists)


@pytest.mark.parametrize("repeats", [False, True])
def test_a_newcomer_is_served_like_a_user_with_the_same_history(kind, repeats):
    counted = CLICKS.group_by(PAIR).agg(pl.col("count").sum())
    model = kind(repeats=repeats).fit(counted)
    counts = dict(counted.filter(user="u007").select("item", "count").rows())
    found = model.for_user("new", interactions=counts).recommend()
    expected = model.for_user("u007").recommend()
    assert [each.item for each in found] == [each.item for each in expected]
    assert [each.score for each in found] == pytest.approx([each.score for each in expected], 1e-3)
    assert any(each.item in counts for each in found) == repeats


def test_recent_interactions_join_a_known_users_history(model):
    own = CLICKS.filter(user="u007").sort("timestamp")["item"].to_list()
    recent = model.recommend("u007", 30)["item"].to_list()[::10]
    found = model.for_user("u007", interactions=recent).recommend()
    expected = model.for_user("new", interactions=own + recent).recommend()
    assert [each.item for each in found] == [each.item for each in expected]
    assert not {each.item for each in found} & {*own, *recent}
    with pytest.raises(InputError, match="The count of 'i001' must be"):
        model.for_user("new", interactions={"i001": float("nan")})


def test_repeated_and_unknown_recent_items_count_as_a_mapping_says(kind):
    model = kind().fit(CLICKS.select(PAIR))
    listed = model.for_user("new", interactions=["i008", "who", "i003", "i008"]).recommend()
    assert listed == model.for_user("new", interactions={"i003": 1, "i008": 2}).recommend()


def test_a_table_of_recent_items_is_refused_and_not_ignored(model):
    for table in (CLICKS[:2], CLICKS[:2].to_pandas(), [("i001", 2)], [{"item": "i001"}]):
        with pytest.raises(InputError, match="list of ids"):
            model.for_user("new", interactions=table)
        with pytest.raises(InputError, match="list of ids"):
            model.for_user("new").recommend(exclude=table)


def test_feedback_is_not_learnt_from_and_not_listed(kind, model):
    lists = model.recommend("u001", 4)
    later = pl.concat([lists[:1].select(PAIR), CLICKS[:1].select(PAIR)])
    with_feedback = kind().fit(equirec.load(CLICKS, items=ITEMS, feedback=later))
    same(with_feedback.recommend("u001", 3), top(lists[1:], 3))


def test_it_is_saved_and_opened_whole(kind, model, tmp_path):
    model.save(tmp_path)
    opened = kind.load(tmp_path)
    assert opened == model
    assert opened.to_bytes() == model.to_bytes()
    same(opened.recommend(), model.recommend())
    new = [
        each.for_user("new", interactions=["i003", "i008"]).recommend() for each in (opened, model)
    ]
    assert new[0] == new[1]
    with pytest.raises(InputError, match=f"Use equirec.{kind.__name__}.load"):
        equirec.FairRecommender.load(tmp_path)


def test_erased_users_leave_no_trace_and_change_no_other_list(kind, model):
    smaller = kind.from_bytes(model.without_users(["u001", "u077", "who"]).to_bytes())
    assert b"u077" not in smaller.to_bytes()
    assert len(smaller.trained.history) == len(
        CLICKS.filter(~pl.col("user").is_in(["u001", "u077"]))
    )
    same(smaller.recommend(), model.recommend().filter(~pl.col("user").is_in(["u001", "u077"])))
    assert set(smaller.recommend("u077")["source"]) == {"fallback"}
    assert len(model.without_users(DATA.user_ids).recommend("u001")) == 10


def test_neither_threads_nor_the_order_of_rows_matter(kind, monkeypatch):
    clicks = click_table(random_history(n_users=300, n_items=300, events=60))
    monkeypatch.setenv("EQUIREC_THREADS", "1")
    alone = kind().fit(clicks)
    lists = alone.recommend()
    monkeypatch.setenv("EQUIREC_THREADS", "3")
    monkeypatch.setattr(parallel, "_LEAST_SHARE", 500)
    monkeypatch.setattr(tasks, "_USERS_IN_A_TASK", 70)
    shared = kind().fit(clicks.sample(fraction=1, shuffle=True, seed=0))
    assert shared.to_bytes() == alone.to_bytes()
    same(shared.recommend(), lists)


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize(
    "pairs",
    [
        [(1, 1)],
        [(1, 1), (1, 2), (1, 3)],
        [(1, 1), (2, 1), (3, 1)],
        [(1, 1), (2, 2), (3, 3)],
        [(user, item) for user in range(12) for item in range(12)],
    ],
)
def test_tiny_data_gives_valid_lists(kind, pairs, repeats):
    clicks = pl.DataFrame(pairs, PAIR, orient="row")
    for table in (clicks, clicks.with_columns(timestamp=pl.int_range(pl.len()) + 1_600_000_000)):
        model = kind(repeats=repeats).fit(table)
        lists = kind.from_bytes(model.to_bytes()).recommend(n=20)
        cells = clicks["user"].n_unique() * clicks["item"].n_unique()
        assert len(lists) == cells - (0 if repeats else len(clicks))
        assert lists["score"].is_finite().all()
        assert lists["item"].dtype == pl.Int64


def test_ratings_count_as_one_interaction_each(kind):
    pairs = CLICKS.select(PAIR).unique()
    rated = equirec.load(pairs.with_columns(rating=pl.int_range(pl.len()) % 5))
    same(kind().fit(rated).recommend(), kind().fit(pairs).recommend())


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("popular", "half_life", 0),
        ("popular", "repeats", "no"),
        ("implicit-als", "weight", 1),
        ("implicit-als", "factors", 511),
        ("item-knn", "neighbours", 0),
        ("item-knn", "user_damping", 2),
        ("blend", "candidates", 1.5),
        ("blend", "recency", "yes"),
    ],
)
def test_a_bad_setting_is_named(name, setting, value):
    with pytest.raises(InputError, match=f"`{setting}` must be"):
        RANKERS[name](**{setting: value})


def test_it_must_be_trained_first(kind):
    with pytest.raises(InputError, match="Call fit first"):
        kind().recommend()
