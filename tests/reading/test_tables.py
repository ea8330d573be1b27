import numpy as np
import pandas as pd
import pytest

from equirec import InputError
from equirec.reading.single import read_items, read_pairs, read_ratings, read_users


@pytest.mark.parametrize("read", [read_ratings, read_users, read_items])
def test_a_misspelt_column_of_missing_codes_is_refused(read):
    with pytest.raises(InputError, match="ratng"):
        read({"user": [1], "item": [2], "rating": [0]}, missing={"ratng": [0]})


@pytest.mark.parametrize("frame", [dict, pd.DataFrame])
def test_a_number_may_come_wrapped_in_an_array_of_no_dimensions(frame):
    pairs = frame({"user": [1, 2], "item": [1, 2], "prediction": [np.array(3.5), np.float32(4)]})
    assert read_pairs(pairs, with_prediction=True)["prediction"].to_list() == [3.5, 4]
