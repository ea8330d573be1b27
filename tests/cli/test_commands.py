import errno
import io
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal

import equirec
from equirec.api import blocks
from equirec.cli import COMMANDS, main
from equirec.data import writing
from tests.examples import tables

RUN = "run ratings.csv --users users.csv --items items.csv --group team --out result"


def command(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def printed(line):
    return pl.read_csv(io.StringIO(command(line).stdout))


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def result(tmp_path, monkeypatch):
    """The current folder holds input files, and the result of a run on them."""
    monkeypatch.chdir(tmp_path)
    for name, table in tables().items():
        table.write_csv(f"{name}.csv")
    (tmp_path / "pairs.csv").write_text("user,item\nu002,i009\nnew,i001\nu002,i009\n")
    assert command(RUN).exit_code == 0
    return tmp_path / "result"


def test_run_writes_what_the_library_makes(result):
    model = equirec.FairRecommender(group="team").fit(equirec.load(**tables()))
    assert set(files(result)) == {"model.zip", "report.json", "report.html", "recommendations.csv"}
    assert_frame_equal(pl.read_csv(result / "recommendations.csv"), model.recommend())
    document = json.loads(command(f"{RUN} --json").stdout)
    assert document == json.loads((result / "report.json").read_text())
    assert document["held_out"] == model.report["held_out"]


def test_predict_gives_the_same_rows_in_every_form(result):
    expected = equirec.FairRecommender.load(result).predict("pairs.csv")
    assert expected["source"].to_list() == ["model", "fallback", "model"]
    assert_frame_equal(printed("predict result pairs.csv"), expected)
    assert json.loads(command("predict result pairs.csv --json").stdout) == expected.to_dicts()
    for name, read in (("out.csv", pl.read_csv), ("new/out.parquet", pl.read_parquet)):
        assert command(f"predict result pairs.csv --out {name}").stdout == ""
        assert_frame_equal(read(name), expected)


def test_recommend_takes_its_options(result):
    model = equirec.FairRecommender.load(result)
    assert_frame_equal(
        printed(
            "recommend result --user u005 --user u001 -n 3 "
            "--rank-by rating --min-rating 3 --tag old"
        ),
        model.recommend(["u005", "u001"], 3, rank_by="rating", min_rating=3, tag="old"),
    )
    assert set(printed("recommend result --candidates pairs.csv")["item"]) <= {"i009", "i001"}


@pytest.mark.parametrize("line", ["recommend result -n 4", "predict result ratings.csv"])
def test_blocks_change_no_byte_and_a_failure_leaves_the_earlier_file(result, monkeypatch, line):
    def outputs():
        piped = [command(f"{line} {form}").stdout for form in ("", "--json", "--json --out o.csv")]
        command(f"{line} --out o.parquet")
        return piped, Path("o.csv").read_bytes(), pl.read_parquet("o.parquet").rows()

    whole = outputs()
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 150)
    monkeypatch.setattr(writing, "_SLICE_ROWS", 100)
    assert len(whole[2]) > 300
    assert outputs() == whole

    def fill_the_disk(rows, header):
        if header:
            return b"the first rows"
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writing, "csv_bytes", fill_the_disk)
    before = set(Path().iterdir())
    assert [command(f"{line} {form}").exit_code for form in ("", "--out o.csv")] == [2, 2]
    assert (set(Path().iterdir()), Path("o.csv").read_bytes()) == (before, whole[1])


def test_empty_lists_keep_their_columns(result):
    line = "recommend result --min-rating 99"
    assert command(line).stdout == "user,rank,item,prediction,source,name\n"
    assert command(f"{line} --json --out o.parquet").stdout == "[]\n"
    assert pl.read_parquet("o.parquet").shape == (0, 6)


def test_predict_says_what_it_guessed(result):
    assert "'team' was taken as the item" in command("predict result users.csv").stderr


@pytest.mark.parametrize("name", ["recommend", "similar"])
def test_the_notes_on_further_items_are_shown(result, name):
    Path("new.csv").write_text("item,name\ni001,One\ni001,Another\n")
    assert "1 item(s) have rows that disagree" in command(f"{name} result --items new.csv").stderr


def test_ids_that_were_floats_are_written_alike_by_every_command(tmp_path):
    ratings = tables()["ratings"].with_columns(pl.col("item").str.tail(-1).cast(pl.Float64))
    equirec.FairRecommender(group="50-50").fit(ratings).save(tmp_path)
    for name in ("recommend", "similar"):
        assert printed(f"{name} {tmp_path}")["item"].dtype == pl.Int64


def test_a_pipe_with_a_narrow_code_page_takes_any_name(result):
    tables()["users"].with_columns(pl.col("team").replace("a", "女")).write_csv("users.csv")
    tables()["items"].with_columns(name=pl.lit("歌")).write_csv("items.csv")
    runner = CliRunner(charset="cp1252")
    assert "\\u5973" in runner.invoke(main, RUN).stdout
    assert (
        json.loads(runner.invoke(main, "recommend result --json").stdout_bytes)[0]["name"] == "歌"
    )


def test_names_cannot_start_a_formula(result):
    tables()["items"].with_columns(name=pl.lit("=1+1")).write_csv("items.csv")
    command(RUN)
    assert set(pl.read_csv(result / "recommendations.csv")["name"]) == {"'=1+1"}


def test_a_class_of_your_own_runs_only_when_named(result):
    own = "--recommender tests.examples:ItemMeans"
    assert command(f"{RUN} {own}").exit_code == 0
    assert own in command("predict result pairs.csv").stderr
    mean = tables()["ratings"].filter(item="i009")["rating"].mean()
    assert printed(f"predict result pairs.csv {own}")["base"][0] == pytest.approx(mean)


@pytest.mark.parametrize(
    ("ratings", "line", "cause"),
    [
        (None, RUN.replace("ratings.csv", "absent.csv"), "absent.csv"),
        ("", RUN, "empty"),
        ("user,item,price\nu001,i001,3\n", RUN, "--rating-column"),
        ("user,item,rating\nu001,i001,4\nu002,i001,good\n", RUN, "good"),
        (None, f"{RUN} --scale 1:4", "scale"),
        (None, f"{RUN} --group nation", "nation"),
        (None, f"{RUN} --recommender svd", "svd"),
        (None, f"{RUN} --method perturb -k 0", "k must"),
        (None, RUN.replace("--out result", "--out users.csv/result"), "is a file"),
        (None, RUN.replace("--items items.csv", "--recommender content"), "--items"),
        (None, "predict absent pairs.csv", "holds no model"),
        (None, "predict result pairs.csv --out pairs.csv", "overwrite"),
        (None, "recommend result --out result/model.zip", "overwrite"),
        (None, "recommend result --out lists.xlsx", ".csv or .parquet"),
        (None, "recommend result --tag lod", "No item has the tag 'lod'. Did you mean 'loud'?"),
        (None, "recommend result -n 0", "n must"),
        (None, "recommend result --user Jo\udce3o", "not utf-8 text"),
        (None, f"{RUN} --encoding punycode", "--encoding"),
        (
            "user,item,rating,time"
            + "".join(f"\nu{n // 2:03},i00{n % 2},{n % 5},{n}" for n in range(40)),
            f"{RUN} --split time",
            "no user has enough",
        ),
        (None, "demo --out .", "overwritten"),
    ],
)
def test_a_mistake_exits_with_2_and_changes_nothing(result, ratings, line, cause):
    before = files(result)
    if ratings is not None:
        (result.parent / "ratings.csv").write_text(ratings)
    failed = command(line)
    assert (failed.exit_code, failed.stdout) == (2, "")
    assert cause in failed.stderr
    assert files(result) == before


def test_the_demos_files_feed_adjust_predict_and_recommend(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "synthetic" in command("demo --out .").stdout.lower()
    assert json.loads(command("demo --out . --json").stdout)["verdict"] == "reduced"
    inputs = "--users users.csv --ratings ratings.csv --items items.csv"
    adjusted = command(f"adjust predictions.csv {inputs} --group gender --out repair --json")
    assert json.loads(adjusted.stdout)["verdict"] == "reduced"
    repaired = printed("predict repair candidates.csv")
    assert repaired["base"].equals(pl.read_csv("candidates.csv")["prediction"])
    assert (
        printed("recommend repair --candidates candidates.csv -n 2")["rank"].to_list() == [1, 2] * 3
    )
    assert "prediction" in command("predict repair pairs.csv").stderr


def test_help_imports_nothing_heavy():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "equirec", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert all(name in shown.stdout for name in COMMANDS)
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert not imported & {"numpy", "numba", "polars", "fastapi", "rich"}
