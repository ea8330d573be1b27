"""LensKit, through its batch calls.

Training uses its threads. Batches use worker processes, which take longer to start than a factor
model's batch takes without them, so only the neighbourhoods get them.
"""

from typing import Any

import pandas as pd
from lenskit import batch, topn_pipeline
from lenskit.als import BiasedMFScorer
from lenskit.data import Dataset, ItemListCollection, from_interactions_df
from lenskit.knn import UserKNNScorer
from lenskit.pipeline import Pipeline

from benchmarks.peers.split import Split, Step

_COLUMNS = ["user_id", "item_id", "rating"]


class _Inputs:
    def __init__(self, split: Split) -> None:
        self.split = split
        self.data: Dataset = from_interactions_df(pd.DataFrame(split.train, columns=_COLUMNS))
        self.test = pd.DataFrame(split.test, columns=_COLUMNS)
        self.pairs = ItemListCollection.from_df(self.test, "user_id")

    def fit(self, scorer: Any = None) -> Pipeline:
        # "prefer" keeps the users' trained vectors, instead of solving for them at each query.
        scorer = scorer or BiasedMFScorer(user_embeddings="prefer")
        pipeline = topn_pipeline(scorer, predicts_ratings=True, n=10)
        pipeline.train(self.data)
        return pipeline

    def predict(self, pipeline: Pipeline, jobs: int | None = 1) -> ItemListCollection:
        return batch.predict(pipeline, self.pairs, n_jobs=jobs)

    def top_ten(self, pipeline: Pipeline) -> ItemListCollection:
        return batch.recommend(pipeline, self.split.users.tolist(), n=10, n_jobs=1)

    def rmse(self, predictions: ItemListCollection) -> str:
        scored = self.test.merge(predictions.to_df(), "left", on=_COLUMNS[:2])
        return self.split.rmse(scored["score"])

    def ndcg(self, lists: ItemListCollection) -> str:
        return self.split.ndcg(lists.to_df().sort_values(["user_id", "rank"])["item_id"])


def fit_factors(split: Split) -> Step:
    inputs = _Inputs(split)
    return Step(inputs.fit, lambda pipeline: inputs.rmse(inputs.predict(pipeline)))


def neighbours(split: Split) -> Step:
    inputs = _Inputs(split)
    return Step(
        lambda: inputs.predict(inputs.fit(UserKNNScorer(max_nbrs=40)), jobs=None), inputs.rmse
    )


def predict(split: Split) -> Step:
    inputs = _Inputs(split)
    pipeline = inputs.fit()
    return Step(lambda: inputs.predict(pipeline), inputs.rmse)


def top_ten(split: Split) -> Step:
    inputs = _Inputs(split)
    pipeline = inputs.fit()
    return Step(lambda: inputs.top_ten(pipeline), inputs.ndcg)
