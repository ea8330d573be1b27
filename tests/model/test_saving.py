import io
import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import equirec
from equirec import FairRecommender, InputError
from equirec.api.saving import Saveable
from tests.examples import ItemMeans, dataset

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def model():
    return FairRecommender(equirec.ALS(factors=4), group="team", seed=3).fit(dataset())


def rewritten(model, changes):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(model.to_bytes())) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            new.writestr(name, changes.get(name, lambda content: content)(old.read(name)))
    return buffer.getvalue()


def test_a_loaded_model_is_whole(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    model.save(tmp_path)
    loaded = FairRecommender.load(tmp_path)
    assert loaded.to_bytes() == model.to_bytes()
    assert (loaded.options, loaded.recommender) == (model.options, model.recommender)
    assert json.loads((tmp_path / "report.json").read_text()) == loaded.report.to_dict()
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"model.zip", "report.json", "report.html", "notes.txt"}


def test_settings_are_saved_as_trained_whatever_the_report_says(model):
    loaded = FairRecommender.from_bytes(model.to_bytes())
    loaded.report.document["method"].pop("recommender")
    loaded.recommender.factors = 9
    assert FairRecommender.from_bytes(loaded.to_bytes()).recommender == equirec.ALS(factors=4)


def test_a_failed_save_leaves_the_earlier_result(model, tmp_path):
    (tmp_path / "report.json").write_text("earlier")
    (tmp_path / "model.zip").mkdir()
    with pytest.raises(IsADirectoryError):
        model.save(tmp_path)
    assert (tmp_path / "report.json").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_pickled_array_is_refused(model):
    np.save(pickled := io.BytesIO(), np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="allow_pickle"):
        FairRecommender.from_bytes(rewritten(model, {"0.npy": lambda _: pickled.getvalue()}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format": 1', b'"format": 99', "Upgrade equirec"),
        (b'"class": "Rater"', b'"class": "os.system"', "damaged"),
        (b'"kind"', b'"sort"', "damaged"),
        (b'"n_items": 50', b'"n_items": 5', "damaged"),
    ],
)
def test_a_changed_manifest_is_refused(model, old, new, message):
    with pytest.raises(InputError, match=message):
        FairRecommender.from_bytes(
            rewritten(model, {"manifest.json": lambda text: text.replace(old, new)})
        )


def test_a_truncated_or_missing_file_is_refused(model, tmp_path):
    with pytest.raises(InputError, match="damaged"):
        FairRecommender.from_bytes(model.to_bytes()[:-99])
    with pytest.raises(InputError, match=r"holds no model\.zip"):
        FairRecommender.load(tmp_path)


def test_a_class_that_a_model_names_is_never_imported_unasked():
    saved = FairRecommender(ItemMeans(), group="team").fit(dataset()).to_bytes()
    with pytest.raises(InputError, match=r"recommender='tests\.examples:ItemMeans"):
        FairRecommender.from_bytes(saved)


@pytest.mark.parametrize(
    "file", sorted(STORED.glob("*/*.zip")), ids=lambda file: f"{file.parent.name}/{file.stem}"
)
def test_models_of_every_format_still_open_and_answer_the_same(file):
    """The files were saved by the version that introduced their format. Never regenerate them."""
    model = Saveable.load(file, recommender=ItemMeans() if file.stem == "own" else None)
    expected = pl.read_csv(file.with_suffix(".csv"))
    predicted = model.predict(expected.select("user", "item", prediction="base"))
    np.testing.assert_allclose(predicted["prediction"], expected["prediction"], atol=1e-4)
    assert model.report.verdict in model.report.to_json()
    assert "<html" in model.report.to_html()
    if isinstance(model, FairRecommender):
        model = model if file.stem == "own" else model.without_users(["u001"])
        newcomer = model.for_user("new", ratings={"i001": 4, "i002": 2})
        assert len(newcomer.recommend(3)) == 3
