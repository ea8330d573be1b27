"""How every re-ranker's lists are measured against FairDiverse's. Slots are not weighted."""

import numpy as np

LENGTH = 10


def figures(lists: np.ndarray, scores: np.ndarray, owners: np.ndarray) -> tuple[float, float]:
    """The share of slots of the less shown half of the providers, and that of summed score lost."""
    slots = np.sort(np.bincount(owners[lists].ravel(), minlength=owners.max() + 1))
    kept = np.take_along_axis(scores, lists, axis=1).sum(dtype=float)
    most = np.partition(scores, -LENGTH, axis=1)[:, -LENGTH:].sum(dtype=float)
    return float(slots[: len(slots) // 2].sum() / slots.sum()), float(1 - kept / most)
