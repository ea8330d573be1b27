"""What pandas, R, NumPy, SciPy, Spark, RecBole and Amazon write is read as it is."""

import bz2
import gzip
import io
import json
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.io import mmwrite

from equirec import InputError, load
from equirec.reading.formats.sources import read_cells
from tests.reading.support import file, read_items, read_ratings, read_users, refusal, triples
from tests.reading.test_formats import parquet, zipped

RATINGS = pd.DataFrame(
    {"user": [1, 1, 2, 2, 3, 3], "item": [7, 8, 7, 9, 8, 9], "rating": [4.5, 2, 3, 5, 1, 4]}
)
ROWS = [(str(user), str(item), rating) for user, item, rating in RATINGS.itertuples(index=False)]
USERS = pd.DataFrame({"user": [1, 2, 3], "gender": ["F", "M", "F"], "age": [30, 41, 25]})
MATRIX = sparse.coo_array((RATINGS["rating"], (RATINGS["user"], RATINGS["item"])))


def saved(write):
    write(buffer := io.BytesIO())
    return file(buffer.getvalue(), "saved")


def cells_of(source):
    return next(read_cells(source, "the table", None, None))


def columns_of(source):
    cells = cells_of(source)
    return dict(
        zip(
            cells.headers,
            map(list, cells.frame.collect().to_dict(as_series=False).values()),
            strict=False,
        )
    )


PANDAS = {
    "csv": lambda frame: saved(frame.to_csv),
    "csv with spaces": lambda frame: file(frame.to_csv(sep=" ")),
    "parquet": lambda frame: file(frame.to_parquet()),
    "excel": lambda frame: saved(frame.to_excel),
    "json table": lambda frame: file(frame.to_json(orient="table")),
}
WITHOUT_INDEX_NAME = {
    "json": lambda frame: file(frame.to_json()),
    "json, indented": lambda frame: file(frame.to_json(indent=2)),
    "json index": lambda frame: file(frame.to_json(orient="index")),
    "json split": lambda frame: file(frame.to_json(orient="split")),
    "json records": lambda frame: file(frame.to_json(orient="records")),
    "json values": lambda frame: file(frame.to_json(orient="values")),
    "json lines": lambda frame: file(frame.to_json(orient="records", lines=True)),
    "json lists": lambda frame: file(json.dumps(frame.to_dict("list"))),
    "dict": lambda frame: frame.to_dict(),
    "records": lambda frame: frame.to_records(index=False),
}


@pytest.mark.parametrize("form", PANDAS | WITHOUT_INDEX_NAME)
def test_pandas_with_an_index_that_means_nothing(form):
    write = (PANDAS | WITHOUT_INDEX_NAME)[form]
    assert triples(load(write(RATINGS))) == ROWS
    assert triples(load(write(RATINGS.iloc[[3, 0, 5, 1, 4, 2]]))) == ROWS


@pytest.mark.parametrize("write", PANDAS.values(), ids=PANDAS)
def test_pandas_with_ids_in_the_index(write):
    assert triples(load(write(RATINGS.set_index(["user", "item"])))) == ROWS
    users = read_users(write(USERS.set_index("user")))
    assert users.rows() == [("1", "F", "30"), ("2", "M", "41"), ("3", "F", "25")]


def test_json_keeps_an_index_whose_name_is_lost():
    for orient in ("columns", "index", "split"):
        columns = columns_of(file(USERS.set_index("user").to_json(orient=orient)))
        assert (list(map(str, columns[""])), columns["age"]) == (["1", "2", "3"], [30, 41, 25])


def test_json_that_does_not_say_which_ids_are_users_is_refused():
    sheet = RATINGS.pivot_table(index="user", columns="item", values="rating")
    assert "user" in refusal(file(sheet.to_json()))


R = {
    "write.csv": '"","user","region","n"\n"1",7,"NA",2.5\n"2",1e+05,NA,NA\n"3",9,"a ""NA""",1\n',
    "write.csv2": '"";"user";"region";"n"\n"1";7;"NA";2,5\n"2";1e+05;NA;NA\n"3";9;"a ""NA""";1\n',
    "write.table": '"user" "region" "n"\n"1" 7 "NA" 2.5\n"2" 1e+05 NA NA\n"3" 9 "a \\"NA\\"" 1\n',
}


@pytest.mark.parametrize("content", R.values(), ids=R)
def test_r_tells_a_missing_value_from_north_america(content):
    header, *rows = cells_of(file(content)).preview
    assert header == ["", "user", "region", "n"]
    assert [row[1:3] for row in rows] == [["7", "NA"], ["100000", ""], ["9", 'a "NA"']]
    assert read_users(file(content))["n"][1] is None


def test_an_escaped_quote_before_a_delimiter():
    content = '"item" "name"\n"1" 7 "12\\" mix"\n"2" 8 "Low"\n'
    assert read_items(file(content))["name"].to_list() == ['12" mix', "Low"]


def test_na_is_text_where_other_text_is_bare_too():
    assert cells_of(file('"user","region"\n1,EU\n2,NA\n')).preview[2] == ["2", "NA"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"delimiter": ",", "fmt": "%f"},
        {"fmt": "%8.2f"},
        {"header": "Exported on Monday, by hand\nuser item rating", "footer": "6 rows"},
        {"header": "user,item,rating", "fmt": "%g"},
        {"header": "user,item,rating", "delimiter": ",", "comments": ""},
    ],
)
def test_savetxt(options):
    assert triples(load(saved(lambda out: np.savetxt(out, RATINGS, **options)))) == ROWS


def test_a_header_in_a_comment_names_the_columns_and_lines_keep_their_numbers():
    content = "# Version 2\n# item user rating\n7 1 4\n8 1 2\n" + "7 2 3\n" * 70
    assert read_ratings(file(content)).row(0) == ("1", "7", 4)
    assert "line 75" in refusal(file(content + "7 3 good\n"))


def test_an_id_that_starts_like_a_comment_is_kept():
    assert read_ratings(file("#1,7,4\n2,7,3\n#3,8,1\n"))["user"].to_list() == ["#1", "2", "#3"]


ARRAYS = {
    "array": RATINGS.to_numpy(),
    "npy": saved(lambda out: np.save(out, RATINGS.to_numpy())),
    "npy of records": saved(lambda out: np.save(out, RATINGS.to_records(index=False))),
    "npz of columns": saved(lambda out: np.savez_compressed(out, **RATINGS)),
    **{form: MATRIX.asformat(form) for form in ("coo", "csr", "csc", "lil", "dok", "dia")},
    "bsr": MATRIX.tobsr((2, 2)),
    "csr_matrix": sparse.csr_matrix(MATRIX),
    "sparse npz": saved(lambda out: sparse.save_npz(out, MATRIX.tocsr())),
    "mtx": saved(lambda out: mmwrite(out, MATRIX)),
    "mtx.gz": file(gzip.compress(saved(lambda out: mmwrite(out, MATRIX)).content)),
}


@pytest.mark.parametrize("source", ARRAYS.values(), ids=ARRAYS)
def test_arrays_and_sparse_matrices(source):
    assert triples(load(source)) == ROWS


def test_damaged_or_pickled_arrays_are_refused():
    assert "pickle" in refusal(saved(lambda out: np.save(out, np.array([{}]))))
    assert "save it again" in refusal(file(ARRAYS["mtx"].content[:-12]))
    broken = MATRIX.tocsr()
    broken.indptr[1] = 10**6
    assert "save it again" in refusal(saved(lambda out: sparse.save_npz(out, broken)))


PARTS = {
    "csv": lambda part: part.to_csv(index=False).encode(),
    "headerless.csv.gz": lambda part: gzip.compress(
        part.to_csv(index=False, header=False).encode()
    ),
    "json": lambda part: part.to_json(orient="records", lines=True).encode(),
    "snappy.parquet": lambda part: part.to_parquet(index=False),
}


@pytest.mark.parametrize("ending", PARTS)
def test_a_folder_of_parts_is_one_table(ending, tmp_path):
    halves = RATINGS[:4], RATINGS[4:]
    files = {f"part-0000{n}-c000.{ending}": PARTS[ending](half) for n, half in enumerate(halves)}
    files |= {"_SUCCESS": b"", f".part-00000-c000.{ending}.crc": b"crc\0", "part-00002": b""}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    upload = file(zipped({f"ratings/{name}": content for name, content in files.items()}))
    assert triples(load(tmp_path)) == triples(load(upload)) == ROWS
    number = {"csv": "line 2", "snappy.parquet": "row 1"}.get(ending, "line 1")
    assert f"{number} of part-00001-c000.{ending}: " in refusal(tmp_path, scale=(2, 5))


def test_partitions_of_text_are_refused_rather_than_lose_a_column(tmp_path):
    (tmp_path / "user=1").mkdir()
    RATINGS.to_csv(tmp_path / "user=1" / "part-00000.csv")
    assert "as Parquet, or without partitions" in refusal(tmp_path)


def test_partitions_give_their_column(tmp_path):
    RATINGS.to_parquet(tmp_path, partition_cols=["user"])
    assert triples(load(tmp_path)) == ROWS


def test_a_folder_of_several_tables_is_not_joined(tmp_path):
    for name in ("train", "test"):
        (tmp_path / name).mkdir()
        RATINGS.to_csv(tmp_path / name / "part-00000.csv")
    assert "Name the file" in refusal(tmp_path)
    assert triples(load(tmp_path / "train")) == ROWS


def test_joined_parts_repeat_their_header():
    parts = (half.to_csv(index=False).encode("utf-8-sig") for half in (RATINGS[:4], RATINGS[4:]))
    assert triples(load(file(b"".join(parts)))) == ROWS


def test_a_repeated_first_row_is_kept_if_it_is_no_header():
    assert len(read_ratings(file("u1,s1,4\nu2,s1,3\nu1,s1,4\n"))) == 3


def test_spark_escapes_quotes_with_a_backslash():
    content = "item,name\n" + "".join(f"{n},Song\n" for n in range(99)) + '99,"12\\" mix, live"\n'
    assert read_items(file(content))["name"][-1] == '12" mix, live'


def test_recbole(tmp_path):
    header = "user_id:token\titem_id:token\trating:float\n"
    (tmp_path / "toy.inter").write_text(
        header + RATINGS.to_csv(sep="\t", index=False, header=False)
    )
    (tmp_path / "toy.user").write_text("user_id:token\tgender:token\n1\tF\n2\tM\n3\tF\n")
    (tmp_path / "toy.item").write_text(
        "item_id:token\ttitle:token_seq\tgenre:token_seq\n7\tIt: Part 2\tWar Drama\n8\tUp\t\n"
    )
    data = load(tmp_path)
    assert triples(data) == ROWS
    assert data.user_attributes["gender"].to_list() == ["F", "M", "F"]
    assert data.tags.names == ("Drama", "War")
    assert read_items(tmp_path / "toy.item")["name"].to_list() == ["It: Part 2", "Up"]
    with pytest.raises(InputError, match="line 3: the row has 2"):
        cells_of(file(header + "1\t7\t4\n1\t5\n2\t7\t3\n")).require_width(3)


def json_lines(records):
    return file("".join(json.dumps(record) + "\n" for record in records))


@pytest.mark.parametrize("late", ["3", {"Size": "L"}, [["Music", "Strings"]], float("nan")])
def test_json_lines_with_keys_that_appear_late(late):
    records = [{"reviewerID": f"A{n}", "asin": "B7", "overall": 4.0} for n in range(300)]
    records[-1]["extra"] = late
    found = columns_of(json_lines(records))["extra"]
    assert (found[0], json.dumps(found[-1])) == (None, json.dumps(late))


@pytest.mark.parametrize("content", ["{'user': 1, 'age': 30}\n", '// users\n{"user": 1}\n'])
def test_what_is_nearly_json_is_not_read_as_csv(content):
    assert "line 1: this is not valid JSON" in refusal(file(content), reader=read_users)


def test_nan_in_json_lines_names_its_line():
    source = json_lines(RATINGS.replace(5, np.nan).to_dict("records"))
    assert "line 4: the rating 'NaN'" in refusal(source)
    assert len(load(source, missing={"rating": "NaN"}).ratings) == 5


@pytest.mark.parametrize("length", [2, 120])
def test_nested_cells_stay_nested(length):
    top = [{"item": item, "rating": item / 2} for item in range(length)]
    columns = {"user": [1, 2, 3], "recommendations": [top, [], None]}
    frame = pl.DataFrame(columns)
    Row = namedtuple("Row", "item rating")
    as_rows = columns | {"recommendations": [[Row(**entry) for entry in top], [], np.nan]}
    for source in (
        columns,
        frame.to_dicts(),
        frame.to_pandas(),
        pd.DataFrame(as_rows),
        file(parquet(frame)),
        file(frame.write_json()),
        file(frame.write_ndjson()),
    ):
        assert columns_of(source) == columns


def test_python_numbers_keep_their_type_unless_digits_would_be_lost():
    columns = {
        "a": [1, None],
        "b": [1, 2.5],
        "c": [10**30, 1],
        "d": [2**60 + 1, 0.5],
        "e": [1, "x"],
    }
    nullable = pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": pd.Categorical([7, 8])})
    assert cells_of(nullable).frame.collect().rows() == [(1, 7), (None, 8)]
    assert cells_of(columns).frame.collect().row(0) == (1, 1.0, str(10**30), str(2**60 + 1), "1")


@pytest.mark.parametrize("level", range(1, 10))
def test_bzip2_at_every_level(level):
    assert triples(load(file(bz2.compress(RATINGS.to_csv().encode(), level)))) == ROWS
