"""An audit with intervals, against Fairlearn's MetricFrame without: python -m benchmarks.audit

Both start from pandas frames of MovieLens 1M ratings, with each item's mean as the prediction.
It also counts how often the intervals cover the truth, with MovieLens' users as the population.
"""

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame
from sklearn.metrics import mean_absolute_error, mean_squared_error

import equirec
from benchmarks.support import data_folder, duration, print_table, timed
from equirec.evaluation.intervals import mean_intervals

GROUPINGS = ["gender", "age", "occupation"]


def movielens() -> tuple[pd.DataFrame, pd.DataFrame]:
    def read(name: str, columns: list[str]) -> pd.DataFrame:
        table = pd.read_csv(data_folder("ml-1m") / name, sep=":", header=None)
        return table.iloc[:, : 2 * len(columns) : 2].set_axis(columns, axis=1)

    ratings = read("ratings.dat", ["user", "item", "rating"])
    ratings["prediction"] = ratings.groupby("item").rating.transform("mean")
    return ratings, read("users.dat", ["user", *GROUPINGS])


def metric_frames(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """One MetricFrame for each grouping, from rows that already carry the attributes."""
    metrics = {"mse": mean_squared_error, "mae": mean_absolute_error}
    return [
        MetricFrame(
            metrics=metrics, y_true=rows.rating, y_pred=rows.prediction, sensitive_features=rows[by]
        ).by_group
        for by in GROUPINGS
    ]


def compare(predictions: pd.DataFrame, users: pd.DataFrame) -> list[str]:
    joined = predictions.merge(users)
    theirs, frames = timed(lambda: metric_frames(joined))
    ours, report = timed(
        lambda: equirec.audit(predictions, users=users, group=GROUPINGS, group_loss="ratings"), 7
    )
    difference = max(
        abs(report["groupings"][by]["groups"][str(name)]["loss"] - loss)
        for by, frame in zip(GROUPINGS, frames, strict=True)
        for name, loss in frame.mse.items()
    )
    times = [duration(ours), duration(theirs), f"{theirs / ours:.1f}×"]
    return [f"{len(predictions):,}", *times, f"{difference:.0e}"]


def coverage(predictions: pd.DataFrame, size: int, trials: int = 4_000) -> list[str]:
    """Of loss and of mean error, with users and then ratings counting once."""
    errors = predictions.prediction - predictions.rating
    by_user = pd.DataFrame({"loss": errors**2, "error": errors}).groupby(predictions.user)
    values, counts = by_user.mean().to_numpy().T, by_user.size().to_numpy(float)
    drawn = np.random.default_rng(0).integers(len(counts), size=size * trials)
    codes = np.arange(len(drawn)) % trials
    shares = []
    for weights in (np.ones(len(counts)), counts):
        truths = np.average(values, axis=1, weights=weights)[:, None]
        bounds = mean_intervals(values[:, drawn], weights[drawn], codes, trials)
        shares += np.mean((bounds[..., 0] <= truths) & (truths <= bounds[..., 1]), axis=1).tolist()
    return [f"{size:,}", *(f"{share:.1%}" for share in shares)]


def main() -> None:
    ratings, users = movielens()
    print_table(
        ["Predictions", "equirec.audit", "MetricFrame", "Speed-up", "Largest difference"],
        [compare(ratings.sample(size, random_state=0), users) for size in (200_000, 1_000_000)],
    )
    print()
    print_table(
        ["Users in the group", "Loss", "Mean error", "Loss, pooled", "Mean error, pooled"],
        [coverage(ratings.sample(200_000, random_state=0), size) for size in (10, 30, 100, 1_000)],
    )


if __name__ == "__main__":
    main()
