import numpy as np
import openpyxl
import polars as pl
import pytest

from equirec import InputError, load
from equirec.study.published import book_tables
from equirec.study.workbook import FIVE, read_workbook


def test_it_holds_what_the_plain_files_hold(real_data):
    songs = real_data / "songs"
    workbook = read_workbook(songs)
    read = workbook.authors_split()
    plain = load(songs / "ratings.csv", items=songs / "items.csv", feedback=songs / "feedback.csv")
    for ours, theirs in ((read.ratings, plain.ratings), (read.feedback, plain.feedback)):
        assert np.array_equal(ours.keys(), theirs.keys())
        assert np.array_equal(ours.values, theirs.values)
    assert read.tags.names == plain.tags.names
    assert np.array_equal(read.tags.codes, plain.tags.codes)
    predictions = pl.read_csv(songs / "authors_predictions.csv", infer_schema_length=None)
    assert np.allclose(workbook.feedback[FIVE].to_numpy(), predictions[FIVE].to_numpy(), 0, 1e-12)
    assert workbook.is_original


def test_the_uneven_split_is_seeded(workbook_file):
    workbook = read_workbook(workbook_file)
    first, again, other = (workbook.uneven_split(seed) for seed in (0, 0, 1))
    assert sorted(first.ratings.user_counts) == [5] * 56 + [8] * 3
    assert np.array_equal(first.ratings.merge(first.feedback).values, workbook.matrix.ravel())
    assert np.array_equal(first.ratings.keys(), again.ratings.keys())
    assert not np.array_equal(first.ratings.keys(), other.ratings.keys())


def test_other_files_are_refused(tmp_path):
    openpyxl.Workbook().save(tmp_path / "other.xlsx")
    (tmp_path / "ratings.csv").write_text("user,item,rating\n")
    for name in ("other.xlsx", "ratings.csv"):
        with pytest.raises(InputError, match=r"is not the authors' workbook .* `ratings`"):
            read_workbook(tmp_path / name)
    with pytest.raises(InputError, match="does not exist"):
        read_workbook(tmp_path / "missing.xlsx")


@pytest.mark.parametrize("measure", ["r_grp", "rmse"])
def test_the_books_percentages_follow_from_its_means(measure):
    """A slip in copying a start, a mean or a percentage would break this."""
    base, mean, change = (
        book_tables()[f"book_{measure}_{end}"] for end in ("base", "mean", "change")
    )
    assert (100 * (mean / base - 1) - change).abs().max() < 0.011
