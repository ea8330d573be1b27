"""Delimited text, as people and spreadsheets save it."""

import csv
import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from equirec import InputError, load
from tests.reading.support import (
    CLEAN,
    CLEAN_ROWS,
    file,
    read_items,
    read_pairs,
    read_ratings,
    read_users,
    refusal,
    triples,
)

HEADER, BODY = CLEAN.split("\n", 1)


def rearranged(template):
    return "".join(template.format(*line.split(",")) + "\n" for line in CLEAN.splitlines())


SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "double colons": CLEAN.replace(",", "::"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned with spaces": rearranged("{:>6} {:<8} {:>6}"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": rearranged('"{}","{}","{}"'),
    "single quotes": rearranged("'{}','{}','{}'"),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas below the header": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR twice, as from csv.writer on Windows": rearranged('"{}","{}","{}"\r\r'),
    "mixed line ends": CLEAN.replace("\n", "\r", 2),
    "no last newline": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "title": "Survey of listeners\n\n" + CLEAN,
    "padded title": "Ratings,,\nExported,2024,\n,,\n" + CLEAN,
    "title with the delimiter": "Ratings, by user\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "totals": CLEAN + "Total,,6.5\n",
    "typographic minus": CLEAN.replace("-", "−"),
    "NUL padding": CLEAN.replace("Forró", "Forró\0"),
    "no header": BODY,
    "no header, semicolons": BODY.replace(",", ";").replace(".", ","),
    "no header, title": "Survey of listeners\n" + BODY,
    "MovieLens header": "userId,movieId,rating\n" + BODY,
    "snake case": "USER_ID,item_id,Rating (0-5)\n" + BODY,
    "Portuguese": ("usuário;música;nota\n" + BODY.replace(",", ";")).encode("cp1252"),
    "Book-Crossing header": "User-ID,ISBN,Book-Rating\n" + BODY,
    "RecBole header": "user_id:token,item_id:token,rating:float\n" + BODY,
    "one unknown header": "user,dish,rating\n" + BODY,
    "another order": rearranged("{2},{1},{0}"),
    "extra columns": rearranged("x,{0},y,{1},{2},z"),
    "pandas index": f",{HEADER}\n" + "".join(f"{n},{row}\n" for n, row in enumerate(BODY.split())),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_gives_the_same_as_the_clean_one(content):
    assert triples(load(file(content))) == CLEAN_ROWS


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Zoë", "cp1252"),
        ("Cœur – l’été", "cp1252"),
        ("Não informado", "cp1252"),
        ("München", "cp1252"),
        ("Île-de-France", "utf-16"),
        ("Группа крови на рукаве", "cp1251"),
    ],
)
def test_short_files_keep_their_accents(name, encoding):
    assert read_items(file(f"item,name\n1,{name}\n".encode(encoding)))["name"][0] == name


@pytest.mark.parametrize("name", ["João", "Muñoz", "Conceição", "Søren", "Müller"])
def test_a_few_accents_among_many_numbers_are_read(name):
    rows = "".join(f"{user};i{n};{n % 5},5\r\n" for user in (name, *range(99)) for n in range(12))
    data = load(file(f"usuário;música;nota\r\n{rows}".encode("cp1252")))
    assert data.user_ids[-1] == name


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Wyświetlenie", "windows-1250"), ("Dvořák", "windows-1250"), ("Çağrı", "windows-1254")],
)
def test_between_two_latin_code_pages_the_reader_asks(name, encoding):
    content = f"user,item\n{name},1\n".encode(encoding)
    assert f"If it says {name!r}, add --encoding {encoding}" in refusal(file(content))
    data = load(file(content), users=file(f"user,age\n{name},30\n"), encoding=encoding)
    assert data.user_ids.to_list() == [name]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_a_file_is_read(encoding):
    content = "user,item\n" + "1,2\n" * 100_000 + "José,3\n"
    assert read_pairs(file(content.encode(encoding)))["user"][-1] == "José"


def test_options_settle_the_encoding_and_the_delimiter():
    content = CLEAN.replace(",", "~").encode("cp850")
    assert triples(load(file(content), encoding="cp850", delimiter="~")) == CLEAN_ROWS
    assert "line 2" in refusal(file(content), encoding="utf-8")
    assert "no encoding 'klingon'" in refusal(file(CLEAN), encoding="klingon")


def test_guesses_are_reported():
    assert "windows-1252, giving 'João'" in load(file(SAVED["Windows-1252"])).notes[0]
    assert "no header" in load(file(BODY)).notes[0]
    assert "'dish' was taken as the item" in load(file(SAVED["one unknown header"])).notes[0]
    assert load(file(CLEAN)).notes == ()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            "a,b,c\n1,2,3\n1,3,4\n",
            "--user-column a --item-column b --rating-column c",
        ),
        ("user,user_id,item,rating\n1,1,2,3\n", "--user-column"),
        ("user,item,rating,rating\n1,2,3,4\n", "--rating-column"),
        ("user,item,price\n1,2,3\n", "no rating column"),
        ("1,2,881250949,3\n1,3,881250950,4\n", "--rating-column"),
        ("1,2,3,4,5,6\n2,3,4,5,1,2\n", "no header"),
        (HEADER + "\n1,2,3\n1,3,4,5\n", "line 3: '5' lies beyond"),
        (HEADER + '\n1,2,3\n1,"3,4\n2,3,4\n', "line 3"),
        (HEADER + '\n"a\nb",2,3\n\n1,3,good\n', "line 5: the rating 'good'"),
        (HEADER + "\n1,2,3\n,3,4\n", "line 3: the user"),
        (HEADER + '\n1,2,800\n1,3,"1,234"\n', "decimals or thousands"),
        (HEADER + "\n1.23457E+19,2,3\n", "lost digits"),
        (HEADER + "\n", "has no ratings"),
        ("", "is empty"),
        ("\n \n,,\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not a table"),
    ],
)
def test_a_doubt_or_a_fault_is_refused_with_its_cause(content, words):
    message = refusal(file(content, "mine.csv"))
    assert message.startswith("mine.csv")
    assert words in message


def test_options_name_columns_by_header_or_by_number():
    columns = {"user": "Who", "item": "what", "rating": "how"}
    assert triples(load(file("who,what,how\n" + BODY), columns=columns)) == CLEAN_ROWS
    headerless = rearranged("{2},x,{1},{0}").split("\n", 1)[1]
    assert (
        triples(load(file(headerless), columns={"user": 4, "item": 3, "rating": "1"})) == CLEAN_ROWS
    )
    assert "no column 'stars'" in refusal(file(CLEAN), columns={"rating": "stars"})


def test_quotes_inside_names():
    content = 'item,name\n1,12" mix\n2,"Hello, ""you"""\n3,\'Til dawn\n'
    assert read_items(file(content))["name"].to_list() == ['12" mix', 'Hello, "you"', "'Til dawn"]
    content = 'item\tname\n1\t"Heroes" live\n2\tLow\n'
    assert read_items(file(content))["name"].to_list() == ['"Heroes" live', "Low"]


def test_a_large_quoted_file_names_the_line_of_a_fault():
    content = HEADER + "\n" + f'"{"u" * 100}","a,b",3\n' * 90_000 + '"u","c",bad\n'
    assert "line 90002: the rating 'bad'" in refusal(file(content))


ids = st.text("ab7 ,;|\"'é0", min_size=1, max_size=6).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(ids, ids, st.floats(-100, 100)), min_size=1), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_is_read_back(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([HEADER.split(","), *rows])
    assert read_ratings(file(text.getvalue())).rows() == rows


pieces = st.sampled_from([*',,;\t\n\n\r"{}[]:| 12.-', "user", "item", "rating", "\0", "é"])


@given(st.lists(pieces).map("".join) | st.binary())
@example("[]")
@example('{"')
def test_nonsense_is_read_or_refused_but_never_crashes(content):
    for reader in (read_ratings, read_users, read_items, read_pairs):
        try:
            frame = reader(file(content))
        except InputError:
            continue
        assert not frame.to_series().has_nulls()


@pytest.mark.parametrize(
    ("content", "line", "mended"),
    [
        ("user,item,rating\nu1,s1,4\nu2,s1,3\nu3,4\nu4,s2,5\n", 4, "u3,4,"),
        ("user,item,rating\r\nu1,s1,4\r\n\r\nu2,s1,3\r\nu3", 5, "u3,s1,"),
        ('user,item,rating\n"u\n1","s,1",4\nu2,s1,3\n"u3,s1",4\n', 5, "u3,s1,4"),
        ("user,item,rating\nu1,s1,4\nu2;s1;3\nu3,s2,5\n", 3, "u2,s1,3"),
        ("user,a,b,c\nu1,1,2,3\nu2,4,5\nu3,,1,2\n", 3, "u2,4,5,"),
        (HEADER + "\n" + "u1,s1,4\nu2,s1,3\n" * 2_000 + "u3,4\n", 4002, "u3,4,"),
    ],
    ids=["short", "last", "quoted", "another dialect", "sheet", "far down"],
)
def test_a_short_row_is_refused_until_it_has_all_its_cells(content, line, mended):
    assert f"line {line}: the row has" in refusal(file(content))
    lines = content.split("\n")
    lines[line - 1] = mended
    assert len(read_ratings(file("\n".join(lines)))) >= 2


def test_short_rows_among_users_and_in_lists():
    users = file("user,gender,age\nu1,F,30\nu2;M;40\nu3,F,\n")
    assert "line 3: the row has 1 of" in refusal(users, reader=read_users)
    assert "row 2: the row has 2 of" in refusal([("u1", "s1", 4), ("u2", 3), ("u3", "s1", 2)])


def test_a_header_with_another_delimiter_than_most_rows_is_no_title():
    users = file("user;gender;age\nu1;F;30\nu2,M,40\nu3,F,20\nu4,F,20\n")
    assert "line 3: the row has 1 of" in refusal(users, reader=read_users)


def test_an_open_quote_is_named_and_its_remedy_works():
    assert "line 3: a quote is opened" in refusal(
        file('item,name\n1,a\n2,"Hi\n3,b\n'), reader=read_items
    )
    assert read_items(file('item,name\n1,a\n2,"""Hi"\n3,b\n'))["name"][1] == '"Hi'


def test_a_wrong_guess_shows_in_the_note_and_the_encoding_settles_it():
    content = file(CLEAN.replace("João", "Graça").encode("cp850"))
    assert "Graça" not in load(content).user_ids
    assert "set the encoding" in load(content).notes[0]
    assert "Graça" in load(content, encoding="cp850").user_ids


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("千と千尋の神隠し①", "cp932"),
        ("기생충 똠방각하", "cp949"),
        ("北京欢迎你", "gb18030"),
        ("臥虎藏龍台北", "cp950"),
    ],
)
def test_east_asian_code_pages(name, encoding):
    assert read_items(file(f"item,name\n1,{name}\n".encode(encoding)))["name"][0] == name


def test_utf8_with_a_line_in_a_code_page_is_refused():
    content = CLEAN.encode() + "Inês,10,2\n".encode("cp1252")
    assert "line 6: this is not utf-8" in refusal(file(content))
