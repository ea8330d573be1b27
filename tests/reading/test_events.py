"""Types of event: positive, negative and neither; the goal; and graded feedback."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import equirec
from equirec import load
from equirec.cli import main
from tests.reading.support import file, refusal, triples


def pairs(data, ratings=None):
    return " ".join(f"{user}{item}" for user, item, _ in triples(data, ratings))


def blocked(data):
    return pairs(data, data.history.blocked) if data.history.blocked else ""


# The header, the rows, the options, the pairs that stand, and those that are blocked.
LOGS = {
    "words": ("event", "1,a,view 1,b,impression 1,c,dislike 2,a,AddToCart", {}, "1a 2a", "1c"),
    "any header": ("zq", "1,a,purchase 1,a,refund 2,a,click 2,b,skip", {}, "2a", "1a"),
    "a cancellation blocks nothing": ("status", "1,a,cancelled 2,a,paid", {}, "2a", ""),
    "only the cancelled are marked": ("status", "1,a,cancelled 2,a,", {}, "2a", ""),
    "one unknown word": ("type,event", "1,a,track,view 2,a,track,view", {}, "1a 2a", ""),
    "rows without ids": ("event", "1,a,view 1,,scroll ,, 1,b,hide", {}, "1a", "1b"),
    "other words": (
        "art",
        "1,a,Kauf 1,b,Anzeige 2,a,Kauf 2,a,Retoure",
        {"positive": "kauf", "negative": ["retoure"]},
        "1a",
        "2a",
    ),
    "codes": ("behavior_type", "1,a,1 1,b,0 2,a,4", {"positive": [1, 4]}, "1a 2a", ""),
    "an event and a status": ("action,status", "1,a,buy,paid 1,b,buy,refunded", {}, "1a", "1b"),
    "a flag beside a count": ("weight,clicked", "1,a,1,0 1,b,1,1", {}, "1b", ""),
    "several flags": ("is_click,is_like,is_hate", "1,a,0,0,0 1,b,0,1,0 1,c,1,0,1", {}, "1b", "1c"),
    "an impression that was clicked": ("event,clicked", "1,a,shown,Y 1,b,shown,N", {}, "1a", ""),
    "returned": ("quantity,returned", "1,a,2,FALSE 1,b,1,TRUE", {}, "1a", "1b"),
    "a date of return": ("returned_at", "1,a, 1,b,2024-03-20 2,a,", {}, "1a 2a", "1b"),
    "a flag of any name": ("zq", "1,a,1 1,b,0", {"columns": {"type": "zq"}}, "1a", ""),
    "a negative flag of any name": ("zq", "1,a,1 1,b,0", {"negative": "zq"}, "1b", "1a"),
    "no types after all": ("event", "1,a,skip", {"columns": {"type": "none"}}, "1a", ""),
    "a negative quantity": ("quantity", "1,a,2 1,a,-2 1,b,1", {}, "1b", "1a"),
    "views have no quantity": ("event,quantity", "1,a,view, 1,b,buy,2 1,c,buy,0", {}, "1a 1b", ""),
    "thumbs": ("rating", "1,a,1 1,b,-1 1,c,0", {"implicit": True}, "1a", "1b"),
    "relevance": ("relevance", "1,a,2 1,b,0 1,c,1", {"implicit": True}, "1a 1c", ""),
    "every rating": ("rating", "1,a,7 1,b,0", {"implicit": True}, "1a 1b", ""),
    "a least rating": ("stars", "1,a,4 1,b,3.5 1,c,5 2,a,", {"min_rating": 4}, "1a 1c", ""),
    "ratings among events": (
        "event,rating",
        "1,a,view, 1,b,rate,2 1,c,rate,5",
        {"min_rating": 4},
        "1a 1c",
        "",
    ),
}


@pytest.mark.parametrize(("header", "rows", "options", "stand", "gone"), LOGS.values(), ids=LOGS)
def test_what_each_row_does(header, rows, options, stand, gone):
    data = load(file("\n".join((f"user,item,{header}", *rows.split()))), **options)
    assert (pairs(data), blocked(data)) == (stand, gone)


@pytest.mark.parametrize(
    ("header", "rows", "options", "words"),
    [
        ("event", "1,a,view 1,b,kauf 1,c,zap", {}, "--positive kauf,view,zap"),
        ("status", "1,a,paid 1,b, 2,a,refunded", {}, "'(empty)'"),
        ("plays,liked", "1,a,3,0 1,b,2,1", {}, "--type-column liked"),
        ("clicked", "1,a,1 " * 250 + "1,b,maybe", {}, "'maybe', which is neither yes nor no"),
        ("ordered", "1,a,45376.5 1,b,45380", {"implicit": True}, "--timestamp-column ordered"),
        ("event", "1,a,impression", {}, "show no interest (impression)"),
        ("event", "1,a,view", {"goal": "purchse"}, "The types are view"),
        ("plays", "1,a,3", {"goal": "purchase"}, "--goal needs interactions with a type"),
        ("plays", "1,a,3", {"min_rating": 4}, "--min-rating needs interactions with a rating"),
        ("event", "1,a,view", {"goal": "view", "negative": "view"}, "both positive and negative"),
    ],
)
def test_what_is_not_known_is_asked(header, rows, options, words):
    assert words in refusal(file("\n".join((f"user,item,{header}", *rows.split()))), **options)


events = st.tuples(
    st.integers(0, 1),
    st.sampled_from("ab"),
    st.sampled_from(["view", "purchase", "impression", "cancel", "return"]),
)


@given(st.lists(events), st.randoms())
def test_negative_rows_undo_as_a_replay_would(rows, random):
    rows = [(*row, time) for time, row in enumerate([*rows, (2, "a", "purchase")])]
    stands, gone = [], set()
    for user, item, event, time in rows:
        own = [row for row in stands if row[:2] == (user, item)]
        if event in ("view", "purchase"):
            stands.append((user, item, event, time))
        elif event != "impression" and own:
            stands.remove(max(own, key=lambda row: (row[2] == "purchase", row[3])))
        gone |= {(user, item, time)} if event == "return" else set()
    back = [row for row in stands if row[2] == "purchase"]
    gone = {f"{u}{i}" for u, i, t in gone if not any(r[:2] == (u, i) and r[3] > t for r in back)}
    random.shuffle(rows)
    frame = pl.DataFrame(rows, ["user", "item", "event", "timestamp"], orient="row")
    data = load(frame, goal="purchase")
    assert sorted(data.history.times // 10**6) == [row[3] for row in stands]
    assert set(blocked(data).split()) == gone
    assert set(pairs(data, data.history.goal_pairs).split()) == {f"{r[0]}{r[1]}" for r in back}
    left = sum(data.counts.get(what, 0) for what in ("neither", "negative", "undone"))
    assert len(data.history) + left == len(rows)


@pytest.fixture(scope="module")
def shop():
    """Everyone buys `top` and half of them return it. They view twice as much as they buy."""
    random, rows = np.random.default_rng(0), []
    for user in range(60):
        rows += [(user, "top", "purchase", 0), *[(user, "top", "return", 1)] * (user % 2)]
        for time, item in enumerate(random.permutation(30)[:12], start=2):
            rows += [(user, f"i{item}", "view", 2 * time)]
            rows += [(user, f"i{item}", "purchase", 2 * time + 1)] * (time % 2)
    return pl.DataFrame(rows, ["user", "item", "event", "timestamp"], orient="row")


def listed(lists):
    return set(lists.select("user", "item").rows())


def of_type(shop, event):
    return listed(shop.filter(event=event))


@pytest.mark.parametrize("repeats", [False, True])
def test_a_returned_item_leaves_the_lists_of_a_saved_model(shop, repeats, tmp_path):
    equirec.FairRecommender(repeats=repeats).fit(load(shop)).save(tmp_path)
    model = equirec.FairRecommender.load(tmp_path).without_users([0, 1])
    for fair in (True, False):
        lists = listed(model.recommend(n=31, fair=fair))
        assert not lists & of_type(shop, "return")
        assert ((2, "top") in lists) == repeats
    assert "top" not in [row.item for row in model.for_user(3, interactions=["i1"]).recommend(31)]


def test_a_viewed_item_can_be_listed_only_if_the_goal_is_another(shop):
    bought = of_type(shop, "purchase")
    viewed = of_type(shop, "view") - bought
    for goal, may in ((None, set()), ("purchase", viewed)):
        lists = listed(equirec.Popular().fit(load(shop, goal=goal)).recommend(n=31))
        assert (lists & viewed, lists & bought) == (may, set())


def test_newer_events_keep_their_types(shop):
    model = equirec.ItemKNN().fit(load(shop, goal="purchase"))
    first, second, third = model.recommend(0, n=3)["item"]
    newer = {
        "user": [0, 0, 0],
        "item": [first, second, third],
        "type": ["hide", "cart", "purchase"],
    }
    items = set(model.with_interactions(newer).recommend(0, n=31)["item"])
    assert items & {first, second, third} == {second}


def test_commands_judge_by_the_goal_and_by_the_least_rating(tmp_path):
    (tmp_path / "lists.csv").write_text("user,item,rank\n1,a,1\n1,b,2\n1,c,3\n")
    (tmp_path / "fb.csv").write_text("user,item,event,stars\n1,a,view,2\n1,b,cart,5\n1,c,buy,4\n")

    def measured(*options):
        files = [str(tmp_path / "lists.csv"), "--feedback", str(tmp_path / "fb.csv")]
        result = CliRunner().invoke(main, ["audit-lists", *files, "--json", *options])
        return json.loads(result.stdout)["all"]["mrr"]

    asked = [], ["--goal", "buy"], ["--goal", "cart,buy"], ["--min-rating", "4"]
    assert [measured(*each) for each in asked] == pytest.approx([1, 1 / 3, 1 / 2, 1 / 2])
