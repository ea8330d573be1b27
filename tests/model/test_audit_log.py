"""`audit_lists` on a log of many lists for each user, small enough to work out by hand."""

import hashlib

import polars as pl
import pytest
from click.testing import CliRunner

import equirec
from equirec.cli import main

LOG = """user,timestamp,items
ana,2026-03-02 10:00,a|b
ana,2026-03-02 12:00,b|c
ana,2026-03-10 09:00,a|c
rui,2026-03-03 08:00,a|b
eva,2026-03-10 08:00,c|b
"""
CLICKS = """user,item,timestamp
ana,c,2026-01-01 00:00
rui,a,2026-01-01 00:00
ana,b,2026-03-02 13:00
ana,b,2026-03-02 13:01
ana,a,2026-03-02 13:00
ana,c,2026-03-05 00:00
eva,c,2026-03-11 07:59
"""


@pytest.fixture
def files(tmp_path):
    for name, text in (("log.csv", LOG), ("clicks.csv", CLICKS)):
        (tmp_path / name).write_text(text)
    return tmp_path / "log.csv", tmp_path / "clicks.csv"


def test_each_user_counts_once_by_the_clicks_on_their_own_lists(files):
    report = equirec.audit_lists(files[0], feedback=files[1], period="week")
    assert report.by_user()["user", "lists", "clicks"].rows() == [
        ("ana", 3, 2),
        ("eva", 1, 1),
        ("rui", 1, 0),
    ]
    assert report["all"]["precision"] == pytest.approx((2 / 6 + 1 / 2 + 0) / 3)
    weeks = [(each["start"], each["lists"], each["clicks"]) for each in report["periods"]]
    assert weeks == [("2026-03-02", 3, 2), ("2026-03-09", 2, 1)]
    shares = dict(report.by_provider()["provider", "share"].rows())
    assert shares["a"] == pytest.approx(3 / (5 * (1 + 0.6309298)))
    assert report["providers"]["shortfall"] == pytest.approx(1 - shares["a"] - shares["c"])
    assert equirec.audit_lists(files[0], feedback=files[1], n=1)["clicks"] == 3
    assert "2026-03-02 to 2026-03-10" in report.to_html()


def test_a_report_says_what_it_covers_and_which_files_it_read(files, tmp_path):
    arguments = ["audit-lists", files[0], "--feedback", files[1], "--period", "month"]
    done = CliRunner().invoke(main, [*map(str, arguments), "--out", str(tmp_path / "out")])
    assert done.exit_code == 0, done.output
    assert "2026-01-01 to 2026-03-11" in done.output
    for file in files:
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        assert f'"{file.name}": "{digest}"' in (tmp_path / "out" / "report.json").read_text()
        assert digest in (tmp_path / "out" / "report.html").read_text()


def test_a_log_with_a_column_of_clicks_is_its_own_feedback():
    rows = [
        (u, i, i, 1_700_000_000 + d, int(i == 1 and d == u))
        for u in (0, 1)
        for d in (0, 1)
        for i in (1, 2)
    ]
    log = pl.DataFrame(rows, ["user", "item", "rank", "timestamp", "clicked"], orient="row")
    report = equirec.audit_lists(log, feedback=log)
    assert (report["lists"], report["all"]["precision"]) == (4, 0.25)


def test_times_on_the_rows_of_one_list_a_user_make_no_log():
    rows = [{"user": u, "item": i, "rank": i, "timestamp": 1.7e9 + i} for u in "ab" for i in (1, 2)]
    assert "periods" not in equirec.audit_lists(rows, target="equal")


def test_what_a_log_cannot_answer_is_refused(files):
    untimed = [{"user": "ana", "item": "a", "rank": 1}]
    for lists, options, said in (
        (untimed, {"period": "day"}, "needs the time of each list"),
        (files[0], {"feedback": [("ana", "a")]}, "needs a timestamp too"),
        (files[0], {"baseline": untimed}, "is not for a log"),
    ):
        with pytest.raises(equirec.InputError, match=said):
            equirec.audit_lists(lists, **options)


def test_a_gap_that_could_not_be_tested_is_not_called_undetected(files):
    users = {"user": ["ana", "rui", "eva"], "plan": ["free", "free", "paid"]}
    report = equirec.audit_lists(files[0], feedback=files[1], users=users, group="plan")
    tile = report.page().headlines[1]
    assert (tile.label, tile.value, tile.detail) == ("Gap by plan", "unknown", "too little data")
