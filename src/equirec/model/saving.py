"""Saving and loading, for both kinds of result: a FairRecommender and an Adjuster."""

import io
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from equirec.errors import InputError
from equirec.report.result import Report
from equirec.storage.archive import MODEL_FILE, pack, unpack
from equirec.storage.folder import write_files


class Saveable(ABC):
    """The model file holds the report too, so that it alone is enough."""

    kind: ClassVar[str]
    _report: Report | None = None

    @abstractmethod
    def _state(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self: ...

    @property
    def report(self) -> Report:
        """What the adjustment did on held-out ratings, and what it cost."""
        if self._report is None:
            raise InputError(f"This {type(self).__name__} is not trained yet. Call fit first.")
        return self._report

    def to_bytes(self) -> bytes:
        return pack(
            {"kind": self.kind, "report": json.dumps(self.report.document), **self._state()}
        )

    def save(self, folder: str | os.PathLike[str], also: Mapping[str, bytes] | None = None) -> None:
        """Write the model, report.json, report.html and the files in `also`: all, or none."""
        reports = {"report.json": self.report.to_json(), "report.html": self.report.to_html()}
        write_files(folder, {**reports, **(also or {}), MODEL_FILE: self.to_bytes()})

    @classmethod
    def from_bytes(cls, data: bytes, *, recommender: Any = None) -> Self:
        return cls._open(io.BytesIO(data), "This data", recommender)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, recommender: Any = None) -> Self:
        """Open a saved result. One built on your own class needs that class as `recommender`."""
        file = Path(folder) if Path(folder).is_file() else Path(folder, MODEL_FILE)
        if not file.is_file():
            raise InputError(
                f"{folder} holds no {MODEL_FILE}. Name the folder that a model was saved in."
            )
        return cls._open(file, str(file), recommender)

    @classmethod
    def _open(cls, file: Any, label: str, recommender: Any) -> Self:
        state = unpack(file, label)
        kinds: dict[str, Any] = {each.kind: each for each in Saveable.__subclasses__()}
        if state.get("kind") not in kinds:
            raise InputError(f"{label} is damaged: it does not say what kind of result it holds.")
        if cls is not Saveable and state["kind"] != cls.kind:
            raise InputError(f"{label} holds a {state['kind']}. Use equirec.{state['kind']}.load.")
        loaded = (kinds[state["kind"]] if cls is Saveable else cls)._restore(state, recommender)
        loaded._report = Report(json.loads(state["report"]))
        return loaded
