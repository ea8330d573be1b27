"""RecTools' `calc_metrics` on a folder of `lists.csv` and `feedback.csv`.

It runs under a Python that has RecTools, prints its seconds, and writes each user's measures.
"""

import sys
from pathlib import Path

import pandas as pd
from rectools.metrics import NDCG, HitRate, Precision, Recall, calc_metrics

from benchmarks.support import timed

folder = Path(sys.argv[1])
lists, feedback = (
    pd.read_csv(folder / f"{name}.csv").rename(columns={"user": "user_id", "item": "item_id"})
    for name in ("lists", "feedback")
)
metrics = {
    "ndcg": NDCG(10, divide_by_achievable=True),
    "recall": Recall(10),
    "precision": Precision(10),
}
print(timed(lambda: calc_metrics(metrics, lists, feedback), repeats=5)[0])
metrics["hit_rate"] = HitRate(10)
by_user = pd.DataFrame({name: of.calc_per_user(lists, feedback) for name, of in metrics.items()})
by_user.rename_axis("user").to_csv(folder / "rectools.csv")
