import pytest

from equirec import InputError
from equirec.data.tables import read_items, read_ratings, read_users


@pytest.mark.parametrize("read", [read_ratings, read_users, read_items])
def test_a_misspelt_column_of_missing_codes_is_refused(read):
    with pytest.raises(InputError, match="ratng"):
        read({"user": [1], "item": [2], "rating": [0]}, missing={"ratng": [0]})
