"""The quickest assembly found for `equirec run` on clicks: implicit, RecTools and FairDiverse.

python -m benchmarks.peers.assembly_clicks CLICKS USERS OUT SETTINGS

It holds out a fifth, trains ALS, and measures the lists by group and by provider. Then it trains
on everything and writes everyone's list. With a `strength` in SETTINGS, which is JSON, CP-Fair
re-ranks both times. It prints its held-out figures as JSON.
"""

import importlib
import importlib.util
import json
import os
import sys
import types
from pathlib import Path

# implicit asks for one BLAS thread while it trains, and runs threads of its own to recommend.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "TQDM_DISABLE": "1"}

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from rectools.metrics import NDCG, HitRate, Precision, Recall
from rectools.metrics.base import merge_reco
from rectools.metrics.classification import calc_confusions
from scipy.sparse import csr_matrix

LENGTH = 10
WORTHS = 1 / np.log2(np.arange(LENGTH) + 2)


def cp_fair(is_popular: np.ndarray, strength: float):
    """FairDiverse's quickest re-ranker, without the package's imports of PyTorch and of solvers."""
    root = Path(importlib.util.find_spec("fairdiverse").origin).parent / "recommendation"
    for name, folder in (("fd", root), ("fd.rerank_model", root / "rerank_model")):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(folder)]
    sys.modules["fd.utils"] = types.ModuleType("fd.utils")
    sys.modules["fd.utils"].Build_Adjecent_Matrix = lambda config: (np.eye(2)[1 * is_popular], {})
    config = {"item_num": len(is_popular), "group_num": 2, "lambda": strength}
    return importlib.import_module("fd.rerank_model.CPFair").CPFair(config)


def most_popular_fifth(matrix: csr_matrix) -> tuple[np.ndarray, float]:
    """Which items those are, and their share of the pairs."""
    counts = np.bincount(matrix.indices, minlength=matrix.shape[1])
    is_popular = np.zeros(len(counts), bool)
    is_popular[np.argsort(-counts, kind="stable")[: round(np.count_nonzero(counts) / 5)]] = True
    return is_popular, counts[is_popular].sum() / counts.sum()


def base_lists(model: AlternatingLeastSquares, matrix: csr_matrix) -> np.ndarray:
    return model.recommend(np.arange(matrix.shape[0]), matrix, LENGTH)[0]


def fair_lists(model: AlternatingLeastSquares, matrix: csr_matrix, strength: float) -> np.ndarray:
    scores = model.user_factors @ model.item_factors.T
    scores[matrix.nonzero()] = -1e9
    return np.array(cp_fair(most_popular_fifth(matrix)[0], strength).rerank(scores, LENGTH))


def as_frame(lists: np.ndarray) -> pd.DataFrame:
    users, ranks = np.indices(lists.shape).reshape(2, -1)
    return pd.DataFrame({"user_id": users, "item_id": lists.ravel(), "rank": ranks + 1})


def measure(lists: np.ndarray, past: csr_matrix, later: pd.DataFrame, groups: pd.Series) -> dict:
    merged = merge_reco(as_frame(lists), later)
    ndcg = NDCG(LENGTH, divide_by_achievable=True).calc_per_user_from_merged(merged)
    counts = calc_confusions(merged, LENGTH)
    others = {
        kind.__name__: kind(LENGTH).calc_per_user_from_confusion_df(counts)
        for kind in (Recall, Precision, HitRate)
    }
    by_user = pd.DataFrame({"NDCG": ndcg, **others})
    is_popular, due = most_popular_fifth(past)
    return {
        "ndcg": ndcg.mean(),
        "groups": by_user.groupby(groups).mean().to_dict("index"),
        "shortfall": abs((is_popular[lists] @ WORTHS).mean() / WORTHS.sum() - due),
    }


def main(clicks_file: str, users_file: str, out: str, settings_json: str) -> None:
    settings = json.loads(settings_json)
    strength = settings.pop("strength", None)
    clicks = pd.read_csv(clicks_file, usecols=["user", "item"])
    (users, user_ids), (items, item_ids) = (pd.factorize(clicks[name]) for name in clicks)
    groups = pd.read_csv(users_file, index_col="user")["group"].reindex(user_ids)
    groups = groups.reset_index(drop=True)

    def matrix_of(rows: np.ndarray | slice) -> csr_matrix:
        ones = np.ones(len(users), np.float32)[rows]
        return csr_matrix((ones, (users[rows], items[rows])), (len(user_ids), len(item_ids)))

    is_later = np.random.default_rng(0).random(len(users)) < 0.2
    past = matrix_of(~is_later)
    later = pd.DataFrame({"user_id": users[is_later], "item_id": items[is_later]})
    model = AlternatingLeastSquares(**settings, random_state=0)
    model.fit(past, show_progress=False)
    figures = {"base": measure(base_lists(model, past), past, later, groups)}
    if strength is not None:
        figures["fair"] = measure(fair_lists(model, past, strength), past, later, groups)

    # The delivered model starts from the judged one, and takes a single further sweep.
    whole, model.iterations = matrix_of(slice(None)), 1
    model.fit(whole, show_progress=False)
    top = as_frame(fair_lists(model, whole, strength) if strength else base_lists(model, whole))
    table = {"user": user_ids[top.user_id], "rank": top["rank"], "item": item_ids[top.item_id]}
    pd.DataFrame(table).to_csv(out, index=False)
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
