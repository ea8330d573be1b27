import numpy as np
import pandas as pd
import polars as pl
import pytest

from equirec import InputError, load
from equirec.data.ids import IdTypes
from equirec.reading.single import locate_pairs
from equirec.reading.state import Reading
from tests.reading.support import read_items, read_pairs, read_ratings, read_users


@pytest.mark.parametrize("read", [read_ratings, read_users, read_items])
def test_a_misspelt_column_of_missing_codes_is_refused(read):
    with pytest.raises(InputError, match="ratng"):
        read({"user": [1], "item": [2], "rating": [0]}, Reading(missing={"ratng": [0]}))


@pytest.mark.parametrize("frame", [dict, pd.DataFrame])
def test_a_number_may_come_wrapped_in_an_array_of_no_dimensions(frame):
    pairs = frame({"user": [1, 2], "item": [1, 2], "prediction": [np.array(3.5), np.float32(4)]})
    assert read_pairs(pairs, with_prediction=True)["prediction"].to_list() == [3.5, 4]


@pytest.mark.parametrize("dtype", ["int64", "int32", "uint8", "float64"])
def test_ids_go_back_to_the_type_that_a_frame_gave_them_in(dtype):
    given = pd.DataFrame({"user": np.array([7, 12], dtype), "item": ["1", "2"], "rating": [1, 2]})
    data = load(given)
    text = pl.DataFrame({"user": data.user_ids, "item": data.item_ids})
    restored = data.id_types.restore(text).to_pandas()
    pd.testing.assert_frame_equal(restored, given[["user", "item"]])
    located = locate_pairs(given, data.user_ids, data.item_ids)
    assert str(located.table["user"].dtype) == data.id_types.user


@pytest.mark.parametrize("other", ["007", "new", "1.5", "300"])
def test_ids_stay_text_where_their_type_would_change_one(other):
    text = pl.DataFrame({"user": ["7", other]})
    assert IdTypes(user="UInt8").restore(text).equals(text)


def test_a_file_gives_text_ids(tmp_path):
    pl.DataFrame({"user": [1, 2], "item": 1, "rating": [1, 2]}).write_parquet(tmp_path / "r")
    assert load(tmp_path / "r").id_types.user == "String"
