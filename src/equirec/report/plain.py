"""Strict JSON values from NumPy ones."""

import math
from typing import Any

import numpy as np

Document = dict[str, Any]


def plain(value: Any) -> Any:
    """A copy made of JSON's own types, with null for whatever is not finite."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    return value


def interval(bounds: Any) -> list[float] | None:
    """[low, high], or null unless both are known."""
    low, high = bounds
    return [low, high] if math.isfinite(low) and math.isfinite(high) else None
