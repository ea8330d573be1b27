"""An example of every input file, made from the synthetic sample."""

import numpy as np
import polars as pl

from equirec.data.sample import sample_tables
from equirec.data.writing import csv_bytes
from equirec.recommenders.als import ALS
from equirec.recommenders.baseline import Baseline


def example_files() -> dict[str, bytes]:
    """Plain `als`, trained on 80% of the ratings, plays the outside model; `baseline`, its
    predecessor.
    """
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
    return {f"{name}.csv": csv_bytes(table) for name, table in examples.items()}
