from functools import partial

import pytest

from equirec import InputError, load
from equirec.cli.options import as_flag
from equirec.reading.columns import kinds
from equirec.reading.formats.files import Upload
from equirec.reading.single import read_pairs_in_blocks, read_table
from equirec.reading.state import Reading

CLEAN = "user,item,rating\nJoão,10,4.5\n007,10,0\n7,Forró,3\nJoão,Forró,-1\n"
CLEAN_ROWS = [("007", "10", 0), ("7", "Forró", 3), ("João", "10", 4.5), ("João", "Forró", -1)]

read_ratings, read_feedback, read_users, read_items = (
    partial(read_table, kind) for kind in (kinds.RATINGS, kinds.FEEDBACK, kinds.USERS, kinds.ITEMS)
)


def file(content, name="table.csv"):
    return Upload(name, content.encode() if isinstance(content, str) else content)


def read_pairs(source, reading=None, *, with_prediction=False):
    return next(
        read_pairs_in_blocks(source, reading or Reading(), None, with_prediction=with_prediction)
    )


def triples(data, ratings=None):
    """(user id, item id, rating) for each rating, in the data set's order."""
    ratings = data.ratings if ratings is None else ratings
    users, items = data.user_ids.gather(ratings.users), data.item_ids.gather(ratings.items)
    return list(zip(users, items, ratings.values.tolist(), strict=True))


def refusal(*sources, reader=load, **options):
    """The message with which reading is refused, as the command words it."""
    with pytest.raises(InputError) as caught:
        reader(*sources, **options)
    return caught.value.worded(as_flag)
