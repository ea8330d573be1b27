"""Saving and opening, for every kind of model."""

import io
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import equirec
from equirec.errors import InputError
from equirec.models.ratings.own import OwnRecommender
from equirec.models.ratings.recommender import Recommender
from equirec.report.result import Report
from equirec.storage.archive import MODEL_FILE, pack, refusing_damage, unpack, write_archive
from equirec.storage.folder import Content, write_files
from equirec.storage.records import join, split
from equirec.storage.schema import check_content

RecommenderLike = str | Recommender | OwnRecommender | type
"""A recommender, its class, a built-in name, or `module:Class`."""


class Stored(ABC):
    """A model that can be saved as one file."""

    kind: ClassVar[str]
    """Its name in model files, and among the exports of `equirec`."""
    _also_opens: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def _state(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self: ...

    def to_bytes(self) -> bytes:
        """The model file that `save` writes, in memory. `from_bytes` opens it."""
        return pack(self._content())

    def save(
        self, folder: str | os.PathLike[str], also: Mapping[str, Content] | None = None
    ) -> None:
        """Write model.zip, and any report.json and report.html: all of them or, on an error, none.

        Args:
            folder: Where to. It is made if need be, and its other files stay.
            also: The name and content of further files to write in the same step.

        Example:
            >>> import tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     model.save(folder)
            ...     same = equirec.FairRecommender.load(folder)
        """
        model = partial(write_archive, self._content())
        write_files(folder, {**self._reports(), **(also or {}), MODEL_FILE: model})

    @classmethod
    def from_bytes(cls, data: bytes, *, recommender: RecommenderLike | None = None) -> Self:
        """As `load`, for the `data` that `to_bytes` gave, and with the same `recommender`.

        Example:
            >>> same = equirec.FairRecommender.from_bytes(model.to_bytes())
        """
        return cls._open(unpack(io.BytesIO(data), "This data"), "This data", recommender)

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], *, recommender: RecommenderLike | None = None
    ) -> Self:
        """Open what `save` wrote, in this or any earlier version. Opening runs no code from it.

        Args:
            folder: The folder, or its model.zip.
            recommender: For a model built on your own class: that class, an untrained object of it
                or its `"module:Class"`. It is trained again on the stored data.

        Returns:
            The model, with any report. A damaged file raises InputError.
        """
        file = Path(folder) if Path(folder).is_file() else Path(folder, MODEL_FILE)
        if not file.is_file():
            raise InputError(
                f"{folder} holds no {MODEL_FILE}. Name the folder that a model was saved in."
            )
        with file.open("rb") as opened:
            return cls._open(unpack(opened, str(file)), str(file), recommender)

    def _content(self) -> dict[str, Any]:
        return {"kind": self.kind, **self._state()}

    def _reports(self) -> dict[str, str]:
        return {}

    @classmethod
    def _open(cls, state: dict[str, Any], label: str, recommender: Any) -> Self:
        with refusing_damage(label):
            check_content(state)
            kind = getattr(equirec, state["kind"])
            if issubclass(kind, Saveable):
                state["report"] = Report(dict(json.loads(state["report"])))
        if kind.kind not in (getattr(cls, "kind", kind.kind), *cls._also_opens):
            raise InputError(f"{label} holds a {kind.kind}. Use equirec.{kind.kind}.load.")
        return (cls if hasattr(cls, "kind") else kind)._restore(state, recommender)


class Saveable(Stored):
    """A result whose model file also holds its report."""

    _report: Report | None = None

    @property
    def report(self) -> Report:
        """The gap before and after, and what closing it cost, on held-out data."""
        if self._report is None:
            raise InputError(f"This {type(self).__name__} is not trained yet. Call fit first.")
        return self._report

    def _content(self) -> dict[str, Any]:
        return {"kind": self.kind, "report": json.dumps(self.report.document), **self._state()}

    def _reports(self) -> dict[str, str]:
        return {"report.json": self.report.to_json(), "report.html": self.report.to_html()}


def take_apart(model: Saveable) -> tuple[bytes, list[bytes]]:
    """A file that holds nothing of any user, and each user's record. Neither has the report."""
    content = {"kind": model.kind, **model._state()}
    shared, records = split(content, len(content["trained"].catalogue.user_ids))
    return pack(shared), records


def put_together(shared: bytes, records: Sequence[bytes], report: Report) -> Saveable:
    """The model that `take_apart` was given, with the users of these records alone."""
    label = "The stored model"
    with refusing_damage(label):
        state = join(unpack(io.BytesIO(shared), label), records)
    return Saveable._open(state | {"report": json.dumps(report.document)}, label, None)
