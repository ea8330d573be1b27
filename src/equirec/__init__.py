"""Find unequal service between groups of users, close the gap, and prove it on unseen ratings."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from equirec.data.dataset import Dataset
    from equirec.data.loading import load
    from equirec.data.sample import sample
    from equirec.errors import EquirecError, InputError
    from equirec.fairness.assignment import assign
    from equirec.model.adjust import Adjuster, adjust
    from equirec.model.audit import audit
    from equirec.model.fair import FairRecommender
    from equirec.recommenders.als import ALS
    from equirec.recommenders.baseline import Baseline
    from equirec.recommenders.bayes import Bayes
    from equirec.recommenders.cascade import Cascade
    from equirec.recommenders.collaborative import Collaborative
    from equirec.recommenders.content import Content
    from equirec.recommenders.mixed import Mixed
    from equirec.recommenders.weighted import Weighted
    from equirec.study.reproduction import reproduce

__all__ = [
    "ALS",
    "Adjuster",
    "Baseline",
    "Bayes",
    "Cascade",
    "Collaborative",
    "Content",
    "Dataset",
    "EquirecError",
    "FairRecommender",
    "InputError",
    "Mixed",
    "Weighted",
    "adjust",
    "assign",
    "audit",
    "load",
    "reproduce",
    "sample",
]

# Exports load on first use, so that `equirec --help` imports neither Numba nor Polars.
_MODULES = {
    "Adjuster": "model.adjust",
    "Dataset": "data.dataset",
    "EquirecError": "errors",
    "FairRecommender": "model.fair",
    "InputError": "errors",
    "adjust": "model.adjust",
    "assign": "fairness.assignment",
    "audit": "model.audit",
    "load": "data.loading",
    "reproduce": "study.reproduction",
    "sample": "data.sample",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'equirec' has no attribute {name!r}")
    module = _MODULES.get(name, f"recommenders.{name.lower()}")
    return getattr(import_module(f"equirec.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
