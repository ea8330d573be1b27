"""Serving, saving and erasure of the models that `rerank` and a run on interactions give."""

import polars as pl
import pytest

import equirec
from equirec import FairRecommender, InputError, Reranker
from equirec.api.saving import Saveable
from tests.model.rerank_cases import dataset, reranked, stepped, tables, trained

TABLES = tables()
OFFERED = TABLES["candidates"].filter(user=7)
MODELS = {
    "rerank": lambda: reranked(group="team"),
    "no feedback": lambda: reranked("feedback", max_harm=10),
    "run": lambda: trained(group=("team", "coin"), spend=30),
    "stepped run": lambda: stepped("run"),
    "stepped rerank": lambda: stepped("rerank"),
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


def rows(lists):
    return lists.select("item", "score", "source").rows()


def items(view, *arguments, **options):
    return [each.item for each in view.recommend(*arguments, **options)]


def test_a_saved_model_is_whole(model, tmp_path):
    model.save(tmp_path)
    for kind in (Reranker, FairRecommender, Saveable):
        loaded = kind.load(tmp_path)
        assert loaded.to_bytes() == model.to_bytes()
    assert loaded.recommend().equals(model.recommend())
    assert (loaded.options, str(loaded.report)) == (model.options, str(model.report))


@pytest.mark.parametrize("fair", [True, False])
def test_one_users_view_agrees_with_the_frames(model, fair):
    for user in (0, 7, 499):
        assert model.for_user(user).recommend(fair=fair) == rows(model.recommend(user, fair=fair))
    scores = dict(OFFERED.select("item", "score").reverse().rows())
    expected = rows(model.recommend(candidates=OFFERED, fair=fair))
    assert model.for_user(7).recommend(candidates=scores, fair=fair) == expected


def test_lists_made_together_are_those_that_each_user_gets_alone(model):
    model = Reranker.from_bytes(model.to_bytes()).without_items(items(model.for_user(3))[:2])
    asked = [
        (user, recent, attributes)
        for user in (3, 7, 499, "new")
        for recent in ((), ["unknown"], [1, 7], {5: 2.0, 1: 1.0}, [*range(0, 145)])
        for attributes in (None, {"team": "a", "coin": "x"}, {"team": "b", "coin": "x"})
    ]
    views = [model.for_user(u, interactions=recent, attributes=a) for u, recent, a in asked]
    assert model.compare_lists(asked) == {
        "fair": [items(view) for view in views],
        "base": [items(view, fair=False) for view in views],
    }
    assert model.compare_lists([]) == {"fair": [], "base": []}


def test_attributes_place_a_user_whom_training_put_in_no_group():
    given = tables(noise=0.7)
    users = given["users"].filter(pl.col("user") >= 20)
    model = equirec.rerank(**given | {"users": users}, group="team", providers="seller")
    views = [model.for_user(user, attributes={"team": "b"}) for user in range(20)]
    placed = model.compare_lists([(user, (), {"team": "b"}) for user in range(20)])["fair"]
    assert placed == [items(view) for view in views]
    assert placed != model.compare_lists([(user, (), None) for user in range(20)])["fair"]


def test_lists_made_with_the_prices_are_those_that_are_served(model):
    loaded, users = Reranker.from_bytes(model.to_bytes()), [499, 3, 7]
    assert model.recommend(users).equals(loaded.recommend(users))
    assert model.recommend([3, "new"]).equals(loaded.recommend([3, "new"]))


def test_the_same_candidates_get_the_same_lists_tomorrow():
    model = reranked(group="team")
    assert model.recommend(candidates=TABLES["candidates"].reverse()).equals(model.recommend())
    unscored = items(model.for_user(7), candidates=OFFERED["item"].to_list())
    assert len({*unscored} & {*items(model.for_user(7))}) >= 8


def test_filters_move_no_other_item(model):
    view = model.for_user(7)
    whole = items(view, 12)
    assert items(view, exclude=whole[:2]) == whole[2:]
    assert model.without_items(whole[:2]).recommend(7)["item"].to_list() == whole[2:]
    assert {item % 6 for item in items(view, 4, tag="g1")} == {1}
    assert items(view, candidates=["new", "newer", "new"], exclude=["newer"]) == ["new"]
    assert items(view, candidates=[]) == items(view, candidates=["new"], tag="g1") == []


def test_new_items_keep_their_place_and_new_users_their_order():
    model, offered = reranked(spend=0), OFFERED["item"].to_list()
    listed = model.for_user(7).recommend(99, candidates=["x", *offered[:3], "y", *offered[3:], "z"])
    assert [(n, e.item) for n, e in enumerate(listed) if e.source == "fallback"] == [
        *((0, "x"), (4, "y"), (62, "z"))
    ]
    lists = model.recommend(candidates=OFFERED.with_columns(user=pl.lit("new")))
    assert lists.select("user", "item", "source").rows() == [
        ("new", i, "fallback") for i in offered[:10]
    ]
    assert model.recommend("new").is_empty()


@pytest.mark.parametrize("name", ["rerank", "run"])
def test_lists_follow_the_newest_interactions(name):
    model, recent, everything = MODELS[name](), [*range(1, 60, 6)], [*range(150)]
    listed = items(model.for_user("new", interactions=recent), 5, candidates=everything)
    assert sum(item % 6 == 1 for item in listed) >= 3
    assert not {*listed} & {*recent}
    before = items(model.for_user(7))
    after = items(model.for_user(7, interactions=before[:2]))
    assert len(after) == 10
    assert not {*after} & {*before[:2]}

    newer = {"user": [7, 7, *[900] * len(recent)], "item": [*before[:2], *recent]}
    later = type(model).from_bytes(model.to_bytes()).with_interactions(newer)
    later = Reranker.from_bytes(later.to_bytes())
    assert later.recommend(7)["item"].to_list() == after
    assert items(later.for_user(900), 5, candidates=everything) == listed


def test_a_newcomer_gets_the_strength_of_their_group():
    model = equirec.rerank(**tables(noise=0.7), group="team", providers="seller")
    a, b, none = (
        model.for_user("new", interactions=[1, 7], attributes=each).recommend(candidates=range(60))
        for each in ({"team": "a"}, {"team": "b"}, None)
    )
    assert a != none != b != a


def test_erasure_leaves_the_others_as_they_were(model):
    smaller = type(model).from_bytes(model.without_users([0, 7]).to_bytes())
    assert (smaller.knows(7), smaller.knows(8), model.knows(7)) == (False, True, True)
    assert smaller.recommend().equals(model.recommend().filter(~pl.col("user").is_in([0, 7])))


def test_erasure_takes_the_name_of_a_users_own_group():
    team = pl.when(user=7).then(pl.lit("SECRET")).otherwise("team")
    model = equirec.rerank(
        **TABLES | {"users": TABLES["users"].with_columns(team=team)}, group="team"
    )
    assert "SECRET" in model.report.to_json()
    smaller = Reranker.from_bytes(model.without_users(7).to_bytes())
    assert "SECRET" not in smaller.report.to_json() + smaller.report.to_html()
    assert [groups.names for groups in smaller.groupings] == [("a", "b")]


def test_a_model_of_interactions_predicts_no_ratings():
    with pytest.raises(InputError, match="lists and no ratings"):
        MODELS["run"]().predict(OFFERED)


class Charts:
    def fit(self, interactions):
        self.items = interactions.group_by("item").len().sort("len", "item", descending=True)

    def recommend(self, users, n):
        return (
            pl.DataFrame({"user": users})
            .join(self.items.head(n), how="cross")
            .rename({"len": "score"})
        )


def test_a_ranker_of_your_own_can_be_the_base_and_runs_only_when_named():
    model = FairRecommender(Charts()).fit(dataset())
    base, fair = (model.report["held_out"][variant]["all"]["ndcg"] for variant in ("base", "fair"))
    assert fair > 1.3 * base
    with pytest.raises(InputError, match="never runs code"):
        FairRecommender.from_bytes(model.to_bytes())
    loaded = FairRecommender.from_bytes(model.to_bytes(), recommender=Charts)
    assert loaded.recommend([1, 2]).equals(model.recommend([1, 2]))


def test_a_batch_of_newcomers_gets_the_groups_that_each_would_get_alone():
    model = equirec.rerank(**tables(noise=0.4), group=["team", "80-20"], providers="seller")
    recent = {900: [1, 7], 901: [1, 7], 902: [*range(0, 150, 2)], 903: [2]}
    teams = {900: "a", 901: "b", 902: "b", 903: None}
    later = model.with_interactions(
        [{"user": user, "item": item} for user in recent for item in recent[user]],
        {"user": [*teams], "team": [*teams.values()]},
    )
    assert [groups.codes[-4:].tolist() for groups in later.groupings] == [
        [0, 1, 1, -1],
        [0, 0, 1, 0],
    ]
    for user, team in teams.items():
        alone = model.for_user(user, interactions=recent[user], attributes={"team": team})
        assert items(later.for_user(user), candidates=range(60)) == items(
            alone, candidates=range(60)
        )


def test_an_argument_of_the_other_kind_of_data_is_refused():
    with pytest.raises(InputError, match="`min_rating` needs a model that was trained on ratings"):
        MODELS["run"]().recommend(min_rating=3)
    with pytest.raises(InputError, match="`ratings` needs"):
        MODELS["run"]().for_user(7, ratings={1: 5})
