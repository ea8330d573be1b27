"""A recommender alone has the verbs of a fair one."""

import pytest

from equirec.models.ranking.recommenders import RANKERS
from equirec.models.ratings import RECOMMENDERS, create
from tests.examples import dataset


@pytest.mark.parametrize("name", [*RECOMMENDERS, *RANKERS])
def test_a_recommender_alone_is_saved_erases_users_and_serves_one(name, tmp_path):
    model = (RANKERS[name]() if name in RANKERS else create(name)).fit(dataset())
    (model := model.without_users("u001")).save(tmp_path)
    loaded = type(model).load(tmp_path)
    assert (loaded, loaded.knows("u001"), loaded.knows("u002")) == (model, False, True)
    assert loaded.recommend("u002").equals(model.recommend("u002"))
    listed = model.recommend("u002")["item"].to_list()
    assert [each.item for each in loaded.for_user("u002").recommend()] == listed
    assert loaded.compare_lists([("u002", (), None)]) == {"fair": [listed], "base": [listed]}
    offered = loaded.for_user("u002").recommend(candidates=listed[2::-1], exclude=listed[1])
    assert {each.item for each in offered} == {listed[0], listed[2]}


@pytest.mark.parametrize("name", RANKERS)
def test_a_ranker_alone_takes_in_newer_interactions(name):
    model, had = RANKERS[name]().fit(dataset()), ["i001", "i002"]
    newer = model.with_interactions({"user": ["new", "new"], "item": had})
    view = model.for_user("new", interactions=dict.fromkeys(had, 1))
    assert newer.recommend("new")["item"].to_list() == [each.item for each in view.recommend()]
