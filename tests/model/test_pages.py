"""Sessions, baskets, similar items, new items and reasons."""

import numpy as np
import polars as pl
import pytest

import equirec
from equirec import InputError
from tests.shop import shop_events, shop_items

EVENTS, ITEMS = shop_events(), shop_items()
ARRIVALS = pl.DataFrame(
    {
        "item": [f"new {aisle}" for aisle in range(12)],
        "tags": [f"aisle {aisle}|all" for aisle in range(12)],
        "brand": [f"B{aisle}" for aisle in range(12)],
        "seller": "S3",
        "arrived": "today",
    }
)


@pytest.fixture(scope="module")
def data():
    return equirec.load(EVENTS, items=ITEMS)


@pytest.fixture(scope="module")
def blend(data):
    return equirec.Blend().fit(data)


@pytest.fixture(scope="module")
def fair(data):
    return equirec.FairRecommender(providers="seller", target="equal").fit(data)


@pytest.fixture(params=["blend", "fair"])
def model(request):
    return request.getfixturevalue(request.param)


def ids(rows):
    return [row.item for row in rows]


def aisle(item):
    return int(item[1:]) // 40


def test_a_visitors_list_follows_the_order_of_the_session(model):
    assert model.for_user(None, interactions=["i5", "i90"]).recommend(1)[0].item == "i91"
    assert model.for_user(None, interactions=["i90", "i5"]).recommend(1)[0].item == "i6"


def test_similar_items_are_a_visitors_list_beside_that_item(model):
    lists = model.similar(n=5)
    assert lists.columns == ["item", "rank", "similar", "score", "source", "name"]
    assert lists["item"].n_unique() == len(ITEMS)
    assert (lists["item"] != lists["similar"]).all()
    assert np.mean([aisle(a) == aisle(b) for a, b in lists.select("item", "similar").rows()]) > 0.95
    for item in ("i5", "i300"):
        alone = lists.filter(item=item)["similar"].to_list()
        assert alone == model.similar(item, 5)["similar"].to_list()
        assert alone == ids(model.for_user(None).recommend(5, like=item))


def test_providers_prices_apply_to_similar_items(data):
    model = equirec.FairRecommender(floors={"seller=S1": 30}).fit(data)
    sellers = dict(ITEMS.select("item", "seller").rows())
    plain, priced = (
        np.mean([sellers[item] == "S1" for item in model.similar(fair=is_fair)["similar"]])
        for is_fair in (False, True)
    )
    assert plain < 0.17 < 0.22 < priced


def test_a_basket_leads_and_the_user_has_a_say(model):
    own = EVENTS.filter(user="u3")["item"].to_list()
    other = next(f"i{40 * a}" for a in range(12) if a not in set(map(aisle, own)))
    view = model.for_user("u3")
    assert {aisle(item) for item in ids(view.recommend(5, like=other))} == {aisle(other)}
    both = ids(view.recommend(10, like=[other, own[-1]]))
    anyones = ids(model.for_user(None).recommend(10, like=[other, own[-1]], exclude=own))
    assert not {other, *own} & set(both)
    assert sum(aisle(i) == aisle(own[-1]) for i in both) > sum(
        aisle(i) == aisle(own[-1]) for i in anyones
    )


def test_ratings_have_similar_items_and_reasons():
    data = equirec.sample()
    model = equirec.ALS().fit(data)
    genres = dict(zip(data.item_ids, data.item_attributes["tags"].str.split("|"), strict=True))
    pairs = model.similar(n=3).select("item", "similar").rows()
    assert np.mean([len({*genres[a]} & {*genres[b]}) > 0 for a, b in pairs]) > 0.9
    (row,) = model.for_user("u1").recommend(1, like="s1", explain=True)
    assert row.because["items"] == ["s1"]
    assert row.prediction == model.for_user("u1").predict([row.item])[0].prediction


def test_what_cannot_have_similar_items_says_why(blend):
    with pytest.raises(InputError, match="no item 'nothing'"):
        blend.similar(["i1", "nothing"])
    with pytest.raises(InputError, match="knows no item of"):
        blend.for_user("u1").recommend(like="nothing")
    candidates = blend.recommend(n=20).select("user", "item", "score")
    with pytest.raises(InputError, match="another ranker's candidates"):
        equirec.rerank(candidates, history=EVENTS).similar()


def test_a_new_item_is_ranked_by_what_it_is_and_is_saved(model):
    newer = model.with_items(ARRIVALS)
    for each in (newer, type(newer).from_bytes(newer.to_bytes())):
        for number in range(12):
            view = each.for_user(None, interactions=[f"i{40 * number}"])
            assert view.recommend(1, where={"arrived": "today"})[0][::2] == (
                f"new {number}",
                "model",
            )
        assert set(map(aisle, each.similar("new 4", 5, exclude=ARRIVALS["item"])["similar"])) == {4}
    assert "new 4" not in model.trained.catalogue.item_list


def test_a_new_item_has_its_providers_price(fair):
    newer = fair.with_items(ARRIVALS).trained
    prices, place = newer.adjustment.prices, newer.catalogue.item_positions
    assert prices[place["new 0"]] == prices[place["i3"]]
    assert prices[:480].tolist() == fair.trained.adjustment.prices[:480].tolist()


def test_a_change_to_an_item_counts_at_once_and_other_columns_stay(blend):
    newer = blend.with_items({"item": ["i7"], "Price": [99]})
    found = newer.recommend("nobody", where={"price": {"min": 60}, "brand": "B0"}, tag="odd")
    assert found.select("item", "name").rows() == [("i7", "Thing 7")]


def test_a_model_of_ratings_says_that_it_leaves_new_items_out(caplog):
    model = equirec.ALS().fit(equirec.sample())
    newer = model.with_items({"item": ["s1", "fresh"], "label": ["own", "own"]})
    assert newer.recommend("nobody", where={"label": "own"})["item"].to_list() == ["s1"]
    assert "1 new item(s) are left out" in caplog.text


def test_the_floor_new_lists_items_that_nobody_has_had():
    data = equirec.load(EVENTS, items=pl.concat((ITEMS, ARRIVALS[::2]), how="diagonal"))
    model = equirec.FairRecommender(floors={"new": 5}, visits="none").fit(data)
    lists, discounts = model.recommend(), 1 / (pl.col("rank") + 1).log(2)
    share = discounts.filter(pl.col("item").str.starts_with("new")).sum() / discounts.sum()
    assert lists.select(share).item() > 0.04
    later = model.with_items(ARRIVALS[1::2])
    assert "new 3" in later.recommend()["item"]
    assert "new 3" in ids(later.for_user(None, interactions=["i130", "i150"]).recommend(30))


@pytest.mark.parametrize("length", [8, 70])
def test_taking_away_the_named_items_lowers_the_score_most(model, length):
    random, wins = np.random.default_rng(0), []

    def score(session, item):
        view = model.for_user(None, interactions=session)
        return view.recommend(1, candidates=[item])[0].score

    for _ in range(6):
        session = random.choice(ITEMS["item"], length, replace=False).tolist()
        for row in model.for_user(None, interactions=session).recommend(4, explain=True):
            named = row.because["items"]
            others = [item for item in session if item not in named]
            gone = random.choice(others, len(named), replace=False)
            wins.append(
                score(others, row.item) < score([i for i in session if i not in gone], row.item)
            )
            assert set(row.because["tags"]) <= {*ITEMS.filter(item=row.item)["tags"][0].split("|")}
    assert np.mean(wins) > 0.9


def test_a_row_that_a_price_a_boost_or_a_pin_lifted_says_so(data, blend):
    view = blend.for_user("u1")
    plain = ids(view.recommend(10))
    boost = [{"where": {"seller": "S2"}, "by": 5}]
    rows = view.recommend(10, boost=boost, pin={10: "i479"}, explain=True)
    assert rows[-1].because["lifted_by"] == ["pin"]
    for place, row in enumerate(rows[:-1]):
        is_higher = row.item not in plain[: place + 1]
        assert row.because["lifted_by"] == ["boost"] * is_higher
    model = equirec.FairRecommender(floors={"seller=S1": 30}, spend=0).fit(data)
    lists = model.recommend([f"u{n}" for n in range(30)], explain=True).unnest("because")
    lifted = lists.filter(pl.col("lifted_by").list.contains("price")).join(ITEMS, "item")
    assert len(lifted) > 20
    assert (lifted["seller"] == "S1").mean() > 0.9


def test_reasons_keep_the_type_of_the_ids():
    clicks = pl.DataFrame({"user": [1, 1, 2], "item": [10, 20, 10]})
    found = equirec.ItemKNN().fit(clicks).recommend(2, explain=True)
    assert found["because"].to_list() == [{"items": [10], "tags": [], "lifted_by": []}]


def test_the_report_shows_newcomers_and_new_items_as_plain_numpy_finds_them():
    events = shop_events(lengths=(3, 12)).unique(
        ["user", "item"], keep="first", maintain_order=True
    )
    is_last = pl.col("timestamp") == pl.col("timestamp").max().over("user")
    history, later = events.filter(~is_last), events.filter(is_last)
    items = pl.concat([ITEMS.select("item", "tags"), ARRIVALS.select("item", "tags")])
    base = equirec.Popular().fit(equirec.load(history, items=items))
    given = base.recommend(n=50).select("user", "item", "rank")
    model = equirec.rerank(given, history=history, feedback=later, items=items, visits="none")
    found = model.report.document["cold_start"]

    few = history.group_by("user").len().filter(pl.col("len") < 5)["user"].implode()
    ranks = later.filter(pl.col("user").is_in(few)).join(
        given.filter(pl.col("rank") <= 10), ["user", "item"], "left"
    )["rank"]
    assert found["newcomers"]["users"] == len(ranks) > 100
    assert found["newcomers"]["base"] == pytest.approx((1 / np.log2(ranks + 1)).sum() / len(ranks))

    old = history.group_by("item").len().filter(pl.col("len") >= 5)["item"].implode()
    lists = model.recommend().with_columns(is_new=~pl.col("item").is_in(old))
    exposure = 1 / np.log2(lists["rank"].to_numpy() + 1)
    share = exposure[lists["is_new"].to_numpy()].sum() / exposure.sum()
    assert found["new_items"]["delivered"] == pytest.approx(share)
    assert found["new_items"]["feedback"] == pytest.approx((~later["item"].is_in(old)).mean())
    assert f"{len(ranks):,} judged users had under 5 items" in " ".join(str(model.report).split())
