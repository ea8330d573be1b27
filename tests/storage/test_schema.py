"""No change to a model file may crash what reads it.

To have Numba check every index as well, set NUMBA_BOUNDSCHECK=1 and a fresh NUMBA_CACHE_DIR.
"""

import copy
import io
import json
import subprocess
import sys
import zipfile
from dataclasses import fields
from functools import reduce
from operator import getitem
from pathlib import Path
from pkgutil import walk_packages

import numpy as np
import polars as pl
import pytest

import equirec
from equirec import InputError
from equirec.api.saving import Saveable
from equirec.storable import STORABLE, storable
from equirec.storage.schema import CONDITIONS, shape_of
from tests.examples import ItemMeans

FILES = sorted((Path(__file__).parents[1] / "model" / "stored").glob("*/*.zip"))
FAIR_LISTS = sorted((Path(__file__).parents[1] / "model" / "stored").glob("*/lists/*.zip"))
MUTANTS_A_FILE = 100

# Files hold these names for ever. Add to them, and never change one.
NAMES = {
    *("Catalogue", "IdTypes", "Ratings", "Scale", "Tags", "Trained"),
    *("Groups", "Groupings", "ActivityRule", "ClusterRule", "ColumnRule", "ParityRule"),
    *("Biases", "FactorModel", "OwnPredictor", "Prior", "Ranker", "Rater", "SideEffects"),
    *("Interactions", "TrainedRanker", "Clock", "Popularity", "Similarities", "NeighbourRanker"),
    *("Parts", "BlendRanker", "OwnRanker", "Offers", "Pricing", "Rescored", "Widened"),
    *("PricedSets", "ItemTerms", "ShortHistories", "Successors", "EventTypeSignals"),
    *("Community", "LowerOfTwo", "Neighbours", "TagValues", "WeightedMean"),
    *("Advisers", "Blend", "Calibration", "Perturbation"),
}


@pytest.fixture(scope="module")
def classes():
    for module in walk_packages(equirec.__path__, "equirec."):
        if module.name.split(".")[1] not in ("__main__", "service", "srh"):
            __import__(module.name)
    return {name: cls for name, cls in STORABLE.items() if cls.__module__.startswith("equirec.")}


def test_stored_names_are_pinned(classes):
    assert classes.keys() == NAMES
    assert CONDITIONS.keys() <= NAMES


def test_a_second_class_cannot_take_a_name(classes):
    with pytest.raises(TypeError, match="already use the name 'Ranker'"):
        storable("Ranker")(type("Ranker", (), {}))
    assert STORABLE["Ranker"] is classes["Ranker"]
    with pytest.raises(TypeError, match="Give the name"):
        storable(type("Unnamed", (), {}))


def test_every_stored_array_has_a_type_and_a_shape(classes):
    for name, cls in classes.items():
        for field in fields(cls):
            if "ndarray" in str(field.type).lower():
                assert shape_of(field)[0], f"{name}.{field.name}"


def test_a_fresh_process_finds_every_class():
    script = f"from equirec.storage.archive import _storable; [_storable(n) for n in {NAMES}]"
    subprocess.run([sys.executable, "-c", script], check=True)


def places(node, path=()):
    """The path of each value in a manifest."""
    children = node.items() if isinstance(node, dict) else enumerate(node[:3])
    for key, child in children:
        yield (*path, key)
        if isinstance(child, dict | list):
            yield from places(child, (*path, key))


def with_cell(array, random, value):
    array, cell = array.copy(), np.asarray(value).astype(array.dtype)
    if array.size:
        array.flat[random.choice([0, array.size - 1, random.integers(array.size)])] = cell
    return array


def changed_array(array, random):
    if random.random() < 0.5:
        if array.dtype.kind == "f":
            return with_cell(array, random, random.choice([np.nan, np.inf, -np.inf, 0, -1e30]))
        beyond = int(array.max(initial=0)) + 1
        return with_cell(array, random, random.choice([-2, -1, 0, beyond, 2**31 - 1, -(2**31)]))
    changes = [
        *(array[:-1], array[:0], array[..., :-1], array[..., :0], array[::-1], array[None]),
        *(array.T, array.ravel(), array.sum(), np.asfortranarray(array), np.zeros_like(array)),
        *(np.concatenate((array, array)), np.concatenate((array, array), axis=-1)),
        *(array.astype(kind) for kind in ("i4", "i8", "u4", "f4", "f8", ">f8", "U3", "?")),
    ]
    return changes[random.integers(len(changes))]


def changed_value(value, others, random):
    changes = [None, -1, 0, 3, 10**9, 10**400, 0.5, float("nan"), True, "text", {"tuple": []}]
    changes += [others[index] for index in random.integers(len(others), size=4)]
    if isinstance(value, bool | int):
        changes += [value + 1, value - 1, not value] * 3
    if isinstance(value, list):
        changes += [[], value[1:], value + value[:1], value[:1] + value[:-1], value[::-1]] * 3
    if isinstance(value, dict):
        changes += [{key: value[key] for key in value if key != gone} for gone in value]
    return changes[random.integers(len(changes))]


def mutants(file, count):
    """Files with right checksums, in which one array or one value of the manifest is changed."""
    random = np.random.default_rng(list(file.stem.encode()))
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    paths, arrays = list(places(manifest)), [name for name in members if name.endswith(".npy")]
    values = [reduce(getitem, path, manifest) for path in paths]
    parts = [value for value in values if isinstance(value, dict)]
    for _ in range(count):
        if random.random() < 0.5:
            name = change = random.choice(arrays)
            array = changed_array(np.load(io.BytesIO(members[name])), random)
            np.save(saved := io.BytesIO(), array)
            content = saved.getvalue()
        else:
            name, changed = "manifest.json", copy.deepcopy(manifest)
            *parent, key = change = paths[random.integers(len(paths))]
            holder = reduce(getitem, parent, changed)
            holder[key] = changed_value(holder[key], parts, random)
            content = json.dumps(changed)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for each in (members | {name: content}).items():
                archive.writestr(*each)
        yield change, buffer.getvalue()


def ask_everything(model, pairs, erase):
    assert len(model.predict(pairs)) == len(pairs)
    model.recommend(candidates=pairs)
    if isinstance(model, equirec.Adjuster):
        return
    rated = {"i000": 4, "i013": 2}
    for each in (model, model.without_users(["u001"])) if erase else (model,):
        each.recommend(["u000", "u039", "new"], rank_by="rating")
        each.recommend(min_rating=3)
        each.for_user("u039").recommend(tag="calm")
        newcomer = each.for_user("new", ratings=rated, attributes={"team": "b", "age": "40"})
        newcomer.recommend()
        newcomer.recommend(rank_by="rating")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_forged_file_is_refused_or_answers(file):
    pairs = pl.read_csv(file.with_suffix(".csv")).select("user", "item", prediction="base")
    own, answered = ItemMeans() if file.stem == "own" else None, 0
    for change, content in mutants(file, MUTANTS_A_FILE):
        try:
            ask_everything(Saveable.from_bytes(content, recommender=own), pairs, erase=not own)
            answered += 1
        except InputError:
            pass
        except Exception as error:
            error.add_note(f"Changed: {change}")
            raise
    assert 0 < answered < MUTANTS_A_FILE / 2


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("file", FAIR_LISTS, ids=lambda file: file.stem)
def test_a_file_of_fair_lists_answers_as_it_did_and_a_forged_one_is_refused_or_answers(file):
    """The files were saved by the version that introduced them. Never regenerate them."""
    expected = pl.read_csv(file.with_suffix(".csv"))
    found = Saveable.load(file).recommend(expected["user"], 3)
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-4)
    for change, content in mutants(file, MUTANTS_A_FILE):
        try:
            model = Saveable.from_bytes(content)
            model.without_users(1).recommend()
            model.for_user(2, interactions=[1, 2]).recommend(candidates=[3, 4, "new"])
            model.for_user(None, interactions=[1, 2]).recommend(explain=True)
        except InputError:
            pass
        except Exception as error:
            error.add_note(f"Changed: {change}")
            raise


def test_a_damaged_byte_is_refused_or_changes_nothing():
    content, random = FILES[0].read_bytes(), np.random.default_rng(0)
    whole = Saveable.from_bytes(content).to_bytes()
    # The zip's directory, at the end, has no checksum.
    for place in (*random.integers(len(content), size=100), *range(-130, 0)):
        damaged = bytearray(content)
        damaged[place] ^= 1 << random.integers(8)
        try:
            opened = Saveable.from_bytes(bytes(damaged))
        except InputError:
            continue
        assert opened.to_bytes() == whole
