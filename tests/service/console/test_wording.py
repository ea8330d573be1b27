"""One error, in the API's words and in the console's."""

from html import unescape

import pytest

from equirec.errors import Option
from equirec.service.api.problems import as_field, as_parameter
from equirec.service.console.rendering import FIELDS, as_label
from equirec.service.rows import NewRun, ReadingQuery
from tests.service import support
from tests.service.console.support import MUSIC
from tests.service.support import ok, train


@pytest.mark.parametrize(
    ("option", "in_api", "in_console"),
    [
        (Option("k"), "'k'", "“Candidates (k)”"),
        (Option("users"), "the project's users", "the project's users"),
        (Option("split", "random"), '"split": "random"', "“rows at random” under “Hold out”"),
        (
            Option("missing", {"age": "a&b"}),
            "?missing=age=a%26b in the upload's URL",
            "“age=a&b” under the upload's “Missing values”",
        ),
        (
            Option("columns", {"user": "who"}),
            "?user_column=who in the upload's URL",
            "“who” under the upload's “User column”",
        ),
    ],
)
def test_each_interface_words_an_option_its_own_way(option, in_api, in_console):
    assert (as_field(option), as_label(option)) == (in_api, in_console)


def test_a_query_gets_a_grouping_that_can_be_pasted():
    assert as_parameter(Option("group", "plan+age:30")) == "?group=plan%2Bage:30"


def test_every_option_has_a_label():
    assert {*NewRun.model_fields, *ReadingQuery.model_fields} - set(FIELDS) == {
        "activate",
        "repeat",
    }


def test_a_failed_runs_error_is_worded_by_whoever_shows_it(admin, music):
    ok(music.post(f"{support.MUSIC}/users", json=[{"user": "u1", "attributes": {"age": "a&b"}}]))
    run = train(music, group="age:30")
    assert "?missing=age=a%26b" in run["error"]
    page = unescape(admin.get(f"{MUSIC}/runs/{run['id']}").text)
    assert "“age=a&b” under the upload's “Missing values”" in page
