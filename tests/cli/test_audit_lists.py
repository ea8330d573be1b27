import json
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from equirec.cli import main
from tests.model.list_cases import planted

TABLES = planted(400, chances=(0.15, 0.3))
WHOLE = "lists.csv --feedback feedback.csv --history history.csv --users users.csv"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in TABLES.items():
        table.write_csv(f"{name}.csv")
    TABLES["lists"].filter(pl.col("rank") <= 3).write_csv("short.csv")
    Path("p.csv").write_text("user,item,rating,prediction\n1,1,4,3.5\n2,1,2,2.5\n1,2,5,4\n")


def run(arguments, command="audit-lists"):
    return CliRunner().invoke(main, f"{command} {arguments}")


def test_the_report_and_the_tables_are_written():
    tables = "--by-user u.parquet --by-provider i.csv"
    result = run(f"{WHOLE} --group team 50-50 --title May --out audit --json {tables}")
    document = json.loads(result.stdout)
    assert document == json.loads(Path("audit/report.json").read_text())
    assert [*document["groupings"]] == ["team", "50-50"]
    assert "Audit of lists: May" in Path("audit/report.html").read_text()
    assert pl.read_parquet("u.parquet")["ndcg"].mean() == pytest.approx(document["all"]["ndcg"])
    shortfall = pl.read_csv("i.csv")["shortfall"].sum()
    assert shortfall == pytest.approx(document["providers"]["shortfall"])


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (f"{WHOLE} --group team --fail-above 20", 1, '"a" is served worst'),
        (f"{WHOLE} --group team --fail-above 300 --fail-shortfall 50", 0, ""),
        ("lists.csv --history history.csv --fail-shortfall 1", 1, "the shortfall by item"),
        ("short.csv --feedback feedback.csv --baseline lists.csv --fail-worse 5", 1, "got worse"),
        (f"{WHOLE} --baseline short.csv --fail-worse 0", 0, ""),
        (f"{WHOLE} --fail-above 5", 2, "--fail-above needs --group"),
        (f"{WHOLE} --fail-worse 5", 2, "--baseline"),
        ("lists.csv --target equal --group 50-50 --fail-above 5", 2, "needs --feedback"),
        ("lists.csv --feedback feedback.csv --fail-shortfall 5", 2, "needs --providers"),
        (f"{WHOLE} --by-user users.csv", 2, "is an input"),
        (f"{WHOLE} --by-user t.csv --by-provider t.csv", 2, "both tables"),
    ],
)
def test_gates_and_mistakes(arguments, code, message):
    result = run(f"{arguments} --out audit")
    assert (result.exit_code, message in result.stderr) == (code, True), result.stderr
    assert Path("audit/report.json").exists() == (code < 2)


def test_each_audit_points_to_the_other():
    assert "audit-lists" in run("lists.csv --group 50-50", "audit").stderr
    result = run("p.csv --feedback feedback.csv")
    assert result.exit_code == 2
    assert "audit" in result.stderr.replace("audit-lists", "")
