"""`similar`, and `recommend` with sessions, rules and reasons."""

import io
import json

import polars as pl
import pytest
from click.testing import CliRunner

import equirec
from equirec.cli import main
from tests.shop import shop_events, shop_items


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    model = equirec.FairRecommender(providers="seller")
    model.fit(equirec.load(shop_events(300), items=shop_items()))
    model.save(folder := tmp_path_factory.mktemp("shop"))

    def command(line):
        name, _, rest = line.partition(" ")
        return CliRunner().invoke(main, f"{name} '{folder}' {rest}")

    return model, command


def table(result):
    assert result.exit_code == 0, result.output
    return pl.read_csv(io.StringIO(result.stdout))


def test_the_flags_are_the_rules_of_python(shop):
    model, command = shop
    flags = (
        "--where seller=S1 --where seller=S2 --where 'price<=30' --where brand!=B3 --cap brand=2"
    )
    found = table(
        command(f"recommend --user u1 {flags} --boost brand=B7:40 --pin 2=i1 --exclude i8")
    )
    expected = model.recommend(
        "u1",
        where={"seller": ["S1", "S2"], "price": {"max": 30}, "brand": {"not": "B3"}},
        cap={"brand": 2},
        boost=[{"where": {"brand": "B7"}, "by": 40}],
        pin={2: "i1"},
        exclude="i8",
    )
    assert found["item"].to_list() == expected["item"].to_list()
    assert found["item"][1] == "i1"


def test_a_session_needs_no_user_and_reasons_are_text_or_json(shop):
    line = "recommend --session i90 --session i5 --session what -n 1 --explain"
    result = shop[1](line)
    assert table(result).select("user", "item", "name").rows() == [(None, "i6", "Thing 6")]
    assert table(result)["because"][0].startswith("had i5; tags aisle 0")
    assert "does not know these items of the session: what" in result.stderr
    assert json.loads(shop[1](line + " --json").stdout)[0]["because"]["items"][0] == "i5"


def test_an_unknown_item_of_a_basket_is_named(shop):
    assert "these items of --like: what" in shop[1]("recommend --like i5 --like what").stderr


def test_newer_history_takes_its_own_words_for_types(shop, tmp_path):
    first, second = table(shop[1]("recommend --user u1 -n 2"))["item"]
    (log := tmp_path / "log.csv").write_text(
        f"user,item,event\nu1,{first},Kauf\nu1,{second},Retoure\n"
    )
    line = "recommend --user u1 --positive kauf --negative retoure"
    assert {first, second}.isdisjoint(table(shop[1](f"{line} --history '{log}'"))["item"])
    assert "name the types in --history" in shop[1](line).stderr


def test_a_reading_option_need_only_meet_one_of_the_files(shop, tmp_path):
    (items := tmp_path / "items.csv").write_text("ref,brand,price\nfresh,Z,-1\n")
    (log := tmp_path / "log.csv").write_text("user,thing\nnew,i5\n")
    line = f"recommend --user new --where brand=Z --items '{items}' --history '{log}'"
    line += " --item-column ref --item-column thing"
    assert table(shop[1](f"{line} --missing price=-1"))["item"].to_list() == ["fresh"]
    assert "'cost', which was not read" in shop[1](f"{line} --missing cost=-1").stderr
    assert "'sku'" in shop[1](f"{line} --item-column sku").stderr


def test_a_visitor_is_told_that_a_reranker_has_no_candidates_for_them(tmp_path):
    history = shop_events(60)
    equirec.rerank(equirec.Popular().fit(history).recommend(n=20), history=history).save(tmp_path)
    result = CliRunner().invoke(main, ["recommend", str(tmp_path), "--session", "i5"])
    assert "a visitor has none" in result.stderr


def test_similar_lists_what_python_does_also_for_a_new_item(shop, tmp_path):
    model, command = shop
    found = table(command("similar -n 3 --cap seller=1"))
    assert found.drop("score").equals(model.similar(n=3, cap={"seller": 1}).drop("score"))
    (tmp_path / "new.csv").write_text("item,tags,brand\nfresh,aisle 2|odd,B2\n")
    found = table(command(f"similar --item fresh --items '{tmp_path / 'new.csv'}'"))
    assert int(found["similar"][0][1:]) // 40 == 2
    assert len(table(command("recommend --user u1 --user u2 --like i5 -n 2"))) == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("recommend --cap seller", "NAME=COUNT"),
        ("recommend --where 'price<=cheap'", "NAME=VALUE"),
        ("recommend --cap seller=1 --cap seller=2", "twice"),
        ("recommend --boost brand=B1", "FACTOR"),
        ("similar --item nothing", "no item 'nothing'"),
    ],
)
def test_a_mistake_is_named(shop, line, message):
    result = shop[1](line)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_misspelt_value_is_refused_in_a_session_too(shop):
    result = shop[1]("recommend --session i5 --boost brand=B77:2")
    assert result.exit_code == 2
    assert "No item has the value 'B77'" in result.output
