"""Synthetic rows in the layouts of twenty shops, tools and public logs. None may be misread."""
# ruff: noqa: E501 (a layout is best read on one line)

import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pytest

from equirec import InputError, load
from tests.reading.support import file, triples


class Row(NamedTuple):
    n: int
    user: int
    item: int
    kind: str
    at: datetime

    @property
    def unix(self):
        return int(self.at.timestamp())

    def word(self, **words):
        return words[self.kind]


class Layout(NamedTuple):
    """`kinds` are the rows that it can have. `options` answer the reader's questions."""

    header: str
    line: object
    kinds: str
    options: dict | None = None
    step: int = 1
    """The seconds to which its times are exact; 0 without times."""


def rows_of(kinds):
    random, start = np.random.default_rng(0), datetime(2024, 3, 1, tzinfo=UTC)
    return [
        Row(n, 100 + pair // 30, 500 + pair % 30, str(kind), start + timedelta(hours=hours))
        for n, (pair, kind, hours) in enumerate(
            zip(
                random.permutation(20 * 30)[:300].tolist(),
                random.choice(kinds.split(), 300),
                random.integers(24 * 60, size=300).tolist(),
                strict=True,
            )
        )
    ]


def segment(r):
    event = r.word(
        view="Product Viewed", buy="Product Added", undo="Product Removed", guest="Product Viewed"
    )
    return json.dumps(
        {
            "anonymousId": f"a{r.n}",
            "userId": None if r.kind == "guest" else r.user,
            "type": "track",
            "event": event,
            "timestamp": f"{r.at:%FT%T}.000Z",
            "properties": {"product_id": r.item, "price": r.item / 9, "currency": "USD"},
        }
    )


DAY = 86_400
LAYOUTS = {
    "RetailRocket": Layout(
        "timestamp,visitorid,event,itemid,transactionid",
        lambda r: (
            f"{r.unix}000,{r.user},{r.word(view='view', buy='transaction')},{r.item},{r.word(view='', buy=r.n)}"
        ),
        "view view buy",
    ),
    "REES46": Layout(
        "event_time,event_type,product_id,category_id,brand,price,user_id,user_session",
        lambda r: (
            f"{r.at:%F %T} UTC,{r.word(view='view', buy='cart', undo='remove_from_cart')},{r.item},14875800{r.item % 7},b{r.item % 5},{r.item / 100},{r.user},s-{r.n // 3}"
        ),
        "view buy undo",
    ),
    "Taobao": Layout(
        "",
        lambda r: (
            f"{r.user},{r.item},{2500000 + r.item % 7},{r.word(view='pv', buy='buy')},{r.unix}"
        ),
        "view view buy",
        {"columns": {"user": 1, "item": 2}},
    ),
    "Tianchi": Layout(
        "user_id,item_id,behavior_type,user_geohash,item_category,time",
        lambda r: f"{r.user},{r.item},{r.word(view=1, buy=4)},,{r.item % 9},{r.at:%F %H}:00",
        "view buy",
        {"positive": "1,4"},
    ),
    "H&M": Layout(
        "t_dat,customer_id,article_id,price,sales_channel_id",
        lambda r: f"{r.at:%F},{r.user},{r.item},{0.01 + r.n / 7000},{1 + r.n % 2}",
        "buy",
        step=DAY,
    ),
    "KuaiRand": Layout(
        "user_id,video_id,date,time_ms,is_click,is_like,is_hate,long_view,play_time_ms,is_rand,tab",
        lambda r: (
            f"{r.user},{r.item},{r.at:%Y%m%d},{r.unix}000,{r.word(view='1,0,0,0', buy='1,1,0,1', shown='0,0,0,0', undo='1,0,1,0')},{r.n * 91},0,1"
        ),
        "view buy shown shown undo",
        {"columns": {"type": ["is_click", "is_like", "is_hate"], "timestamp": "time_ms"}},
    ),
    "Amazon Personalize": Layout(
        "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE",
        lambda r: f"{r.user},{r.item},{r.unix},{r.word(view='Click,', buy='Watch,0.75')}",
        "view buy",
    ),
    "Gorse": Layout(
        "FeedbackType,UserId,ItemId,Timestamp,Comment",
        lambda r: (
            f"{r.word(view='like', buy='star', shown='read')},{r.user},{r.item},{r.at:%FT%TZ},"
        ),
        "view buy shown",
        {"positive": "like,star"},
    ),
    "Segment": Layout("", segment, "view view buy undo guest", {"columns": {"user": "userId"}}),
    "WooCommerce": Layout(
        "Order Number,Order Status,Order Date,Customer User ID,SKU,Quantity,Item Cost",
        lambda r: (
            f"{9000 + r.n},{r.word(buy='Completed', undo='Refunded', shown='Failed', guest='Completed')},{r.at:%F %R},{0 if r.kind == 'guest' else r.user},{r.item},{1 + r.n % 3},{r.item / 20}"
        ),
        "buy buy undo shown guest",
        {"positive": "completed", "missing": {"user": 0}, "columns": {"user": "Customer User ID"}},
    ),
    "Magento": Layout(
        "item_id,order_id,customer_id,product_id,created_at,qty_ordered,qty_refunded,price",
        lambda r: (
            f"{r.n + 1},{r.n // 2},{r.user},{r.item},{r.at:%F %T},1.0000,{r.word(buy=0, undo=1)}.0000,{r.item}.9900"
        ),
        "buy buy buy undo",
        {"columns": {"item": "product_id", "count": "qty_ordered", "type": "qty_refunded"}},
    ),
    "Amazon Seller Central": Layout(
        "amazon-order-id\tpurchase-date\tlast-updated-date\torder-status\tbuyer-email\tsku\tquantity",
        lambda r: (
            f"302-{r.n}\t{r.at:%FT%T}+00:00\t{r.at + timedelta(2):%FT%T}+00:00\t{r.word(buy='Shipped', undo='Cancelled')}\t{r.user}\t{r.item}\t{r.word(buy=1, undo=0)}"
        ),
        "buy buy undo",
        {"columns": {"user": "buyer-email", "timestamp": "purchase-date"}},
    ),
    "Spotify": Layout(
        "ts,username,platform,ms_played,spotify_track_uri,reason_end,shuffle,skipped",
        lambda r: (
            f"{r.at:%FT%TZ},{r.user},ios,{r.n * 700},{r.item},{r.word(view='trackdone', shown='fwdbtn')},{r.n % 3 == 0},{r.kind == 'shown'}"
        ),
        "view view shown",
        {"columns": {"item": "spotify_track_uri", "type": "skipped"}},
    ),
    "Steam": Layout(
        "",
        lambda r: f"{r.user},{r.item},{r.word(buy='purchase,1.0', view=f'play,{r.n / 4 + 1}')},0",
        "view buy",
        {"columns": {"user": 1, "item": 2, "count": 4}},
        step=0,
    ),
    "Diginetica": Layout(
        "sessionId;userId;itemId;timeframe;eventdate",
        lambda r: (
            f"{r.n // 2};{'NA' if r.kind == 'guest' else r.user};{r.item};{r.n * 5231};{r.at:%F}"
        ),
        "view guest",
        {"implicit": True},
        step=DAY,
    ),
    "Coveo": Layout(
        "session_id_hash,event_type,product_action,product_sku_hash,server_timestamp_epoch_ms",
        lambda r: (
            f"{r.user},{r.word(view='event_product,detail', buy='event_product,add', undo='event_product,remove', shown='pageview,')},{'' if r.kind == 'shown' else r.item},{r.unix}000"
        ),
        "view buy undo shown",
        {
            "positive": "detail,add",
            "columns": {
                "user": "session_id_hash",
                "item": "product_sku_hash",
                "type": "product_action",
                "timestamp": "server_timestamp_epoch_ms",
            },
        },
    ),
    "Square": Layout(
        "Date,Time,Time Zone,Category,Item,Qty,Gross Sales,Event Type,Customer ID",
        lambda r: (
            f"{r.at:%m/%d/%y,%T},UTC,Drinks,{r.item},{r.word(buy='1.0,$4.50,Payment', undo='-1.0,-$4.50,Refund', guest='2.0,$9.00,Payment')},{'' if r.kind == 'guest' else r.user}"
        ),
        "buy buy undo guest",
        {"positive": "payment"},
    ),
    "a German ERP": Layout(
        "Belegnr;Belegart;Belegdatum;Kundennr;Artikelnr;Menge;Netto",
        lambda r: (
            f"B{r.n};{r.word(buy='Rechnung', undo='Gutschrift')};{r.at:%d.%m.%Y};{r.user};{r.item};{1 + r.n % 4};{r.n},90"
        ),
        "buy buy buy undo",
        {"positive": "Rechnung", "negative": "Gutschrift"},
        step=DAY,
    ),
    "Data Mining Cup 2016": Layout(
        "orderID;orderDate;articleID;sizeCode;quantity;price;customerID;deviceID;paymentMethod;returnQuantity",
        lambda r: (
            f"a{r.n // 2};{r.at:%F};{r.item};{36 + r.n % 5};1;{r.item / 10};{r.user};{r.n % 4};BPRG;{r.word(buy=0, undo=1)}"
        ),
        "buy undo",
        {"columns": {"type": "returnQuantity"}},
        step=DAY,
    ),
    "Trivago": Layout(
        "user_id,session_id,timestamp,step,action_type,reference,platform,device",
        lambda r: (
            f"{r.user},s{r.n // 4},{r.unix},{r.n % 4 + 1},{r.word(view='interaction item image', buy='clickout item', shown='change of sort order')},{'price only' if r.kind == 'shown' else r.item},AU,mobile"
        ),
        "view buy shown",
        {"positive": "interaction item image,clickout item", "columns": {"item": "reference"}},
    ),
}


@pytest.mark.parametrize("is_answered", [False, True], ids=["as it comes", "answered"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_log_is_read_rightly_or_asked_about(layout, is_answered):
    rows = rows_of(layout.kinds)
    source = file("\n".join(filter(None, (layout.header, *map(layout.line, rows)))))
    try:
        data = load(source, **(layout.options or {}) if is_answered else {})
    except InputError:
        if is_answered or not layout.options:
            raise
        return
    chosen = sorted((r.user, r.item, r.unix) for r in rows if r.kind in ("view", "buy"))
    assert [(int(u), int(i)) for u, i, _ in triples(data)] == [row[:2] for row in chosen]
    times = [] if data.history.times is None else (data.history.times // 10**6).tolist()
    assert times == [unix - unix % layout.step for *_, unix in chosen if layout.step]
