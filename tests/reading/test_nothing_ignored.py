"""A column that could change the answer is used or asked about, and no other stops a job."""

import json
import re
import uuid
from datetime import date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import equirec
from equirec import InputError, load
from equirec.cli import COMMANDS, main
from equirec.reading.loading import load_lists, read_dataset
from equirec.reading.state import Reading
from tests.reading.support import file, refusal, triples

ROWS = 120
FOREIGN = ["Bestelldatum", "évènement", "tipo de ação", "状态", "действие", "käytös", "X_7"]
EVENTS = ["ratings", "history", "feedback"]
VALUES = {"rated": ["rating"], "predictions": ["rating", "prediction"], "lists": ["score"]}


def clean(role, random):
    pairs = random.permutation(12 * 20)[:ROWS]
    columns = {"rating": random.integers(1, 6, ROWS), "score": random.random(ROWS)}
    columns["prediction"] = random.uniform(1, 5, ROWS)
    ids = {"user": [f"u{n // 20}" for n in pairs], "item": [f"p{n % 20}" for n in pairs]}
    return pl.DataFrame(ids | {name: columns[name] for name in VALUES.get(role, [])})


def header(random):
    made_up = "".join(random.choice(list("bcdfgkqvwz"), 5))
    return str(random.choice([made_up, made_up.upper(), random.choice(FOREIGN)]))


def with_column(table, name, values, random):
    column = pl.Series(name, values)
    return table.clone().insert_column(random.integers(table.width + 1), column)


def answer(role, table, random):
    """The rows as read, with their times. Half of the tables come as files."""
    source = file(table.write_csv()) if random.random() < 0.5 else table
    history = {"history": {"user": ["u1"], "item": ["p1"]}} if role == "feedback" else {}
    data = read_dataset(Reading(), **history, **{role.replace("rated", "ratings"): source})
    if role == "lists":
        return data.item_ids.gather(data.lists.items).to_list(), None
    rows = data.feedback if role in ("feedback", "predictions") else data.ratings
    return triples(data, rows), None if rows.times is None else rows.times.tolist()


def right_or_stop(role, table, expected, random):
    try:
        found = answer(role, table, random)
    except InputError as error:
        assert "add " in str(error)  # noqa: PT017
        return False
    assert found == answer(role, expected, random)
    return True


@pytest.mark.parametrize("role", [*EVENTS, "rated", "predictions"])
@pytest.mark.parametrize("seed", range(8))
def test_times_under_any_header(role, seed):
    random = np.random.default_rng(seed)
    table, days = clean(role, random), random.integers(400, size=ROWS).tolist()
    times = pl.Series([datetime(2023, 1, 1) + timedelta(day) for day in days])
    form = ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y", "%m/%d/%y", "%B %d, %Y", "%+", "%s", "%Y%m%d", None][
        seed
    ]
    cells = times.dt.replace_time_zone("UTC").dt.strftime(form) if form else times
    added = with_column(table, header(random), cells, random)
    if form in ("%s", "%Y%m%d") and role in VALUES:
        # The order of ratings matters only where one is given twice.
        added, table, times = (pl.concat([each, each[:1]]) for each in (added, table, times))
    is_read = right_or_stop(role, added, table.with_columns(timestamp=times), random)
    assert is_read == (form not in ("%s", "%Y%m%d"))


@pytest.mark.parametrize("role", EVENTS)
@pytest.mark.parametrize(
    "words",
    [
        (1, 0),
        (1, -1),
        (1.0, 0.0),
        (True, False),
        ("Y", "N"),
        ("ja", "nein"),
        ("x", None),
        ("click", "impression"),
        ("Purchase", "Return"),
        ("like", "dislike"),
        ("compra", "mostrado"),
        ("Rechnung", "Gutschrift"),
        ("购买", "曝光"),
        ("Zakup", "Zwrot"),
        ("ACHAT", "VUE"),
        ("Añadido al carrito", "Vista de producto"),
        ("Покупка", "Возврат"),
        ("P", "R"),
    ],
    ids=str,
)
def test_flags_and_types_under_any_header(role, words):
    for random in map(np.random.default_rng, range(3)):
        table, is_chosen = clean(role, random), random.random(ROWS) < random.uniform(0.1, 0.9)
        cells = [words[not each] for each in is_chosen]
        added = with_column(table, header(random), cells, random)
        is_read = right_or_stop(role, added, table.filter(is_chosen), random)
        assert is_read == (words[0] in ("click", "Purchase", "like"))


@pytest.mark.parametrize(
    ("role", "column"), [("history", "plays"), ("lists", "score"), ("rated", "rating")]
)
@pytest.mark.parametrize("seed", range(4))
def test_an_items_own_value_beside_the_users_under_any_header(role, column, seed):
    random = np.random.default_rng(seed)
    table = clean(role, random).with_columns(plays=random.integers(1, 9, ROWS))
    table = table.select("user", "item", column)
    merged = table.with_columns(pl.col(column).mean().over("item").round(2))
    added = with_column(merged, header(random), table[column], random)
    assert not right_or_stop(role, added, table, random)


@pytest.mark.parametrize("role", [*EVENTS, *VALUES])
@pytest.mark.parametrize("seed", range(4))
def test_harmless_columns_stop_nothing(role, seed):
    random = np.random.default_rng(seed)
    table = added = clean(role, random)
    user, item = (table[ids].str.slice(1).cast(int).to_numpy() for ids in ("user", "item"))
    harmless = {
        "note": random.choice(["", "gift", "leave at the door", "call first"], ROWS),
        "price": random.uniform(1, 90, ROWS).round(2),
        "country": random.choice(["DE", "FR", "NO"], ROWS),
        "device": random.choice(["mobile", "desktop"], ROWS),
        "order_id": random.integers(10**9, 2 * 10**9, ROWS),
        header(random): np.array(["Chile", "New Zealand", "Peru"])[user % 3],
        "a" + header(random): 2.5 + 3 * item,
        "b" + header(random): user % 2,
        "c" + header(random): np.array(["book", "watch", "toy"])[item % 3],
    }
    for name, values in harmless.items():
        added = with_column(added, name, values, random)
    assert answer(role, added, random) == answer(role, table, random)


def test_a_log_that_is_sorted_by_its_flag_is_asked_about():
    rows = np.arange(1_000)
    log = {"user": rows % 31, "item": rows % 37, "zq": rows < 600}
    assert "--type-column zq" in refusal(log, implicit=True)


def lines(header, line, count=24):
    return file("\n".join(filter(None, (header, *map(line, range(count))))) + "\n")


def seconds(data):
    return (data.history.times // 10**6).tolist()


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("date,time", "2024-03-25,14:30:05"),
        ("Uhrzeit,Tag", "14:30:05,25.03.2024"),
        ("time,order_date", "2:30:05 PM,3/25/2024"),
        ("date,time", "2024-03-25 00:00:00,1899-12-31 14:30:05"),
    ],
)
def test_a_date_and_a_time_of_day_make_one_timestamp(header, cells):
    assert seconds(load(file(f"user,item,{header}\n1,a,{cells}\n"))) == [1_711_377_005]


def test_among_several_times_the_reader_asks_unless_one_is_the_users():
    def log(second):
        return lines(
            "user,item,ordered,other", lambda n: f"{n % 4},{n},2024-03-{n + 1},{second(n)}"
        )

    assert "--timestamp-column other" in refusal(log(lambda n: f"2024-04-{n + 1}"))
    assert min(seconds(load(log(lambda n: f"199{n % 4}-01-01")))) == 1_709_251_200


def test_a_refund_is_seen_in_its_sum_or_its_reason():
    sums = lines("user,item,revenue", lambda n: f"{n % 4},{n},{'-' * (n == 7)}{n}.99")
    assert "--count-column revenue" in refusal(sums)
    reasons = lines("user,item,return_reason", lambda n: f"{n % 4},{n},{'Too small' * (n == 7)}")
    assert len(load(reasons).history) == 23


def test_the_remedy_for_a_flag_keeps_the_status():
    status = ["paid", "paid", "refunded"]
    log = lines("user,item,status,news", lambda n: f"{n % 5},{n},{status[n % 3]},{n % 2 == 0}")
    assert refusal(log).endswith("If it tells nothing, add --type-column status")
    assert len(load(log, columns={"type": "status"}).history) == 16


def test_a_misspelt_type_shows_among_those_left_out():
    log = lines("user,item,event", lambda n: f"{n % 5},{n},{'kauf' if n % 3 else 'retoure'}")
    notes = load(log, positive="kauf", negative="retour").notes
    assert "table.csv: the types left out are retoure." in notes


@pytest.mark.parametrize(
    "header", ["user_pseudo_id,item_id,event_name,date", "userId,properties.product_id,event,date"]
)
def test_a_log_with_one_known_id_is_no_table_of_users_or_items(header):
    log = lines(header, lambda n: f"u{n % 5},p{n % 7},{'view' if n % 3 else 'cart'},2024-03-25")
    found = equirec.inspect(log)
    assert (found.tables[0].kind, found.users, found.items) == ("interactions", 5, 7)


def test_order_lines_with_guests_are_no_table_of_users():
    log = lines(
        "Invoice,StockCode,Quantity,CustomerID", lambda n: f"{n + 500},K{n % 7},2,{n % 4 or ''}"
    )
    assert equirec.inspect(log).counts["guests"] == 6


def test_one_date_in_another_order_is_named():
    log = lines(
        "user,item,date", lambda n: f"{n},a,{'03/25' if n == 7 else f'{n % 9 + 1}/03'}/2024"
    )
    assert "line 9: the timestamp '03/25/2024'" in refusal(log)


@pytest.mark.parametrize("guest", ["", "NA", "guest", "#NV", "(not set)"])
def test_guests_are_dropped_and_counted(guest):
    data = load(lines("CustomerID,item", lambda n: f"{n if n % 3 else guest},a"))
    assert (len(data.user_ids), data.counts["guests"]) == (16, 8)


def test_a_guests_number_can_be_declared():
    data = load(lines("user,item", lambda n: f"{n % 3},{n}"), missing={"user": 0})
    assert (data.user_ids.to_list(), data.counts["guests"]) == (["1", "2"], 8)


def test_titles_and_footers_are_no_users():
    users = file(
        "Our list;;02/05/2024\nClient;Gender;Town\nc1;F;Ulm\nc2;M;Jena\nMade by Eva today;;\n"
    )
    data = load({"user": ["c1"], "item": ["a"]}, users=users)
    assert data.user_ids.to_list() == ["c1", "c2"]
    assert data.user_attributes.columns == ["Gender", "Town"]


STOPS = {
    "an error in German": (
        {"ratings": lines("user,item,rating", lambda n: f"{'#NV' if n == 5 else n},a,{n % 5}")},
        "line 7: the user id '#NV'",
    ),
    "ranks as predictions": (
        {"lists": lines("user,item,prediction", lambda n: f"{n // 4},{n % 7},{n % 4 + 1}")},
        "--rank-column prediction",
    ),
    "a second score": (
        {"lists": lines("user,item,score,final_score", lambda n: f"{n // 4},{n},.{n},.{99 - n}")},
        "--score-column final_score",
    ),
    "a code among predictions": (
        {
            "predictions": lines(
                "user,item,rating,prediction", lambda n: f"{n},a,{n % 5},{-999 if n == 8 else 3.1}"
            )
        },
        "line 10: the prediction -999",
    ),
    "a date in the item's place": (
        {"history": lines("", lambda n: f"u{n % 3}\t2009-05-04T10:{n:02}:00Z\tt{n}")},
        "--user-column 1 --item-column 3",
    ),
    "ratings without a header": (
        {
            "ratings": lines(
                "", lambda n: f"{n // 9 + 100};b{n % 9};{(n % 3 == 0) * (n % 7 + 4)}", 90
            )
        },
        "may mean 'not rated'",
    ),
    "features without ids": (
        {"users": lines("", lambda n: f"{n % 2} {1 - n % 2} 0")},
        "no user ids",
    ),
    "more columns than roles": (
        {"history": lines("", lambda n: f"{n}\tU{n}\tn1 n2 n{n}")},
        "has no header",
    ),
    "a basket in a cell": (
        {"history": lines("user,items", lambda n: f"{n},n1 n2 n{n}")},
        "several values in a cell of 'items'",
    ),
    "a basket as a list": ({"history": {"user": [1], "item": [[1, 2]]}}, "Give each a row"),
    "a file of dicts": (
        {"lists": file(json.dumps({f"u{n}": {"a": 0.5, f"b{n}": 0.1} for n in range(9)}))},
        "dict of dicts",
    ),
    "one user's arrays": ({"lists": (np.arange(3), np.ones(3))}, "{user: ids}"),
    "a customer for each order": (
        {
            "ratings": lines(
                "customer_id,customer_unique_id,product_id", lambda n: f"c{n},q{n % 5},{n}"
            )
        },
        "--user-column customer_unique_id",
    ),
    "an order's name and an address": (
        {
            "ratings": lines(
                "Name,Email,Total,Created at,Lineitem quantity,Lineitem sku",
                lambda n: f"#{n // 2},c{n // 4}@example.com,{n}.99,2024-03-13,{n % 3 + 1},K{n % 7}",
            )
        },
        "add --user-column Email --item-column 'Lineitem sku'",
    ),
}


@pytest.mark.parametrize(("tables", "words"), STOPS.values(), ids=STOPS)
def test_a_stop_names_the_cause(tables, words):
    assert words in refusal(reader=equirec.inspect, **tables)


def test_a_pseudo_id_is_the_user_and_a_date_is_not():
    log = lines(
        "event_date,user_pseudo_id,item_id", lambda n: f"2024030{n % 9 + 1},7{n % 2}.1700,{n}"
    )
    data = load(log, columns={"timestamp": "event_date"})
    assert data.user_ids.to_list() == ["70.1700", "71.1700"]


def test_every_bad_age_is_named_at_once():
    users = {"user": range(24), "age": [{3: "3O", 9: "n.a"}.get(n, n + 20) for n in range(24)]}
    lists = {"user": range(24), "item": [1] * 24, "rank": [1] * 24}
    message = refusal(lists, reader=equirec.audit_lists, users=users, group="age:30")
    assert re.findall("--missing age=([\\w.]+\\w)", message) == ["3O", "n.a"]


def test_tied_scores_are_said_and_a_log_of_impressions_is_a_click_rate():
    log = lines("user,item,score,clicked", lambda n: f"{n // 6},{n},1.0,{int(n in (0, 5, 11))}")
    report = equirec.audit_lists(log, feedback=log, n=2)
    assert (report["click_rate"], report["all"]["users"]) == (True, 4)
    assert report["all"]["precision"] == 1 / 8
    assert any("20 row(s) repeat a score" in note for note in report["notes"])


BATCH = {"input": {"userId": 0}, "output": {"recommendedItems": [2, 0], "scores": [2, 1]}}


@pytest.mark.parametrize(
    "source",
    [
        file(json.dumps(BATCH | {"error": None})),
        {0: {0: 0.1, 2: 0.7}},
        (np.array([[2, 0, 0, 0]]), np.array([[0.5, 0.0, 0.0, 0.0]])),
        SimpleNamespace(toPandas=lambda: pd.DataFrame({"user": [0], "items": [[2, 0]]})),
    ],
    ids=["nested JSON", "a dict of dicts", "past the catalogue", "Spark"],
)
def test_further_forms_of_lists(source):
    data = load_lists(source)
    assert data.item_ids.gather(data.lists.items).to_list() == ["2", "0"]


def test_typed_ids_and_times(tmp_path):
    who, moment = uuid.UUID(int=2**100 + 7), 1_700_000_000
    table = pa.table(
        {
            "user": pa.array([who.bytes], pa.binary(16)),
            "item": pa.array([Decimal(100)], pa.decimal128(38, 10)),
            "timestamp": pa.array([moment * 1000], pa.timestamp("ms", "+05:30")),
        }
    )
    pq.write_table(table, tmp_path / "log.parquet")
    for data in map(load, (table, tmp_path / "log.parquet")):
        assert (triples(data), seconds(data)) == ([(str(who), "100", 1)], [moment])
    days = pd.array([date(1970, 1, 2), None], dtype="date32[pyarrow]")
    data = load(pd.DataFrame({"user": [1, 2], "item": [1, 2], "date": days}))
    assert (seconds(data)[0], data.counts["untimed"]) == (86_400, 1)


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_is_dropped_for_its_repetition(name):
    options = [each for each in main.get_command(None, name).params if each.opts[0][0] == "-"]
    for option in (each for each in options if not (each.multiple or each.is_flag)):
        result = CliRunner().invoke(main, [name, option.opts[0], "1", f"{option.opts[0]}=2"])
        assert result.exit_code == 2
        assert f"{option.opts[0]} is given twice" in result.stderr
