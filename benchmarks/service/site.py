"""A simulated site, which drives the real service over HTTP. Every figure is simulated.

`prices`: visits by activity on two API processes, with a fifth of the items sold out midway.
`experiment`: fair against base, for users who click on the sample's held-back plays.
`sequences`: many experiments whose truth is known, on the intervals alone.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import equirec
from benchmarks.service.traffic import HEADERS
from benchmarks.service.upload import database_servers
from benchmarks.support import data_folder, print_table
from equirec.data.sample import play_tables
from equirec.data.writing import csv_bytes
from equirec.evaluation.experiment import effect
from equirec.fairness.lists.traffic import at_prices
from equirec.service.training import execute_run
from tests.service.support import (
    MUSIC,
    new_database,
    ok,
    open_service,
    serving,
    start,
    stored_model,
)

CLIENTS, WINDOW = 4, 5_000
WORTHS = 1 / np.log2(np.arange(10) + 2)
Tables = dict[str, pl.DataFrame]
Figures = Iterator[tuple[str, str]]


def sample() -> tuple[Tables, dict[str, Any]]:
    tables = play_tables()
    items = tables["items"].with_columns(small=pl.len().over("artist") <= 8)
    options = {"recommender": "item-knn", "providers": "artist", "floors": {"small=true": 50}}
    return tables | {"events": tables["history"], "items": items}, options


def movielens() -> tuple[Tables, dict[str, Any]]:
    data = equirec.load(data_folder("ml-1m"), implicit=True)
    pairs = {"user": data.user_ids[data.ratings.users], "item": data.item_ids[data.ratings.items]}
    users = pl.DataFrame({"user": data.user_ids, "gender": data.user_attributes["gender"]})
    items = data.item_ids.to_frame("item")
    return {"events": pl.DataFrame(pairs), "users": users, "items": items}, {"providers": "item"}


@contextmanager
def site(server_url: str | None, tables: Tables, options: dict[str, Any]) -> Iterator[Any]:
    """Two API processes on one database, and the live model."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = stack.enter_context(new_database(server_url, folder))
        servers = [stack.enter_context(serving(url, folder, "--no-worker")) for _ in range(2)]
        client, service = servers[0].client, stack.enter_context(open_service(url))
        ok(client.post("/v1/projects", json={"id": "music", "kind": "interactions"}), 201)
        for kind in ("events", "users", "items"):
            ok(client.post(f"{MUSIC}/{kind}", content=csv_bytes(tables[kind])))
        execute_run(service, run_id := start(client, **options))
        yield servers, stored_model(service, {"id": run_id})


def visit(
    servers: list[Any], users: list[str], react: Callable[..., Any] | None = None
) -> list[Any]:
    """Each visit's reply, in order. `react` gives the events that follow one."""
    replies: list[Any] = [None] * len(users)
    turns = iter(range(len(users)))

    def browse(number: int) -> None:
        connection = HTTPConnection(servers[number % 2].url.removeprefix("http://"))

        def call(method: str, path: str, body: Any = None) -> Any:
            connection.request(method, MUSIC + path, body and json.dumps(body), HEADERS)
            reply = connection.getresponse()
            assert reply.status == 200, reply.read()
            return json.load(reply)

        for at in turns:
            replies[at] = call("GET", f"/users/{users[at]}/recommendations")
            if react and (events := react(users[at], replies[at])):
                call("POST", "/events", events)

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(browse, range(CLIENTS)))
    return replies


def prices(server_url: str | None, tables: Tables, options: dict[str, Any], size: int) -> Figures:
    random, had = np.random.default_rng(0), tables["events"].unique(["user", "item"]).sort("user")
    users = had["user"].gather(random.integers(len(had), size=size)).to_list()
    gone = tables["items"]["item"].sample(fraction=0.2, seed=0).to_list()
    halves, spec = (users[: size // 2], users[size // 2 :]), options["providers"]
    with site(server_url, tables, options) as (servers, model):
        replies = visit(servers, halves[0])
        sold_out = [{"item": item, "available": False} for item in gone]
        ok(servers[0].client.post(f"{MUSIC}/items", json=sold_out))
        replies += visit(servers, halves[1])
    fixed = [
        dict(each.recommend().group_by("user", maintain_order=True).agg("item").rows())
        for each in (model, model.without_items(gone))
    ]
    shown = {
        "fixed": [own[user] for own, half in zip(fixed, halves, strict=True) for user in half],
        "moving": [[row["item"] for row in reply["data"]] for reply in replies],
    }
    demand = had.join(tables["items"], on="item")
    due = pl.concat(
        rows.group_by(spec).agg(due=pl.len() / len(rows) / 2)
        for rows in (demand, demand.filter(~pl.col("item").is_in(gone)))
    )
    unpriced, scores = at_prices(model, 0 * model.trained.adjustment.sets.prices), {}
    yield "The run's shortfall", f"{model.report['reranking']['delivered']['shortfall']:.3f}"
    for name, lists in shown.items():
        places = (
            pl.DataFrame({"user": users, "item": lists}).with_row_index("visit").explode("item")
        )
        places = places.with_columns(worth=np.tile(WORTHS / WORTHS.sum() / size, size))
        places = places.join(tables["items"], on="item").sort("visit")
        missing = pl.concat([due, places.group_by(spec).agg(due=-pl.sum("worth"))])
        shortfall = missing.group_by(spec).sum()["due"].clip(0).sum()
        yield f"Served at {name} prices", f"{shortfall:.3f}"
        pairs = places["user", "item"].unique().sort("user", "item")
        own = unpriced.recommend(n=len(tables["items"]), candidates=pairs)["user", "item", "score"]
        scores[name] = (
            places.join(own, on=("user", "item")).select(pl.col("score").dot("worth")).item()
        )
        if "floors" in options:
            by_visit = places.group_by("visit", maintain_order=True).agg(
                pl.col("worth").dot("small")
            )
            shares = 100 * size * by_visit["worth"].rolling_mean(WINDOW).drop_nulls()
            yield (
                f"A floor of 50% over any 5,000, {name}",
                f"{shares.min():.1f} to {shares.max():.1f}%",
            )
    yield "Summed score, moving against fixed", f"{scores['moving'] / scores['fixed'] - 1:+.1%}"


def experiment(server_url: str | None, size: int) -> Figures:
    (tables, _), random = sample(), np.random.default_rng(0)
    liked = set(tables["feedback"]["user", "item"].rows())

    def chances(user: str, items: list[str]) -> Any:
        return WORTHS * [0.8 if (user, item) in liked else 0.01 for item in items]

    def click(user: str, reply: Any) -> list[Any]:
        items = [row["item"] for row in reply["data"]]
        chosen = np.flatnonzero(random.random(10) < chances(user, items))
        return [{"user": user, "item": items[at], "list": reply["list"]} for at in chosen]

    options = {"recommender": "item-knn", "providers": "artist"}
    with site(server_url, tables, options) as (servers, model):
        client, arms = servers[0].client, {"control": {"variant": "base"}, "fair": {}}
        started = ok(client.post(f"{MUSIC}/experiments", json={"arms": arms}), 201)["id"]
        visit(servers, tables["users"]["user"].head(size).to_list(), click)
        ok(servers[1].client.get(f"{MUSIC}/impressions"))
        found = ok(client.get(f"{MUSIC}/experiments/{started}"))
    base, fair = (
        np.mean([chances(*row) for row in lists.group_by("user").agg("item").rows()])
        for lists in (model.recommend(fair=False), model.recommend())
    )
    yield "The true effect, at the run's prices", f"{fair / base - 1:+.1%}"
    yield "The service says", " ".join(found["summary"])


def sequences(count: int = 1_000, users: int = 20_000, looks: int = 100) -> Figures:
    """Users keep arriving and returning, and their click rates differ widely around 3%."""
    random = np.random.default_rng(0)
    for lift in (0, 10):
        decided = covered = found = 0
        for _ in range(count):
            is_treated, comes = (
                random.random(users) < 0.5,
                np.sort(random.integers(looks, size=users)),
            )
            tastes = random.exponential(0.03, users).clip(0, 0.9) * (1 + lift / 100 * is_treated)
            returns, (places, clicks), results = (
                random.beta(0.5, 15, users),
                np.zeros((2, users)),
                [],
            )
            for look in range(looks):
                here = comes.searchsorted(look, "right")
                visits = np.flatnonzero(
                    (comes[:here] == look) | (random.random(here) < returns[:here])
                )
                places[visits] += 10
                clicks[visits] += random.binomial(10, tastes[visits])
                rates, arm = clicks[:here] / places[:here], is_treated[:here]
                results.append(effect(rates[~arm], rates[arm]))
            decided += any(each["verdict"] != "undecided" for each in results)
            found += any(each["verdict"] == "better" for each in results)
            bounds = [each["interval"] for each in results if each["interval"]]
            covered += all(low <= lift <= high for low, high in bounds)
        outcome = f"found in {found / count:.1%}" if lift else f"{decided / count:.1%} ever decide"
        yield (
            f"A true lift of {lift}%",
            f"{outcome}; inside every interval in {covered / count:.1%}",
        )


def main() -> None:
    servers, parser = database_servers(), argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["prices", "experiment", "sequences"])
    parser.add_argument("--data", choices=["sample", "movielens"], default="sample")
    parser.add_argument("--database", choices=list(servers), default="SQLite")
    parser.add_argument("--requests", type=int, default=100_000)
    asked = parser.parse_args()
    data, server_url = (
        {"sample": sample, "movielens": movielens}[asked.data],
        servers[asked.database],
    )
    parts = {
        "prices": lambda: prices(server_url, *data(), asked.requests),
        "experiment": lambda: experiment(server_url, asked.requests),
        "sequences": sequences,
    }
    print_table(["Simulated", ""], parts[asked.part]())


if __name__ == "__main__":
    main()
