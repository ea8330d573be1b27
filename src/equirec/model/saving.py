"""Saving and loading, for both kinds of result: a FairRecommender and an Adjuster."""

import io
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, ClassVar, Self

import equirec
from equirec.errors import InputError
from equirec.report.result import Report
from equirec.storage.archive import MODEL_FILE, pack, refusing_damage, unpack
from equirec.storage.folder import write_files
from equirec.storage.schema import check_content


class Saveable(ABC):
    """The model file holds the report too, so that it alone is enough."""

    kind: ClassVar[str]
    """Its name in model files, and among the exports of `equirec`."""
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
        with file.open("rb") as opened:
            return cls._open(opened, str(file), recommender)

    @classmethod
    def _open(cls, file: IO[bytes], label: str, recommender: Any) -> Self:
        state = unpack(file, label)
        with refusing_damage(label):
            check_content(state)
            report = Report(dict(json.loads(state["report"])))
        kind = cls if cls is not Saveable else getattr(equirec, state["kind"])
        if state["kind"] != kind.kind:
            raise InputError(f"{label} holds a {state['kind']}. Use equirec.{state['kind']}.load.")
        loaded = kind._restore(state, recommender)
        loaded._report = report
        return loaded
