import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from equirec import FairRecommender, InputError
from equirec.cli import main
from tests.examples import ItemMeans, all_pairs, dataset, tables

DATA = dataset()


class Reshaped(ItemMeans):
    def __init__(self, reshape):
        self.reshape = reshape

    def predict(self, pairs):
        return self.reshape(pairs.with_columns(prediction=np.array(super().predict(pairs))))


class Talkative(ItemMeans):
    def __len__(self):
        return 0

    def predict(self, pairs):
        print("Computing...")
        return super().predict(pairs)


def fitted(own):
    return FairRecommender(own, group="team", folds=2).fit(DATA)


@pytest.mark.parametrize(
    "own",
    [
        Talkative(),
        Reshaped(lambda table: table),
        Reshaped(pl.DataFrame.to_pandas),
        Reshaped(lambda table: table.select("prediction").to_numpy()),
    ],
)
def test_every_form_of_answer_gives_the_same(own):
    pairs = all_pairs(DATA)
    means = tables()["ratings"].group_by("item").agg(pl.col("rating").mean())
    expected = pairs.join(means, "item", maintain_order="left")["rating"]
    np.testing.assert_allclose(fitted(own).predict(pairs)["base"], expected)


@pytest.mark.parametrize(
    ("reshape", "message"),
    [
        (lambda table: table.sort("item"), "another order"),
        (lambda table: table.head(3), "gave 3 predictions"),
        (lambda table: table.rename({"prediction": "score"}), "column 'prediction'"),
    ],
)
def test_an_answer_that_does_not_fit_the_pairs_is_refused(reshape, message):
    with pytest.raises(InputError, match=message):
        fitted(Reshaped(reshape))


class LikeSklearn(ItemMeans):
    def fit(self, X, y): ...


class LikeSurprise(ItemMeans):
    def predict(self, uid, iid, r_ui=None): ...


@pytest.mark.parametrize(
    ("own", "fault"),
    [
        (LikeSklearn(), r"LikeSklearn.fit\(X, y\) cannot be called"),
        (LikeSurprise, r"LikeSurprise.predict\(uid, iid, r_ui\) cannot be called"),
        (object(), "has no method fit"),
    ],
)
def test_the_wrong_methods_are_answered_with_the_right_ones(own, fault):
    methods = r"def fit\(self, ratings\).*def predict\(self, pairs\)"
    with pytest.raises(InputError, match=f"(?s){fault}.*{methods}"):
        FairRecommender(own, group="team")


@pytest.mark.parametrize("reference", ["./mine.py:Model", "math:pi", f"{__name__}:Reshaped", ":"])
def test_a_reference_that_gives_no_object_is_refused(reference):
    with pytest.raises(InputError, match="write mine:Model"):
        fitted(reference)


@pytest.mark.parametrize(("trained", "named"), [(ItemMeans(), Talkative()), ("als", "bayes")])
def test_a_model_does_not_open_on_another_recommender(trained, named):
    with pytest.raises(InputError, match="is built on"):
        FairRecommender.from_bytes(fitted(trained).to_bytes(), recommender=named)


def test_what_the_class_prints_stays_out_of_the_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tables()["ratings"].write_csv("r.csv")
    for line in ("run r.csv --group 50-50 --out .", "predict . r.csv", "recommend ."):
        result = CliRunner().invoke(main, f"{line} --recommender {__name__}:Talkative --json")
        assert json.loads(result.stdout)
        assert "Computing..." in result.stderr
