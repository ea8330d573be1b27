from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pytest

from equirec import InputError, load
from equirec.errors import Option
from equirec.reading.state import Reading
from tests.reading.support import file, read_ratings, refusal, triples

MOMENT = datetime(2024, 3, 25, 14, 30, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2024, 3, 25, tzinfo=UTC).timestamp()


def timed(*times, repeat=False):
    rows = (f"1\t{0 if repeat else n}\t{n}\t{time}\n" for n, time in enumerate(times))
    return file("user\titem\trating\tdate\n" + "".join(rows))


def seconds(source, **options):
    return read_ratings(source, Reading(**options))["timestamp"].to_list()


@pytest.mark.parametrize(
    "text",
    [
        "1711377000",
        "1711377000000",
        "1711377000000000000",
        "45376.604166666667",
        "45376,604166666667",
        "20240325143000",
        "2024-03-25 14:30:00",
        "2024-03-25 14:30",
        "2024-03-25T14:30:00.000Z",
        "2024-03-25T11:30:00-03:00",
        "2024-03-25 20:00:00+0530",
        "2024-03-25 14:30:00 UTC",
        "2024/3/25 14:30",
        "25/03/2024 14:30",
        "25.03.24, 14:30:00",
        "3/25/2024 2:30 PM",
        "March 25th, 2024 at 2:30 p.m.",
        "Mon, 25 Mar 2024 14:30:00 GMT",
        "25 de março de 2024 14h30",
        "25-Mar-24 14:30",
        "2024/03/25 11:30:00 AM GMT-3",
        "Mon Mar 25 06:30:00 -0800 2024",
    ],
)
def test_spellings_of_one_moment(text):
    assert seconds(timed(text)) == [MOMENT]


@pytest.mark.parametrize("text", ["2024-03-25", "25 mars 2024", "3/25/2024 12:00 AM", "20240325"])
def test_spellings_of_one_day(text):
    assert seconds(timed(text, "", "N/A")) == [MIDNIGHT, None, None]


def test_dates_in_frames():
    rows = {"user": [1], "item": [1], "rating": [1]}
    zoned = pd.to_datetime(["2024-03-25 11:30"]).tz_localize("America/Sao_Paulo")
    assert seconds(pd.DataFrame(rows | {"timestamp": zoned})) == [MOMENT]
    assert seconds(pl.DataFrame(rows | {"timestamp": [date(2024, 3, 25)]})) == [MIDNIGHT]


def test_one_date_settles_the_order_for_the_column():
    day = 86_400
    assert seconds(timed("25/03/2024", "01/04/2024")) == [MIDNIGHT, MIDNIGHT + 7 * day]
    assert seconds(timed("03/25/2024", "04/01/2024")) == [MIDNIGHT, MIDNIGHT + 7 * day]
    assert "line 3" in refusal(timed("25/03/2024", "03/25/2024"), reader=read_ratings)


def test_doubtful_dates_are_refused_only_where_they_matter():
    data = load(timed("01/02/2024", "02/01/2024"))
    assert data.ratings.times is None
    assert "day first or the month" in data.notes[0]
    repeated = timed("01/02/2024", "02/01/2024", repeat=True)
    assert "line 2: the timestamp '01/02/2024'" in refusal(repeated)
    assert triples(load(repeated, time_format="%d/%m/%Y", scale="0:1")) == [("1", "0", 0)]
    assert triples(load(repeated, time_format="%m/%d/%Y", scale="0:1")) == [("1", "0", 1)]


@pytest.mark.parametrize("text", ["yesterday", "2024-02-30", "2024-03-25 25:61", "inf"])
def test_what_is_no_time_is_refused(text):
    assert "line 3: the timestamp" in refusal(timed("1711377000", text), reader=read_ratings)


def test_a_declared_format_must_fit():
    assert "cannot be read as %d/%m/%Y" in refusal(timed("2024-03-25", ""), time_format="%d/%m/%Y")
    assert "--time-format" in refusal(timed("2024-03-25", ""), time_format="%Q")


@pytest.mark.parametrize(
    "text", ["01/02/2024", "1/2/24 3:04 PM", "01.02.2024 15:04:05", "01-02-2024T15:04:05+01:00"]
)
def test_both_formats_that_a_doubt_offers_work(text):
    with pytest.raises(InputError) as caught:
        read_ratings(timed(text))
    offered = [part.value for part in caught.value.args if isinstance(part, Option)]
    read = (datetime.fromtimestamp(seconds(timed(text), time_format=f)[0], UTC) for f in offered)
    assert [moment.date() for moment in read] == [date(2024, 2, 1), date(2024, 1, 2)]


def test_a_column_may_mix_formats():
    texts = "2024-03-25", "25/03/2024 14:30", "1711377000", "March 25, 2024"
    assert seconds(timed(*texts)) == [MIDNIGHT, MOMENT, MOMENT, MIDNIGHT]


def test_a_zone_that_is_not_known_is_not_taken_for_utc():
    source = timed("2024/03/25 2:30:00 PM EST")
    assert "--time-format" in refusal(source, reader=read_ratings)
    assert seconds(source, time_format="%Y/%m/%d %I:%M:%S %p EST") == [MOMENT]
