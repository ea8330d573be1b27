"""Data as people really have it, through every command and call that reads any."""

import io
import json
import re
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import equirec
from equirec.cli import main
from tests.examples import tables

USERS = {"u000": "007", "u001": "7", "u002": "NA", "u003": "1" * 20, "u004": "João", "u005": "=1+1"}
ITEMS = {"i000": "034545104X", "i001": "<script>"}
GROUPLESS = {"u100": "", "u101": "?", "u102": "N/A", "u103": "-1"}
LOCAL_HEADERS = {"user": "usuário", "item": "música", "rating": "nota"}

FILES = "--users users.csv --items items.csv --json"
COMMANDS = {
    "run": f"run ratings.csv --feedback judged.csv --out out --recommender weighted {FILES}",
    "adjust": f"adjust judged.csv --ratings ratings.csv --out out {FILES}",
    "audit": f"audit judged.csv --ratings ratings.csv {FILES}",
    "reproduce": f"reproduce --ratings ratings.csv --feedback judged.csv -k 3 {FILES}",
}
DOORS = [*COMMANDS, *(f"equirec.{name}" for name in COMMANDS)]
REPORTING = [door for door in DOORS if "reproduce" not in door]


def command(line):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    if result.exit_code:
        assert (result.exit_code, result.stdout) == (2, "")
        raise equirec.InputError(result.stderr)
    return result.stdout


def through(door, group="team", scale=None, missing=None):
    """The JSON document that a command or call makes of the files in the current folder."""
    if door in COMMANDS:
        options = [f"--scale={scale}"] * bool(scale) + [f"--missing team={missing}"] * bool(missing)
        return json.loads(command(" ".join([COMMANDS[door], "--group", group, *options])))
    given = {name: f"{name}.csv" for name in ("ratings", "users", "items")}
    given |= {"scale": scale, "missing": missing and {"team": missing}}
    if door == "equirec.audit":
        return equirec.audit("judged.csv", group=group, **given).to_dict()
    if door == "equirec.adjust":
        return equirec.adjust("judged.csv", group=group, **given).report.to_dict()
    data = equirec.load(feedback="judged.csv", **given)
    if door == "equirec.run":
        return equirec.FairRecommender("weighted", group=group).fit(data).report.to_dict()
    return equirec.reproduce(data, groups=group, k=3).to_dict()


def figures(document):
    return document.get("held_out") or document.get("groupings") or document["tables"]


def block(document):
    return figures(document).get("fair") or figures(document)["team"]


def save(given, **changes):
    for name, table in (given | changes).items():
        table.write_csv(f"{name}.csv")


@pytest.fixture
def clean(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = tables()
    ratings = given["ratings"].with_columns(
        pl.col("user").replace(USERS), pl.col("item").replace(ITEMS), pl.col("rating") / 2 - 1
    )
    judged = ratings.gather_every(3).drop("timestamp")
    given = {
        "ratings": ratings.join(judged, ["user", "item"], "anti", maintain_order="left"),
        "judged": judged.with_columns(prediction=pl.col("rating").mean().over("item").round(2)),
        "users": given["users"].with_columns(pl.col("user").replace(USERS)),
        "items": given["items"].with_columns(pl.col("item").replace(ITEMS), name=pl.lit("=1+1")),
    }
    save(given)
    return given


@pytest.mark.parametrize("door", DOORS)
def test_messy_files_give_the_result_of_clean_ones(clean, door, monkeypatch):
    ratings, users = clean["ratings"], clean["users"]
    save(clean, users=users.filter(~pl.col("user").is_in(list(GROUPLESS))))
    expected = through(door)

    outdated = ratings.head(9).with_columns(rating=0.0, timestamp=pl.col("timestamp") - 1)
    leaked = clean["judged"].head(5).drop("prediction")
    messy = pl.concat([ratings.reverse(), outdated, leaked], how="diagonal")
    messy = messy.select("rating", pl.lit("x").alias("extra"), "item", "timestamp", "user")
    text = messy.rename(LOCAL_HEADERS).write_csv(separator=";", decimal_comma=True)
    Path("ratings.csv").write_bytes(f"Notas\n\n{text};;;;\n".replace("\n", "\r\n").encode("cp1252"))
    text = clean["judged"].reverse().write_csv(separator="\t")
    Path("judged.csv").write_bytes(text.encode("utf-16"))
    team = pl.col("user").replace_strict(
        GROUPLESS | {"7": " A ", "007": "B"}, default=pl.col("team")
    )
    users.select(team=team, userId=pl.col("user")).write_csv("users.csv", include_bom=True)
    clean["items"].with_columns(pl.col("tags").str.split("|")).explode("tags").write_csv(
        "items.csv"
    )
    monkeypatch.setenv("EQUIREC_THREADS", "3")

    found = through(door, missing=-1)
    assert figures(found) == figures(expected)
    for note in ("9 duplicate", "5 rating(s) are also in", "4 of 120 users have no value"):
        assert note in " ".join(found["notes"])


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize(
    ("file", "content", "options", "message"),
    [
        *(
            (file, f"user,item,rating,prediction\n7,i002,1,1\nNA,i003,{value},1", scale, message)
            for file in ("ratings", "judged")
            for value, scale in (("good", {}), ("NaN", {}), ("inf", {}), ("9", {"scale": "-1:2"}))
            for message in [rf"{file}\.csv, line 3: the rating '?{value}"]
        ),
        ("ratings", "", {}, "ratings.csv is empty"),
        ("ratings", "user,item,rating,rating\n7,i002,1,2", {}, "each be the rating"),
        ("users", "user,team\nx1,a\nx2,b", {}, "'x1', 'x2', against '007', '7'"),
        ("users", "user,team\n7,a\nNA,A", {}, "only one group"),
        ("users", "user,team\n7,a\nNA,b", {"group": "taem"}, "no column 'taem'.*team"),
        ("users", "user,team" + "".join(f"\nu0{n},{n}" for n in range(10, 99)), {}, "team:32,"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_data_is_refused_with_its_cause(clean, door, file, content, options, message):
    Path(f"{file}.csv").write_text(content)
    with pytest.raises(equirec.InputError, match=message):
        through(door, **options)
    assert not Path("out").exists()


@pytest.mark.parametrize("door", REPORTING)
def test_rescaled_ratings_give_the_same_result_rescaled(clean, door):
    expected = block(through(door))
    wide = pl.col("^(rating|prediction)$") * 50 + 25
    save(clean, **{name: clean[name].with_columns(wide) for name in ("ratings", "judged")})
    found = block(through(door))
    assert found["rmse"] == pytest.approx(50 * expected["rmse"], rel=1e-3)
    assert found["r_grp"] == pytest.approx(50**4 * expected["r_grp"], rel=1e-2)


@pytest.mark.parametrize("door", REPORTING)
def test_small_groups_stay_and_are_marked(clean, door):
    team = pl.col("user").replace_strict(
        {"7": "two", "NA": "two", "007": "none"}, default=pl.col("team")
    )
    judged = clean["judged"].filter(pl.col("user") != "007")
    save(clean, users=clean["users"].with_columns(team=team), judged=judged)
    groups = block(through(door))["groups"]
    assert [name for name in groups if not groups[name]["enough_data"]] == ["none", "two"]
    assert (groups["none"]["loss"], groups["two"]["loss_interval"]) == (None, None)


@pytest.mark.parametrize("door", ["run", "adjust"])
def test_ids_and_names_come_back_as_text(clean, door):
    def printed(line):
        table = pl.read_csv(io.StringIO(command(line)), infer_schema=False)
        assert "=1+1" not in table["user"]
        return table.with_columns(pl.col("user").replace("'=1+1", "=1+1"))

    save(clean, users=clean["users"].with_columns(pl.col("team").replace("a", "<script>")))
    through(door)
    assert not re.search("<script", Path("out/report.html").read_text(encoding="utf-8"))
    users = pl.DataFrame({"user": [*USERS.values(), "stranger"], "prediction": 1})
    pairs = users.join(clean["items"].select("item"), how="cross")
    pairs.write_csv("pairs.csv", separator=";")

    predicted = printed("predict out pairs.csv")
    assert predicted.select("user", "item").equals(pairs.select("user", "item"))
    assert set(predicted.filter(source="fallback")["user"]) == {"stranger"}
    rated = pl.concat(clean[name].select("user", "item") for name in ("ratings", "judged"))
    unrated = pairs.select("user", "item").join(rated, ["user", "item"], "anti")
    lists = printed("recommend out --candidates pairs.csv -n 999")
    assert sorted(lists.select("user", "item").rows()) == sorted(unrated.rows())
    assert set(lists["name"]) == {"'=1+1"}


@pytest.mark.parametrize("door", ["run", "reproduce", "equirec.run", "equirec.reproduce"])
def test_a_recommender_that_cannot_do_the_job_is_refused(clean, door, monkeypatch):
    if "run" in door:
        save(clean, items=clean["items"].drop("tags"))
        with pytest.raises(equirec.InputError, match=r"--items|`items`"):
            through(door)
    save(clean)
    monkeypatch.setattr("equirec.models.ratings.book.neighbours.MAX_STEPS", 100)
    with pytest.raises(equirec.InputError, match=r"would take about \d+ minutes"):
        through(door)
