"""An example of every input file, made from the synthetic sample."""

import numpy as np
import polars as pl

from equirec.data.sample import sample_tables
from equirec.data.writing import csv_bytes
from equirec.recommenders.als import ALS


def example_files() -> dict[str, bytes]:
    """Plain `als`, trained on 80% of the ratings, plays the outside model."""
    tables = sample_tables()
    ratings = tables["ratings"]
    is_held_out = np.random.default_rng(0).random(len(ratings)) < 0.2
    outside = ALS().fit(ratings.filter(~is_held_out))

    def predicted(pairs: pl.DataFrame) -> pl.DataFrame:
        return pairs.with_columns(outside.predict(pairs)["prediction"].round(3))

    pairs = (
        tables["users"]
        .select("user")
        .head(3)
        .join(tables["items"].select("item").head(40), how="cross", maintain_order="left_right")
    )
    examples = tables | {
        "predictions": predicted(ratings.filter(is_held_out).select("user", "item", "rating")),
        "pairs": pairs.gather_every(13),
        "candidates": predicted(pairs),
    }
    return {f"{name}.csv": csv_bytes(table) for name, table in examples.items()}
