import pytest

from equirec import load
from tests.reading.support import file, refusal, triples

ROWS = [("ann", "1", 5), ("ann", "3", 0), ("bo", "2", 2.5), ("bo", "3", 1)]


@pytest.mark.parametrize(
    "content",
    [
        "user,1,2,3\nann,5,,0\nbo,,2.5,1\n",
        ",1,2,3\nann,5,,0\nbo,,2.5,1\n",
        "Survey\n\nuser/item;1;2;3\nann;5;;0\n;;;\nbo;;2,5;1\n",
        "user,1,2,3,Average\nann,5,,0,2.5\nbo,,2.5,1,1.75\nMean,5,2.5,0.5,2\n",
        "user,1,2,3,,Remarks\nann,5,,0,,late\nbo,,2.5,1,,\n",
        "item,ann,bo,cy\n1,5,,\n2,,2.5,\n3,0,1,\n",
    ],
)
def test_a_sheet_gives_the_same_as_a_long_table(content):
    data = load(file(content))
    assert triples(data) == ROWS
    assert "was read as a sheet" in data.notes[-1]


def test_the_layout_can_be_declared():
    content = file("who,Tea,Coffee\nann,1,2\n")
    assert triples(load(content, layout="matrix")) == [("ann", "Coffee", 2), ("ann", "Tea", 1)]
    assert "--layout matrix" in refusal(content)


def test_a_fault_names_the_cell():
    content = file("user,a,b,c\n1,5,4,3\n2,1,two,3\n")
    assert "line 3, column 'b': the rating 'two'" in refusal(content)


def test_zero_can_be_declared_not_rated():
    data = load(file("user,a,b,c\n1,5,0,3\n"), missing={"rating": 0})
    assert triples(data) == [("1", "a", 5), ("1", "c", 3)]


@pytest.mark.parametrize(
    "content",
    [
        "user,dish,points,day\n1,7,3,100\n1,8,4,101\n",
        "user,age,height,income\n1,30,170,52000\n2,41,182,61000\n",
    ],
)
def test_other_tables_of_numbers_are_not_taken_for_sheets(content):
    assert "--rating-column" in refusal(file(content))


def test_the_books_workbook(real_data):
    data = load(next((real_data / "songs").glob("*.xlsx")))
    assert (len(data.user_ids), len(data.item_ids), len(data.ratings)) == (59, 10, 590)
    assert (data.scale.low, data.scale.high) == (0, 5)
    assert triples(data)[0] == ("4", "ITEM 1", 5)
