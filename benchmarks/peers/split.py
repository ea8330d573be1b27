"""The splits that every library gets, and the plain NumPy that judges them all."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

RELEVANT = 4


class Step(NamedTuple):
    """`work` is timed. `judge` is not, and says how accurate its result is."""

    work: Callable[[], Any]
    judge: Callable[[Any], str]


@dataclass
class Split:
    """Rows of user, item and any rating, all whole numbers, sorted by user."""

    train: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, movielens: Path) -> "Split":
        rows = np.loadtxt(movielens / "ratings.dat", int, delimiter=":", usecols=(0, 2, 4))
        rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
        held_out = np.random.default_rng(0).permutation(len(rows)) < len(rows) // 5
        return cls(rows[~held_out], rows[held_out])

    @property
    def users(self) -> np.ndarray:
        return np.unique(self.train[:, 0])

    def rmse(self, predictions: Any) -> str:
        errors = np.clip(np.asarray(predictions), 1, 5) - self.test[:, 2]
        return f"RMSE {np.sqrt(np.mean(errors**2)):.4f}"

    def recall(self, lists: Any) -> str:
        """From twenty items for each of `users`. Every held-out item is relevant."""
        keys = self.users[:, None] << 32 | np.asarray(lists).astype(int).reshape(-1, 20)
        hits = np.isin(keys, self.test[:, 0] << 32 | self.test[:, 1]).sum(axis=1)
        counts = np.bincount(self.test[:, 0], minlength=self.users[-1] + 1)[self.users]
        return f"Recall@20 {np.mean(hits[counts > 0] / counts[counts > 0]):.4f}"

    def ndcg(self, lists: Any) -> str:
        """From ten items for each of `users`. Users with no relevant held-out item are left out."""
        relevant = self.test[self.test[:, 2] >= RELEVANT]
        keys = self.users[:, None] << 32 | np.asarray(lists).astype(int).reshape(-1, 10)
        hits = np.isin(keys, relevant[:, 0] << 32 | relevant[:, 1])
        counts = np.bincount(relevant[:, 0], minlength=self.users[-1] + 1)[self.users]
        discounts = 1 / np.log2(np.arange(2, 12))
        ideal = discounts.cumsum()[counts.clip(1, 10) - 1]
        return f"NDCG@10 {np.mean((hits @ discounts / ideal)[counts > 0]):.4f}"
