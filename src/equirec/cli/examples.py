"""The demo's example of every input file, made from the synthetic samples."""

import numpy as np
import polars as pl

from equirec.compute.parallel import serial_blas
from equirec.data.ids import positions
from equirec.data.sample import play_tables, sample_tables
from equirec.data.writing import csv_bytes
from equirec.models.ratings.als import ALS
from equirec.models.ratings.recommender import Baseline


def example_files() -> dict[str, bytes]:
    """`als` on 80% of the ratings stands for the outside model, and `baseline` for an older one."""
    tables = sample_tables()
    ratings = tables["ratings"]
    is_held_out = np.random.default_rng(0).random(len(ratings)) < 0.2
    outside, earlier = (each.fit(ratings.filter(~is_held_out)) for each in (ALS(), Baseline()))
    held_out = ratings.filter(is_held_out).select("user", "item", "rating")

    def predicted(pairs: pl.DataFrame) -> pl.DataFrame:
        return pairs.with_columns(outside.predict(pairs)["prediction"].round(3))

    pairs = (
        tables["users"]
        .select("user")
        .head(3)
        .join(tables["items"].select("item").head(40), how="cross", maintain_order="left_right")
    )
    examples = tables | {
        "predictions": predicted(held_out),
        "old-predictions": held_out.with_columns(earlier.predict(held_out)["prediction"].round(3)),
        "pairs": pairs.gather_every(13),
        "candidates": predicted(pairs),
    }
    examples |= _list_examples()
    return {f"{name}.csv": csv_bytes(table) for name, table in examples.items()}


def _list_examples() -> dict[str, pl.DataFrame]:
    """A truncated SVD stands for the outside ranker, and a coarser one for its predecessor."""
    tables = play_tables()
    users, items, history = tables["users"]["user"], tables["items"]["item"], tables["history"]
    played = np.zeros((len(users), len(items)))
    played[positions(history["user"], users), positions(history["item"], items)] = 1
    with serial_blas():
        axes = np.linalg.eigh(played.T @ played)[1]

    def ranked(factors: int, n: int) -> pl.DataFrame:
        scores = (played @ axes[:, -factors:] @ axes[:, -factors:].T).round(4)
        scores[played > 0] = -np.inf
        top = np.argsort(-scores, axis=1, kind="stable")[:, :n]
        columns = {
            "user": users.gather(np.repeat(np.arange(len(users)), n)),
            "item": items.gather(top.ravel()),
            "rank": np.tile(np.arange(1, n + 1), len(users)),
            "score": np.take_along_axis(scores, top, axis=1).ravel(),
        }
        return pl.DataFrame(columns)

    return {
        "history": history,
        "clicks": tables["feedback"],
        "artists": tables["items"].select("item", "name", "artist"),
        "songs": tables["items"],
        "lists": ranked(factors=12, n=50),
        "old-lists": ranked(factors=4, n=10),
        "top-60": ranked(factors=4, n=60),
    }
