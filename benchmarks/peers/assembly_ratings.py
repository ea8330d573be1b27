"""The quickest audit that a user could assemble: `assembly_ratings FOLDER ratings|users`.

Cornac's MF predicts, implicit's ALS makes everyone's top 10, and Fairlearn's MetricFrame compares
the groups. Each is trained once, on 80% of the ratings. There is no repair, interval or report.
MetricFrame gets a row for each rating, as its documentation shows, or, quicker, for each user.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cornac.data import Dataset
from cornac.models import MF
from fairlearn.metrics import MetricFrame
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits


def rmse(_: np.ndarray, squares: np.ndarray) -> float:
    return float(np.sqrt(np.mean(squares)))


def main(folder: Path, rows: str) -> None:
    # implicit's documentation asks for this: BLAS's threads would fight its own.
    threadpool_limits(1, "blas")
    table = pd.read_csv(
        folder / "ratings.csv", usecols=["user", "item", "rating"], engine="pyarrow"
    )
    (users, user_ids), (items, item_ids) = pd.factorize(table["user"]), pd.factorize(table["item"])
    ratings = table["rating"].to_numpy(float)
    seen = np.random.default_rng(0).random(len(table)) < 0.8

    # Cornac's own `from_uir` loops over the rows in Python, which takes longer than its fit.
    maps = ({id_: place for place, id_ in enumerate(ids)} for ids in (user_ids, item_ids))
    data = Dataset(len(user_ids), len(item_ids), *maps, (users[seen], items[seen], ratings[seen]))
    mf = MF(k=10, max_iter=10, learning_rate=0.02, lambda_reg=0.02).fit(data)
    user, item = users[~seen], items[~seen]
    products = np.einsum("pf,pf->p", mf.u_factors[user], mf.i_factors[item])
    predictions = (mf.global_mean + mf.u_biases[user] + mf.i_biases[item] + products).clip(1, 5)

    genders = (
        pd.read_csv(folder / "users.csv", index_col="user")["gender"].reindex(user_ids).to_numpy()
    )
    squares = pd.Series((predictions - ratings[~seen]) ** 2, user)
    losses = squares.groupby(level=0).mean() if rows == "users" else squares
    values, groups = losses.to_numpy(), genders[losses.index]
    audit = MetricFrame(metrics=rmse, y_true=values, y_pred=values, sensitive_features=groups)

    rated = csr_matrix((np.ones(seen.sum(), np.float32), (users[seen], items[seen])))
    als = AlternatingLeastSquares(96, regularization=40, alpha=2, iterations=10, random_state=0)
    als.fit(rated, show_progress=False)
    lists = als.recommend(np.arange(rated.shape[0]), rated, 10)[0]
    listed = {"user": user_ids[: len(lists)].repeat(10), "item": item_ids[lists.ravel()]}
    pd.DataFrame(listed).to_csv(folder / "lists.csv", index=False)
    audit.by_group.to_csv(folder / "groups.csv")
    print(np.sqrt(squares.mean()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
