import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equirec.compute import columns
from equirec.compute.columns import Numbering


@pytest.mark.parametrize("count", [0, 1, 5 * columns.BLOCK_ROWS + 3])
def test_the_steps_equal_numpys(count, monkeypatch):
    monkeypatch.setenv("EQUIREC_THREADS", "3")
    rng = np.random.default_rng(0)
    values, rows = rng.normal(size=count), rng.permutation(count).astype(np.uint32)
    np.testing.assert_array_equal(columns.gather(values, rows), values[rows])
    kept = values > 0
    for found, column in zip(columns.compress(kept, (values, rows)), (values, rows), strict=True):
        np.testing.assert_array_equal(found, column[kept])
    ends = values[kept].min(initial=np.inf), values[kept].max(initial=-np.inf)
    assert columns.extremes(np.where(kept, values, np.nan)) == ends
    keys = rng.integers(0, 1000, count)
    expected = np.sort(keys)
    columns.sort(keys)
    np.testing.assert_array_equal(keys, expected)


@given(st.lists(st.sampled_from(b"\n,\t007+ a'\"\0\xff"), min_size=1, max_size=30).map(bytes))
def test_bytes_are_told_across_the_edges_of_blocks(content):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "_BLOCK", 7)
        quotes = "".join(quote for quote in "\"'" if quote.encode() in content)
        expected = content.count(b"\n"), content.isascii(), b"\0" in content, quotes
        assert columns.take_census(content) == expected
        is_padded = re.search(rb"(?s)^[0+ \t]|[,\n](0\d|[+ \t].)", content)
        assert columns.has_padded_numbers(content, ",") == bool(is_padded)


def test_a_large_file_is_read_whole(tmp_path):
    content = b"\n" * 100_000 + np.random.default_rng(0).bytes(2**24)
    (path := tmp_path / "large").write_bytes(content)
    assert columns.read_bytes(path) == content
    assert columns.take_census(content).line_feeds == content.count(b"\n")


def test_each_distinct_value_has_one_number_while_the_table_grows():
    numbering, rng = Numbering(), np.random.default_rng(0)
    parts = [pl.Series("id", rng.integers(0, size, size)).cast(str) for size in (5, 900, 90_000)]
    parts.append(pl.Series("id", [None, "", "0"]))
    numbers = [part.to_frame().select(numbering.of(pl.col("id")))["id"] for part in parts]
    values, every = numbering.values(pl.String()), pl.concat(parts)
    assert len(values) == every.n_unique()
    assert values.gather(pl.concat(numbers)).to_list() == every.to_list()
