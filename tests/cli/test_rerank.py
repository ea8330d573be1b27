import json
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from equirec.cli import main
from tests.model.rerank_cases import reranked, tables

RERANK = "rerank candidates.csv --history history.csv --out out"
RUN = "run history.csv --out out"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in tables().items():
        table.write_csv(f"{name}.csv")
    rating = pl.Series([1, 4, 2, 5, 3, 4, 5] * 1_000)
    tables()["history"].with_columns(rating=rating).write_csv("ratings.csv")


def command(line):
    return CliRunner().invoke(main, line)


def test_rerank_writes_what_the_library_makes_and_recommend_serves_it():
    more = "--feedback feedback.csv --users users.csv --items items.csv --providers seller"
    document = json.loads(command(f"{RERANK} {more} --group team --title May --json").stdout)
    assert document["held_out"] == reranked(group="team").report["held_out"]
    assert "Fair lists: May" in Path("out/report.html").read_text()
    lists = Path("out/recommendations.csv").read_text()
    assert lists.startswith("user,rank,item,score,source\n")
    assert command("recommend out").stdout == lists
    assert command("recommend out --candidates candidates.csv").stdout == lists

    Path("next.csv").write_text("user,item,rank\nnew,3,1\nnew,fresh,2\nnew,4,3\n")
    Path("since.csv").write_text("user,item\nnew,3\n")
    listed = json.loads(
        command("recommend out --candidates next.csv --history since.csv --json").stdout
    )
    assert {e["item"]: e["source"] for e in listed} == {"fresh": "fallback", "4": "model"}
    for line in ("predict out history.csv", "recommend out --min-rating 3"):
        assert "of interactions" in command(line).stderr


def test_recommend_reads_the_attributes_of_users_who_join():
    command(f"{RERANK} --users users.csv --group team")
    Path("since.csv").write_text("user,item\nnew,3\n")
    Path("joined.csv").write_text("user,team\nsomeone else,a\n")
    assert "--history" in command("recommend out --users joined.csv").stderr
    line = "recommend out --history since.csv --users joined.csv"
    assert "No user id in joined.csv matches since.csv" in command(line).stderr
    Path("joined.csv").write_text("user,team\nnew,a\n")
    assert command(line).exit_code == 0


def test_run_takes_ratings_as_interactions_when_told():
    result = command("run ratings.csv --implicit -n 5 --recommender item-knn --out out --json")
    assert json.loads(result.stdout)["options"]["recommender"] == "item-knn"
    assert pl.read_csv("out/recommendations.csv")["rank"].max() == 5
    assert command("recommend out").stdout == Path("out/recommendations.csv").read_text()


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        (f"{RERANK} --fail-shortfall 1", 1, "the shortfall by item"),
        (f"{RUN} --users users.csv --group team --fail-above 0", 1, "the gap by team"),
        (f"{RERANK} --group 50-50 --fail-above 5", 2, "--fail-above needs --feedback"),
        (f"{RERANK} --spend 5", 2, "--max-harm"),
        (f"{RUN} --fail-above 5", 2, "--fail-above needs --group"),
        (f"{RUN} --tolerance 5%", 2, "--tolerance belongs to ratings"),
        (f"{RUN} --recommender als", 2, "--recommender als belongs to ratings"),
        (f"{RUN} --recommender alss", 2, "no recommender 'alss'"),
        (f"{RUN} --split time", 2, "needs a timestamp"),
        ("run ratings.csv --out out", 2, "--group must say"),
        ("run ratings.csv --out out --group 50-50 -n 5", 2, "--implicit"),
    ],
)
def test_gates_and_mistakes(line, code, message):
    result = command(line)
    assert (result.exit_code, message in result.stderr) == (code, True), result.stderr
    assert Path("out/model.zip").exists() == (code < 2)
