import numpy as np
import polars as pl
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from equirec import load, sample
from equirec.data.sample import synthetic
from equirec.groups.forming import form_groups
from tests.reading.support import refusal


@pytest.fixture(scope="module")
def music():
    return sample()


def people(counts=None, ids=None, **attributes):
    """Users with these attributes, who rate `counts` items each."""
    size = len(counts or ids or next(iter(attributes.values())))
    ids = ids or list(range(1, size + 1))
    rows = [(u, i, i % 5) for u, n in zip(ids, counts or [2] * size, strict=True) for i in range(n)]
    return load(rows, {"user": ids, **attributes}, scale=(0, 4))


def grouped(spec, data):
    return form_groups(spec, data, data.ratings)


def labels(groups):
    return [groups.names[code] if code >= 0 else None for code in groups.codes]


def test_spellings_of_a_value_are_one_group():
    groups = grouped(" Gender", people(gender=["F", "f", " F ", "M", "", "?", "N/A"]))
    assert labels(groups) == ["F", "F", "F", "M", None, None, None]
    assert "3 of 7 users have no value" in groups.notes[0]
    assert groups.codes.dtype == np.int32
    assert [groups.place("new", {"GENDER": v}, []) for v in (" f", "M", "X", "")] == [0, 1, -1, -1]
    assert groups.place("new", {}, []) == -1


def test_numeric_values_are_in_numeric_order():
    assert grouped("age", people(age=[18, 1, 2.5, 100, -3])).names == (
        "-3",
        "1",
        "2.5",
        "18",
        "100",
    )


def test_cut_points():
    groups = grouped("age:18,35,50,99", people(age=[17.9, 18, "34,5", 35, 50, None]))
    young = "18 to under 35"
    assert labels(groups) == ["under 18", young, young, "35 to under 50", "50 to under 99", None]
    assert "No age is 99 and over" in groups.notes[0]
    assert [groups.place("new", {"age": v}, []) for v in ("35", 3, "old", 100)] == [2, 0, -1, -1]


def test_cut_points_with_thousands():
    clear = people(income=["1.200,50", "2 500", "1,200,000", "900"])
    assert grouped("income:1000", clear).codes.tolist() == [1, 1, 1, 0]
    doubtful = people(income=["52,000", "18,500"])
    assert "decimals or thousands" in refusal("income:30000", doubtful, reader=grouped)


def test_intersections_hold_the_combinations_that_occur():
    groups = grouped("sex+age:30", people(sex=["M", "F", "F", "M", None], age=[20, 20, 40, 25, 20]))
    assert labels(groups) == ["M+under 30", "F+under 30", "F+30 and over", "M+under 30", None]
    assert groups.place("new", {"sex": "f", "age": "33"}, []) == 1
    assert groups.place("new", {"sex": "M", "age": "33"}, []) == -1


def test_odd_against_even():
    groups = grouped("50-50", people(ids=["2", "4", "007", "1" * 25]))
    assert labels(groups) == ["even", "even", "odd", "odd"]
    assert [groups.place(user, {}, []) for user in ("11", "12", "x")] == [0, 1, -1]
    assert grouped("50-50", people(ids=["a", "c", "b"])).codes.tolist() == [0, 1, 0]


def test_the_most_active_with_ties_broken_by_id():
    groups = grouped("80-20", people(counts=[2, 5, 9, 5, 5, 1, 1, 1, 1, 1]))
    assert groups.codes.tolist() == [0, 1, 1, 0, 0, 0, 0, 0, 0, 0]
    assert "3 users tie at 5 ratings" in groups.notes[0]
    assert [groups.place("new", {}, np.ones(count)) for count in (4, 5)] == [0, 1]


def test_activity_comes_from_the_seen_ratings_alone():
    data = people(counts=[9, 3, 2, 2])
    seen = data.ratings.take((data.ratings.users > 0) | (data.ratings.items == 0))
    assert form_groups("75-25", data, seen).codes.tolist() == [0, 1, 0, 0]


def test_clusters_are_wards(music):
    values = np.split(music.ratings.values, music.ratings.by_user.starts[1:-1])
    habits = np.array([(np.log(len(own)), own.mean(), own.std()) for own in values])
    expected = fcluster(linkage((habits - habits.mean(0)) / habits.std(0), "ward"), 4, "maxclust")
    groups = grouped("clusters:4", music)
    assert len(set(zip(groups.codes, expected, strict=True))) == len(groups.names) == 4
    placed = np.array([groups.place("new", {}, own) for own in values])
    assert np.mean(placed == groups.codes) > 0.75
    assert groups.place("new", {}, np.empty(0)) == -1


def test_past_5000_users_everyone_joins_the_nearest_centroid():
    data = load(synthetic(60_000, 5_100, 300)["ratings"])
    groups = grouped("clusters:3", data)
    values = np.split(data.ratings.values, data.ratings.by_user.starts[1:-1])
    assert [groups.place("new", {}, own) for own in values[:300]] == groups.codes[:300].tolist()


def test_groups_of_items(music):
    groups = grouped("item:decade", music)
    assert groups.of_items
    assert labels(groups) == music.item_attributes["decade"].to_list()


def test_forgetting_users_leaves_no_id():
    data, kept = people(ids=["ann", "bo", "cy"], sex=["F", "M", "F"]), np.array([True, False, True])
    assert labels(grouped("user", data).keep_users(kept)) == ["ann", "cy"]
    assert grouped("user", data).keep_users(kept).names == ("ann", "cy")
    assert labels(grouped("sex", data).keep_users(kept)) == ["F", "F"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("sex", "no column 'sex' to group by. The users have the columns: gender, age"),
        ("gender+", "no column ''"),
        ("item:genre", "The items have the columns: name, decade, tags"),
        ("item:name", "nearly unique"),
        ("gender:1,2", "cannot be cut at numbers"),
        ("age:50,18", "rising numbers"),
        ("age:", "rising numbers"),
        ("age:200", "only one group, 'under 200'"),
        ("90-5", "add up to 100"),
        ("clusters:1", "from 2 to 100"),
        ("clusters", "clusters:4"),
    ],
)
def test_refusals(music, spec, words):
    assert words in refusal(spec, music, reader=grouped)


def test_nearly_unique_numbers_are_refused_with_cut_points():
    data = people(income=list(range(1000, 1101)))
    assert "--group income:1025,1050,1075" in refusal("income", data, reader=grouped)
    few = people(height=[150, 161, 172, 183, 194, 155, 166, 177, 188, 199, 150, 170])
    assert "nearly unique" in refusal("height", few, reader=grouped)


def test_users_without_ratings_make_no_group():
    ratings = pl.DataFrame({"user": [1, 2], "item": 1, "rating": [1, 2]})
    data = load(ratings, {"user": [1, 2, 3], "sex": ["F", "F", "M"]})
    assert "only one group, 'F'" in refusal("sex", data, reader=grouped)
    assert "--users" in refusal("sex", load(ratings), reader=grouped)
