"""A shop's rules, against plain Python on each model's whole ranking."""

from collections import Counter
from functools import cache

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import equirec
from equirec import InputError
from tests.shop import shop_events, shop_items

ITEMS = {row["item"]: row for row in shop_items().to_dicts()}
SELLERS = [f"S{number}" for number in range(7)]
WHERE = st.fixed_dictionaries(
    {},
    optional={
        "seller": st.lists(st.sampled_from(SELLERS), min_size=1, max_size=3),
        "price": st.integers(1, 50).map(lambda most: {"max": most}),
        "brand": st.just({"not": ["B1", "B2"]}),
    },
)
RULES = st.fixed_dictionaries(
    {"n": st.integers(3, 25), "where": WHERE},
    optional={
        "cap": st.dictionaries(st.sampled_from(["seller", "brand"]), st.integers(1, 3), min_size=1),
        "pin": st.lists(st.sampled_from([*ITEMS]), min_size=2, max_size=2, unique=True).map(
            lambda items: {3: items[0], "1": items[1]}
        ),
        "boost": st.lists(
            st.fixed_dictionaries({"where": WHERE, "by": st.sampled_from([0.1, 3, 1000])}),
            max_size=2,
        ),
    },
)


@cache
def trained(kind):
    events = shop_events(300)
    if kind == "ratings":
        ratings = events.with_columns(rating=pl.col("timestamp") % 5 + 1)
        return equirec.ALS().fit(equirec.load(ratings, items=shop_items()))
    data = equirec.load(events, items=shop_items())
    if kind == "fair":
        return equirec.FairRecommender(providers="seller").fit(data)
    return {"als": equirec.ImplicitALS, "knn": equirec.ItemKNN}[kind]().fit(data)


def passes(item, where):
    row = ITEMS[item]
    return (
        row["seller"] in where.get("seller", [row["seller"]])
        and row["price"] <= where.get("price", {"max": 99})["max"]
        and row["brand"] not in where.get("brand", {"not": ()})["not"]
    )


def is_within_caps(items, caps):
    counts = Counter((name, ITEMS[item][name]) for item in items for name in caps)
    return all(count <= caps[name] for (name, value), count in counts.items() if value)


def by_hand(scores, n, where, cap={}, pin={}, boost=()):  # noqa: B006
    scores = {item: score for item, score in scores.items() if passes(item, where)}
    for each in boost:
        for item in (item for item in scores if passes(item, each["where"])):
            scores[item] *= each["by"] if scores[item] > 0 else 1 / each["by"]
    chosen = []
    for item in sorted(scores, key=lambda item: (item not in pin.values(), -scores[item])):
        if len(chosen) < n and is_within_caps([*chosen, item], cap):
            chosen.append(item)
    listed = [item for item in chosen if item not in pin.values()]
    for place in sorted(pin, key=int):
        if pin[place] in chosen:
            listed.insert(int(place) - 1, pin[place])
    return listed


@settings(max_examples=120, deadline=None, derandomize=True)
@given(RULES, st.integers(0, 299), st.booleans())
def test_rules_give_what_they_do_by_hand_on_the_whole_ranking(rules, user, among_given):
    if "cap" in rules:
        rules.pop("boost", None)
    view = trained("als").for_user(f"u{user}")
    candidates = [*ITEMS][::3] if among_given else None
    scores = {row.item: row.score for row in view.recommend(1000, candidates=candidates)}
    found = view.recommend(**rules, candidates=candidates)
    assert [row.item for row in found] == by_hand(scores, **rules)


@pytest.mark.parametrize("kind", ["fair", "knn", "ratings"])
@settings(max_examples=40, deadline=None, derandomize=True)
@given(RULES)
def test_rules_are_hard_and_a_list_is_short_only_if_no_other_item_passes(kind, rules):
    model, users = trained(kind), ["u1", "nobody", "u2"]
    lists, caps = model.recommend(users, **rules), rules.get("cap", {})
    for user in users:
        view = model.for_user(user)
        listed = lists.filter(user=user)["item"].to_list()
        assert listed == [row.item for row in view.recommend(**rules)]
        free = {row.item for row in view.recommend(1000) if passes(row.item, rules["where"])}
        assert len(set(listed)) == len(listed) <= rules["n"]
        assert set(listed) <= free
        assert is_within_caps(listed, caps)
        if len(listed) < rules["n"]:
            assert not any(is_within_caps([*listed, item], caps) for item in free - set(listed))


def test_a_cap_on_given_candidates_keeps_each_users_own_and_their_order():
    given = [(user, item, rank) for user in ("u1", "u2") for rank, item in enumerate(ITEMS, 1)]
    given = pl.DataFrame(given[:-400], ["user", "item", "rank"], orient="row")
    lists = trained("knn").recommend(candidates=given, keep_order=True, cap={"brand": 1}, n=4)
    brands = lists.group_by("user", maintain_order=True).agg(
        pl.col("item").replace_strict({item: row["brand"] for item, row in ITEMS.items()})
    )
    assert brands.rows() == [("u1", ["B0", "B1", "B2", "B3"]), ("u2", ["B0", "B1"])]


def test_a_new_candidate_passes_no_filter_and_no_cap_counts_it():
    view = trained("knn").for_user("nobody")
    asked = {"candidates": ["new", "i1", "i8", "newer"], "keep_order": True}
    assert [row.item for row in view.recommend(cap={"seller": 1}, **asked)] == [
        "new",
        "i1",
        "newer",
    ]
    assert [row.item for row in view.recommend(where={"seller": "s1"}, **asked)] == ["i1", "i8"]


def test_several_tags_mean_any_and_names_match_in_any_case():
    found = trained("als").recommend("u1", 1000, tag=["Aisle 1", "aisle 2"], where={"TAG": "odd"})
    assert {int(item[1:]) // 40 for item in found["item"]} == {1, 2}
    assert {int(item[1:]) % 2 for item in found["item"]} == {1}


def test_a_pin_yields_to_what_is_excluded_or_unavailable():
    model = trained("fair").without_items("i5")
    found = model.recommend("nobody", 3, pin={1: "i5", 2: "i6", 3: "i7"}, exclude="i6")
    assert found["item"][2] == "i7"
    assert not {"i5", "i6"} & set(found["item"])


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": {"colour": "red"}}, "no attribute 'colour'. They have: .*seller"),
        (
            {"where": {"seller": "S11"}},
            "No item has the value 'S11' for 'seller'. Did you mean 'S1'",
        ),
        ({"where": {"seller": {"max": 3}}}, "need numbers"),
        ({"where": {"price": {"below": 3}}}, "min, max, in or not"),
        ({"where": {"price": {"max": "3"}}}, "finite number"),
        ({"where": "brand"}, "maps attributes"),
        ({"cap": {"seller": 0}}, "cap on 'seller'"),
        ({"cap": 2}, "mapping"),
        ({"pin": {11: "i1"}}, "from 1 to 10"),
        ({"pin": {1: "nothing"}}, "no item 'nothing'"),
        ({"pin": {1: "i1", 2: "i1"}}, "Two pins"),
        ({"boost": [{"by": 2}]}, "`where` and `by`"),
        ({"boost": [{"where": {}, "by": 0}]}, "`by` must be"),
        ({"boost": [{"where": {}, "by": 2}] * 9}, "at most 8"),
    ],
)
def test_a_rule_that_cannot_be_meant_is_refused(rules, message):
    with pytest.raises(InputError, match=message):
        trained("knn").recommend("u1", **rules)
