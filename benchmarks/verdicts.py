"""How often the verdict is wrong, and how often the gap's interval holds the truth.

The users are those of MovieLens 1M, with their errors under `als` on a held-out fifth.
"""

import sys

import numpy as np

import equirec
from benchmarks.support import data_folder, print_table
from equirec.data.splits import held_out_mask
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.gap import LOSS, Sense
from equirec.evaluation.ratings.errors import Errors
from equirec.groups.forming import Groups
from equirec.measures.losses import member_weights
from equirec.models.ratings.predictor import Training, learn_rater

SHAPES = {
    "2 halves": [3020] * 2,
    "2 of 30 users": [30] * 2,
    "5,900 and 140": [5900, 140],
    "7 of 10 to 3,000": [10, 30, 100, 300, 1000, 1600, 3000],
    "50 of 120": [120] * 50,
    "50 of 6": [6] * 50,
    "2 of 3,010, and 20 of one user": [3010] * 2 + [1] * 20,
    "2 of 3,000, and 48 of one user": [2996] * 2 + [1] * 48,
}


def held_out_errors() -> Errors:
    data = equirec.load(data_folder("ml-1m"))
    is_unseen = held_out_mask(data.ratings, 0.2, "random", 0)
    unseen, training = data.ratings.take(is_unseen), data.ratings.take(~is_unseen)
    model = learn_rater(equirec.ALS(), Training(training, data.tags, data.scale))
    return Errors(unseen, model.predict(unseen.users, unseen.items))


def rates(errors: Errors, sizes: list[int], group_loss: str, draws: int) -> list[float]:
    """False gaps, false biases, and the coverage of a true gap of 20%."""
    counts = errors.ratings.user_counts
    raters, weights = np.flatnonzero(counts), member_weights(counts, group_loss)
    codes = np.repeat(np.arange(len(sizes)), sizes)[: len(raters)]
    groups = Groups("shuffled", tuple(map(str, range(len(sizes)))), codes)
    losses, leans = errors.by_user["loss"], errors.by_user["mean_error"]
    signed, outcomes = Sense(False, unit=errors.overall["rmse"]), []
    for seed in range(draws):
        random = np.random.default_rng(seed)
        users = random.permutation(raters)[: len(codes)]
        shuffled = Comparison(groups, weights[users], seed)
        drawn = random.choice(raters, len(codes))
        unequal = losses[drawn] * np.where(codes == 0, 1.2**2, 1)
        low, high = Comparison(groups, weights[drawn], seed).test(unequal)["gap"]["interval"]
        outcomes.append(
            (
                shuffled.test(losses[users], LOSS)["verdict"] == "gap",
                shuffled.test(leans[users], signed)["verdict"] == "gap",
                low <= 20 <= high,
            )
        )
    return np.mean(outcomes, axis=0).tolist()


def main(draws: int = 1000) -> None:
    errors, rows = held_out_errors(), []
    for name, sizes in SHAPES.items():
        both = zip(
            *(rates(errors, sizes, loss, draws) for loss in ("users", "ratings")), strict=True
        )
        rows.append([name, *(f"{users:.1%}, {ratings:.1%}" for users, ratings in both)])
    print_table(["Groups", "False gap", "False bias", "Interval covers"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
