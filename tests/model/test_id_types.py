"""Ids from a frame come back in its types, so that results merge with it."""

import json

import polars as pl
import pytest
from click.testing import CliRunner

import equirec
from equirec.cli import main
from tests.examples import tables

TEXT = tables()["ratings"]
TYPES = {"user": pl.Int64, "item": pl.Int32}
RATINGS = TEXT.with_columns(pl.col("user", "item").str.slice(1)).cast(TYPES)
PAIRS = pl.DataFrame({"user": [1, 1, 999], "item": [900, 901, 2]}, TYPES)


def id_types(frame):
    return dict(frame.select("user", "item").schema)


@pytest.fixture(scope="module")
def fair():
    model = equirec.FairRecommender(group="50-50", folds=2).fit(RATINGS.to_pandas())
    return equirec.FairRecommender.from_bytes(model.to_bytes())


@pytest.fixture(params=["fair", "plain"])
def model(request, fair):
    return fair if request.param == "fair" else equirec.ALS().fit(RATINGS)


def test_predictions_merge_with_the_pairs(model):
    pairs = RATINGS.to_pandas()
    merged = pairs.merge(model.predict(pairs).to_pandas(), on=["user", "item"])
    assert len(merged) == len(pairs)
    as_text = model.predict(RATINGS.cast(pl.String))
    assert as_text["user"].dtype == pl.String
    assert as_text["prediction"].to_list() == merged["prediction"].to_list()


@pytest.mark.parametrize(
    "query", [{}, {"users": ["1", 999]}, {"candidates": PAIRS}, {"min_rating": 9}], ids=str
)
def test_lists_have_the_types_given(model, query):
    assert id_types(model.recommend(**query)) == TYPES


def test_an_id_that_does_not_fit_the_type_is_kept(model):
    assert model.recommend([1, "guest"], 1)["user"].to_list() == ["1", "guest"]


def test_one_user_and_the_matrix(fair):
    listed = fair.recommend(1)["item"].to_list()
    assert [each.item for each in fair.for_user(1).recommend()] == listed
    assert fair.for_user(1).recommend(1, exclude=listed[:1])[0].item == listed[1]
    assert isinstance(fair.for_user(999, ratings={1: 5}).recommend()[0].item, int)
    assert fair.adjusted_matrix()["user"].to_list() == list(range(120))
    assert id_types(fair.without_users([1]).recommend()) == TYPES


def test_an_adjuster_answers_in_the_types_given():
    adjuster = equirec.adjust(RATINGS.with_columns(prediction=3.0), group="50-50")
    pairs = PAIRS.with_columns(prediction=4.0)
    assert adjuster.predict(pairs).select("user", "item").equals(PAIRS)
    assert id_types(adjuster.recommend(candidates=pairs)) == TYPES


def test_files_and_the_command_give_text(fair, tmp_path):
    RATINGS.write_parquet(tmp_path / "ratings.parquet")
    assert equirec.ALS().fit(tmp_path / "ratings.parquet").recommend(1)["user"][0] == "1"
    fair.save(tmp_path)
    result = CliRunner().invoke(main, ["recommend", str(tmp_path), "--user", "1", "--json"])
    first = json.loads(result.stdout)[0]
    assert (first["user"], first["item"]) == ("1", str(fair.recommend(1)["item"][0]))
