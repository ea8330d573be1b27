"""What the recommenders share when they are used alone, with no fairness step."""

from dataclasses import asdict
from typing import Any, ClassVar, Self

from equirec.errors import InputError
from equirec.pipeline.recommending import OfUsers, Recommending
from equirec.storage.archive import refusing_damage
from equirec.storage.saving import Stored
from equirec.storage.schema import KINDS


class Standalone(Recommending[OfUsers], Stored):
    """A dataclass whose fields are its settings."""

    name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.kind = cls.__name__

    def _state(self) -> dict[str, Any]:
        if self.kind not in KINDS:
            raise InputError(f"Only built-in recommenders are saved alone, and not a {self.kind}.")
        return {"trained": self.trained, "settings": asdict(self)}  # type: ignore[call-overload]

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        with refusing_damage("This model"):
            loaded = cls(**state["settings"])
        loaded._trained = state["trained"]
        return loaded
