"""Where two readings remain the reader stops, and every remedy that it gives works."""

import io
import json
import shlex

import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner

import equirec
from equirec.cli import main
from equirec.cli.options import as_flag
from equirec.errors import Option

RANDOM = np.random.default_rng(0)
ROWS = [(u, i, RANDOM.integers(1, 6)) for u in range(1, 13) for i in range(101, 109) if (u + i) % 2]
MEANS = {item: np.mean([r for _, i, r in ROWS if i == item]).round(2) for _, item, _ in ROWS}


def table(header, cells, rows=ROWS):
    """`cells` makes a line of a row's number, user, item and rating."""
    lines = (",".join(map(str, cells(n, *row))) for n, row in enumerate(rows))
    return "\n".join(filter(None, (header, *lines))) + "\n"


def rated(rating):
    return table("user,item,rating", lambda n, u, i, r: (u, i, rating(n, r)))


def sheet(header, before=lambda user: (user,), empty=""):
    known = {(u, i): r for u, i, r in ROWS}
    lines = [
        (*before(u), *(known.get((u, i), empty) for i in range(101, 109))) for u in range(1, 13)
    ]
    films = ",".join(f"Film {item}" for item in range(101, 109))
    return table(header and f"{header},{films}", lambda n, *line: line, lines)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, text in sheets.items():
        page = book.create_sheet(name)
        for line in text.split():
            page.append(line.split(","))
    book.save(saved := io.BytesIO())
    return saved.getvalue()


PLAIN = rated(lambda n, r: r)
PEOPLE = "user,gender\n1,F\n2,M\n"
# The tables, words of the message, and the rows of the last table under each remedy in turn.
DOUBTS = {
    "unknown headers": ({"ratings": table("a,b,c", lambda n, *row: row)}, "no user", [48, 48]),
    "a price": ({"ratings": table("user,item,price", lambda n, *row: row)}, "'price'", [48] * 3),
    "a weight and a score": (
        {"predictions": table("user_id,item_id,weight,score", lambda n, u, i, r: (u, i, r, n / 9))},
        "no rating column",
        [48],
    ),
    "a score beside a count": (
        {"ratings": table("user,item,plays,score", lambda n, u, i, r: (u, i, r, n % 7))},
        "may be a rating",
        [48] * 3,
    ),
    "a score beside a weight, as feedback": (
        {"feedback": table("user,item,weight,score", lambda n, u, i, r: (u, i, r, n % 7))},
        "may be a rating",
        [48, 48],
    ),
    "no prediction": (
        {"predictions": table("user,item,rating,x", lambda n, u, i, r: (u, i, r, n / 9))},
        "no prediction column",
        [48],
    ),
    "two ratings": (
        {"ratings": table("user,item,rating,stars", lambda n, u, i, r: (u, i, r, n % 5 + 1))},
        "could each be the rating",
        [48, 48],
    ),
    "one header twice": (
        {"ratings": table("user,item,rating,rating", lambda n, u, i, r: (u, i, r, n % 5 + 1))},
        "column 3 and column 4",
        [48, 48],
    ),
    "an item's average": (
        {"ratings": table("user,item,rating,mine", lambda n, u, i, r: (u, i, MEANS[i], r))},
        "one value for each item",
        [48, 48],
    ),
    "a dish and its artist": (
        {"ratings": table("user,dish,rating,artist", lambda n, u, i, r: (u, i, r, "AB"[i % 2]))},
        "could each be the item",
        [48, 48],
    ),
    "a running number": ({"ratings": rated(lambda n, r: n)}, "running number", [48]),
    "times as ratings": ({"ratings": rated(lambda n, r: 1_600_000_000 + n * n)}, "times", [48]),
    "a time before the prediction": (
        {"predictions": table("", lambda n, u, i, r: (u, i, r, 1_600_000_000 + n, n / 9))},
        "no header",
        [48],
    ),
    "a slip": (
        {"ratings": rated(lambda n, r: 55 if n == 7 else r)},
        "line 9: the rating 55",
        [47, 48],
    ),
    "two slips": (
        {"ratings": rated(lambda n, r: {7: 55, 9: 44}.get(n, r))},
        "line 9: the rating 55",
        [46, 48],
    ),
    "a slip below": ({"ratings": rated(lambda n, r: r if n else -40)}, "line 2", [47, 48]),
    "-1": ({"ratings": rated(lambda n, r: r if n % 4 else -1)}, "not rated", [36, 48]),
    "9": ({"ratings": rated(lambda n, r: r if n % 4 else 9)}, "far from", [36, 48]),
    "99 for most": ({"ratings": rated(lambda n, r: 99 if n % 3 else r)}, "far from", [16, 48]),
    "zeros": ({"ratings": rated(lambda n, r: r * 2 * (n % 3 == 0))}, "67% of the rows", [16, 48]),
    "a sheet filled with zeros": ({"ratings": sheet("user", empty=0)}, "not rated", [48, 96]),
    "clicks": ({"ratings": rated(lambda n, r: n % 4 // 3)}, "audit-lists", [12, 48]),
    "words": ({"ratings": rated(lambda n, r: {3: "NA", 5: "skip"}.get(n, r))}, "line 5", [46]),
    "one rating": ({"ratings": rated(lambda n, r: 1)}, "no scale", [48]),
    "a sheet with a column of large numbers": (
        {"ratings": sheet("user,Height", lambda user: (user, 60 + user))},
        "under 'Height'",
        [48, 60],
    ),
    "an index or a badge": (
        {
            "users": table(
                ",badge,gender", lambda n, u, g: (n, u, g), [(4, "F"), (9, "M"), (5, "M")]
            )
        },
        "no user column",
        [3, 3],
    ),
    "ids in another column": (
        {"ratings": PLAIN, "users": table("user_id,login", lambda n, u: (f"x{n}", u), np.c_[1:13])},
        "No user id",
        [12],
    ),
    "two years": (
        {"ratings": workbook(**{"2023": PLAIN, "2024": "user,item,rating 1,1,1 1,2,2"})},
        "2 sheets",
        [48, 2],
    ),
    "two sheets of users": (
        {"ratings": PLAIN, "users": workbook(Staff=PEOPLE, Customers=f"{PEOPLE}3,F")},
        "2 sheets",
        [2, 3],
    ),
    "what was shown and clicked": (
        {"history": table("user,item,label", lambda n, u, i, r: (u, i, n % 4 // 3))},
        "yes and no",
        [12, 48, 48],
    ),
    "predictions as lists": (
        {"lists": table("user,item,rating,prediction", lambda n, *row: (*row, n / 9))},
        "audited by audit",
        [48],
    ),
    "lists in no known order": (
        {"lists": table("user,item,affinity", lambda n, u, i, r: (u, i, n / 9))},
        "no rank and no score",
        [48],
    ),
    "candidates with a price": (
        {"candidates": table("user,item,price", lambda n, u, i, r: (u, i, n / 9))},
        "no rank and no score",
        [48, 48],
    ),
}


def saved(tables, folder):
    for name, content in tables.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return {name: str(folder / name) for name in tables}


def stop(**arguments):
    with pytest.raises(equirec.InputError) as caught:
        equirec.inspect(**arguments)
    return caught.value, [part for part in caught.value.args if isinstance(part, Option)]


@pytest.mark.parametrize(("tables", "words", "rows"), DOUBTS.values(), ids=DOUBTS)
def test_every_remedy_works_in_python_and_in_the_command(tables, words, rows, tmp_path):
    paths = saved(tables, tmp_path)
    error, remedies = stop(**paths)
    assert words in str(error)
    found = [equirec.inspect(**paths, **{name: value}).to_dict() for name, value in remedies]
    assert [each["tables"][-1]["rows"] for each in found] == rows

    command = ["inspect", "--json", *(f"--{name}={path}" for name, path in paths.items())]
    refused = CliRunner().invoke(main, command)
    assert refused.exit_code == 2
    for remedy, expected in zip(remedies, found, strict=True):
        assert as_flag(remedy) in refused.stderr
        result = CliRunner().invoke(main, [*command, *shlex.split(as_flag(remedy))])
        assert json.loads(result.stdout) == expected


def test_a_second_remedy_keeps_what_the_first_gave(tmp_path):
    tables = {
        "ratings": table("user,item,how", lambda n, *row: row),
        "feedback": "user,item,liked\n1,101,3\n",
    }
    paths, options = saved(tables, tmp_path), {}
    for _ in tables:
        options |= dict(stop(**paths, **options)[1][:1])
    assert options == {"columns": {"rating": ["how", "liked"]}}
    assert as_flag(Option(*options.popitem())) == "--rating-column how --rating-column liked"
    assert len(equirec.load(**paths, columns={"rating": ["how", "liked"]}).feedback) == 1

    paths = saved({"ratings": rated(lambda n, r: {1: "skip", 2: 99}.get(n, r))}, tmp_path)
    for _ in range(2):
        options |= dict(stop(**paths, **options)[1][:1])
    assert len(equirec.load(**paths, **options).ratings) == 46


def test_a_stop_shows_the_first_rows(tmp_path):
    error, _ = stop(**saved({"ratings": "user,item,price\n1,a\x1b,9.5\n2,b,3\n"}, tmp_path))
    assert "\n  user | item | price\n  1 | 'a\\x1b' | 9.5\n  2 | b | 3\n" in str(error)


@pytest.mark.parametrize("header", ["user,item,rank", "user,item,rank,score"])
@pytest.mark.parametrize("name", ["ratings", "predictions"])
def test_lists_are_no_ratings(name, header, tmp_path):
    lists = table(
        header, lambda n, u, i, r: (u, i, n % 4 + 1, 1 / (n + 2))[: header.count(",") + 1]
    )
    assert "audit-lists" in str(stop(**saved({name: lists}, tmp_path))[0])


SCALES = {
    "0 to 2": lambda size: RANDOM.choice(3, size, p=[0.45, 0.25, 0.3]),
    "-1 to 1": lambda size: RANDOM.integers(-1, 2, size),
    "0 to 5": lambda size: RANDOM.integers(0, 6, size),
    "0 to 10, heaped at 0": lambda size: (
        RANDOM.binomial(10, 0.7, size) * (RANDOM.random(size) > 0.05)
    ),
    "-10 to 10": lambda size: RANDOM.uniform(-10, 10, size).round(2),
    "half stars": lambda size: RANDOM.binomial(9, 0.7, size) / 2 + 0.5,
    "1 to 10": lambda size: RANDOM.binomial(9, 0.7, size) + 1,
    "0 to 100": lambda size: RANDOM.integers(0, 101, size),
    "0 to 1": lambda size: RANDOM.random(size),
    "1, 3, 5": lambda size: RANDOM.choice([1, 3, 5], size),
}


@pytest.mark.parametrize("size", [48, 500, 120_000])
@pytest.mark.parametrize("draw", SCALES.values(), ids=SCALES)
def test_true_scales_load(draw, size):
    rows, values = np.arange(size), draw(size)
    scale = equirec.load({"user": rows // 8, "item": rows % 8, "rating": values}).scale
    assert (scale.low, scale.high) == (values.min(), values.max())


def test_one_slip_among_many_ratings_is_found():
    rows, values = np.arange(200_000), RANDOM.integers(1, 6, 200_000)
    values[123_457] = 55
    with pytest.raises(equirec.InputError, match="row 123458: the rating 55"):
        equirec.load({"user": rows // 8, "item": rows % 8, "rating": values})
