import json
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from equirec import FairRecommender, load
from equirec.cli import main
from equirec.data.sample import synthetic
from equirec.study.reproduction import reproduce

QUICK = ["-k", "5", "--repetitions", "2"]


@pytest.fixture(scope="module")
def study(workbook_file):
    return reproduce(workbook=workbook_file)


@pytest.fixture(scope="module")
def tables():
    return synthetic(4000, 120, 80, 0)


def command(*arguments):
    return CliRunner().invoke(main, ["reproduce", *map(str, arguments)])


def test_the_authors_predictions_and_measures_are_matched(study):
    assert study.measures["same_predictions"].to_list() == [118] * 5
    for row in study.measures.iter_rows(named=True):
        for name in ("r_pol", "r_indv", "r_grp"):
            assert row[name] == pytest.approx(row[f"authors_{name}"], abs=1e-9)


def test_on_50_50_every_row_closes_the_gap_in_sample(study):
    rows = study.tables.filter(group="50-50", objective="fairness")
    assert len(rows) == 15
    assert rows["r_grp_change"].max() <= -99.99
    assert np.all(rows.filter(k=100)["rmse_change"].to_numpy() <= [-25, -48, -24.5])


def test_the_books_starting_rmse_is_ours_over_120_ratings(study):
    rows = study.tables.filter(group="50-50")
    assert np.allclose(rows["rmse_base"] * np.sqrt(118 / 120), rows["book_rmse_base"], 0, 1e-5)


def test_tables_summarise_the_runs(study):
    assert (len(study.tables), len(study.runs)) == (60, 600)
    wanted = {"group": "95-5", "recommender": "content", "objective": "accuracy", "k": 25}
    row, runs = study.tables.filter(**wanted).row(0, named=True), study.runs.filter(**wanted)
    r_grp = runs["r_grp"].to_numpy()
    assert len(set(r_grp)) == 10
    assert (row["r_grp_mean"], row["r_grp_sd"]) == pytest.approx((r_grp.mean(), r_grp.std()))
    assert row["r_grp_change"] == pytest.approx(100 * (r_grp.mean() / runs["r_grp_base"][0] - 1))
    assert (row["book_table"], row["book_r_grp_mean"]) == (5, 0.046747)


def test_every_form_shows_the_book_beside_ours_and_held_out_figures(study, tmp_path):
    study.save(tmp_path)
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    for form in (page, str(study)):
        assert all(f"Table {number}. " in form for number in range(1, 7))
        assert all(words in form for words in ("-38.15%", "On held-out ratings", "Massolari"))
        assert form.index("Table 1. ") < form.index("Compare the changes") < form.index("Table 2. ")
    assert page.count("<figure") == 2
    for number in (7, 8):
        chart = ElementTree.parse(tmp_path / f"figure-{number}.svg").getroot()
        assert {"book", "fairness", "accuracy", "cascade"} <= set(chart.itertext())
    for name in ("tables", "runs", "measures", "halves"):
        assert pl.read_csv(tmp_path / f"{name}.csv").equals(getattr(study, name))


def test_the_book_stands_only_beside_what_it_ran(workbook_file):
    arguments = ["--data", workbook_file, "--repetitions", 1, "-k", 10, "-k", 7, "--group", "50-50"]
    document = json.loads(command(*arguments, "--group", "user", "--json").stdout)
    beside = {(row["group"], row["k"]) for row in document["tables"] if row["book_table"]}
    assert beside == {("50-50", 10)}
    corrected = command(*arguments, "--corrected", "--recommender", "als")
    assert corrected.exit_code == 0
    assert "In the book" not in corrected.stdout


@pytest.mark.parametrize("with_feedback", [False, True])
@pytest.mark.parametrize("group", ["80-20", "user"])
def test_on_own_data_the_first_repetition_is_a_run(tables, group, with_feedback):
    ratings, feedback = tables["ratings"], None
    if with_feedback:
        ratings, feedback = ratings.gather_every(2), ratings.gather_every(2, offset=1)
    data, settings = load(ratings, feedback=feedback), {"k": 8, "seed": 3}
    runs = reproduce(data, recommenders="baseline", groups=group, repetitions=2, **settings).runs
    row = runs.filter(objective="fairness", repetition=1).row(0, named=True)
    report = FairRecommender("baseline", group=group, method="perturb", **settings).fit(data).report
    for prefix, sample in (("", "in_sample"), ("held_out_", "held_out")):
        for ending, variant in (("_base", "base"), ("", "fair")):
            for name in ("r_grp", "rmse"):
                assert row[prefix + name + ending] == pytest.approx(report[sample][variant][name])


def test_the_thread_count_and_row_order_change_nothing(tables, monkeypatch):
    results = []
    for threads, ratings in (("1", tables["ratings"]), ("3", tables["ratings"].reverse())):
        monkeypatch.setenv("EQUIREC_THREADS", threads)
        results.append(reproduce(ratings, k=[3, 9], repetitions=4).to_dict())
    assert results[0] == results[1]
    assert "content and cascade were left out" in " ".join(results[0]["notes"])


def test_the_command_on_own_files_keeps_their_text_as_text(tables, tmp_path):
    column = "=<b>team"
    users = tables["ratings"].select("user").unique().sort("user").with_row_index(column)
    users.with_columns(pl.col(column) % 2).write_csv(tmp_path / "users.csv")
    tables["ratings"].write_csv(tmp_path / "ratings.csv")
    files = ["--ratings", tmp_path / "ratings.csv", "--users", tmp_path / "users.csv"]
    result = command(*files, "--group", column, *QUICK, "--out", tmp_path)
    assert "Held-out R_grp" in result.stdout
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    assert ("<b>team" in page, "&lt;b&gt;team" in page) == (False, True)
    assert pl.read_csv(tmp_path / "tables.csv")["group"][0] == f"'{column}"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-k", 0], "k must be a number from 1"),
        (["--repetitions", 0], "repetitions must be a number from 1"),
        (["--recommender", "svd"], "no recommender 'svd'"),
        (["--recommender", "als"], "--corrected"),
        (["--group", "gender"], "gender"),
        (["--ratings", "ratings.csv"], "not both"),
        (["--items", "items.csv"], "need --ratings"),
        (["--split", "time"], "no timestamps"),
    ],
)
def test_a_mistake_exits_with_2_and_writes_nothing(workbook_file, tmp_path, arguments, message):
    result = command("--data", workbook_file, *arguments, "--out", tmp_path / "study")
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (tmp_path / "study").exists()


def test_a_group_with_no_held_out_rating_gives_no_r_grp(real_data):
    """With eight ratings each, the most active users are those who had none held out."""
    study = reproduce(real_data / "songs" / "ratings.csv", groups="95-5", k=3, repetitions=1)
    assert study.tables["held_out_r_grp_mean"].is_null().all()
    assert "too little data" in str(study)
    assert "R_grp could not be compared" in study.to_html()
