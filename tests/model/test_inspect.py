import json

import pytest
from click.testing import CliRunner

import equirec
from equirec.cli import main

FILES = {
    "a.csv": "login,movie,stars,mood\n1,x,4,ok\n1,y,2,ok\n2,x,5,ok\n2,x,3,ok\n3,y,,ok\n4,z,1,ok\n",
    "b.csv": ",badge,gender\n0,1,F\n1,2,M\n2,9,M\n",
    "c.csv": "movie_id,title,genres,studio\nx,X,Drama,A\ny,Y,War|Drama,B\n",
    "d.csv": "user,item,rank\n1,z,1\n2,y,1\n2,z,2\n",
    "e.csv": "user,item,rating,prediction\n1,z,3,2.5\n2,y,4,\n4,x,1,1.5\n",
    "clicks.csv": "user,item\n1,x\n1,y\n2,x\n",
    "next-week.csv": "user,item\n1,z\n2,y\n",
    "recs.csv": "user,items\n1,z|y\n2,y\n",
    "sheet.csv": "user,x,y,z\n1,5,,3\n2,,4,1\n",
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)


def test_it_shows_roles_counts_matches_and_groupings():
    found = equirec.inspect("c.csv", "b.csv", "a.csv")
    ratings, users, _ = found.tables
    assert [column.role for column in ratings.columns] == ["user", "item", "rating", None]
    assert (ratings.rows, ratings.first_rows[0]) == (5, ("1", "x", "4", "ok"))
    assert users.columns[1].reason == "by ids that match the other tables"
    assert (found.users, found.items, found.scale) == (4, 3, (1, 4))
    assert [(m.table, m.ids, m.shared, m.other_ids) for m in found.matches] == [
        ("b.csv", 3, 2, 3),
        ("c.csv", 2, 2, 3),
    ]
    gender = found.groupings[0]
    assert (gender.spec, gender.sizes, gender.ungrouped) == ("gender", {"F": 1, "M": 1}, 1)
    assert "item:studio" in [grouping.spec for grouping in found.groupings]
    assert (found.counts["duplicates"], found.counts["unrated"]) == (1, 1)


@pytest.mark.parametrize(
    ("names", "kinds"),
    [
        ("c.csv", "items"),
        ("sheet.csv", "ratings"),
        ("clicks.csv next-week.csv", "interactions feedback"),
        ("e.csv a.csv", "predictions ratings"),
        ("d.csv recs.csv clicks.csv next-week.csv", "lists baseline history feedback"),
    ],
)
def test_it_tells_what_each_file_is_for(names, kinds):
    assert [table.kind for table in equirec.inspect(*names.split()).tables] == kinds.split()


def test_the_command_gives_the_same_as_text_and_as_json():
    found = equirec.inspect("a.csv", users="b.csv")
    text = CliRunner().invoke(main, "inspect a.csv --users b.csv").stdout
    assert text == f"{found}\n"
    assert all(words in text for words in ("a.csv: ratings, 5 row(s)", "F: 1, M: 1", "duplicate"))
    document = CliRunner().invoke(main, "inspect a.csv b.csv --json").stdout
    assert json.loads(document) == found.to_dict()


@pytest.mark.parametrize("names", ["", "c.csv c.csv", "d.csv e.csv"])
def test_tables_that_do_not_go_together_are_refused(names):
    with pytest.raises(equirec.InputError, match=r"(?i)inspect"):
        equirec.inspect(*names.split())
