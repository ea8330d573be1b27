import json
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

from equirec.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Team =A is off by 0.6 and team B by 0.5: a gap of 20%."""
    monkeypatch.chdir(tmp_path)
    rows = [f"{u:03},{i},{i},{i + (0.6 if u < 10 else 0.5)}" for u in range(20) for i in (1, 2, 3)]
    Path("p.csv").write_text("\n".join(["user,item,rating,prediction", *rows]))
    teams = [f"{user:03},{'=A' if user < 10 else 'B'}" for user in range(20)]
    Path("u.csv").write_text("\n".join(["user,team", *teams]))


def audit(options):
    return CliRunner().invoke(main, f"audit p.csv --users u.csv {options}")


@pytest.mark.parametrize(
    "arguments",
    [
        "p.csv --group team --group 50-50 --users u.csv",
        "p.csv --group team 50-50 --users u.csv",
        "--users u.csv --group team --group 50-50 p.csv",
    ],
)
def test_several_groupings(arguments):
    result = CliRunner().invoke(main, f"audit {arguments} --json")
    verdicts = {spec: b["verdict"] for spec, b in json.loads(result.stdout)["groupings"].items()}
    assert verdicts == {"team": "gap", "50-50": "no_detectable_gap"}


@pytest.mark.parametrize(("limit", "code"), [(19.9, 1), (20.1, 0)])
def test_the_gate_still_writes_the_report(limit, code):
    result = audit(f"--group team --fail-above {limit} --json --out out")
    assert result.exit_code == code
    assert ("the gap by team is 20.0%" in result.stderr) == bool(code)
    assert json.loads(result.stdout) == json.loads(Path("out/report.json").read_text())
    assert "20.0%" in Path("out/report.html").read_text(encoding="utf-8")


def test_user_losses_keep_ids_and_start_no_formula():
    assert audit("--group team --user-losses losses.csv").stdout.startswith("The predictions serve")
    row = pl.read_csv("losses.csv", infer_schema=False).row(7, named=True)
    assert (row["user"], row["group:team"]) == ("007", "'=A")
    assert float(row["loss"]) == pytest.approx(0.36)
    audit("--group team --user-losses losses.parquet")
    assert pl.read_parquet("losses.parquet")["group:team"][7] == "=A"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--group height --out out", "no column 'height'"),
        ("--group team --fail-above nan --out out", "must be a number"),
        ("--group team --ratings gone.csv --out out", "gone.csv"),
        ("--group team --user-losses p.csv", "is an input"),
        ("--group team --out model", "holds the result of 'equirec run'"),
    ],
)
def test_a_mistake_exits_with_2_and_loses_nothing(options, message):
    for folder, command in (("out", "audit"), ("model", "run")):
        Path(folder).mkdir()
        Path(folder, "report.json").write_text(json.dumps({"command": command}))
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    result = audit(options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
