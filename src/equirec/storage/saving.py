"""Saving and opening, for every kind of model."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import equirec
from equirec.errors import InputError
from equirec.storage.archive import MODEL_FILE, pack, refusing_damage, unpack, write_archive
from equirec.storage.folder import Content, write_files
from equirec.storage.schema import check_content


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
            >>> import equirec, tempfile
            >>> model = equirec.Popular().fit([("ana", "soup"), ("rui", "pie")])
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     model.save(folder)
            ...     same = equirec.Popular.load(folder)
        """
        model = partial(write_archive, self._content())
        write_files(folder, {**self._reports(), **(also or {}), MODEL_FILE: model})

    @classmethod
    def from_bytes(cls, data: bytes, *, recommender: Any = None) -> Self:
        """As `load`, for the `data` that `to_bytes` gave, and with the same `recommender`."""
        return cls._open(unpack(io.BytesIO(data), "This data"), "This data", recommender)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, recommender: Any = None) -> Self:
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
    def _parsed(cls, state: dict[str, Any]) -> dict[str, Any]:
        return state

    @classmethod
    def _open(cls, state: dict[str, Any], label: str, recommender: Any) -> Self:
        with refusing_damage(label):
            check_content(state)
            kind = getattr(equirec, state["kind"])
            state = kind._parsed(state)
        if kind.kind not in (getattr(cls, "kind", kind.kind), *cls._also_opens):
            raise InputError(f"{label} holds a {kind.kind}. Use equirec.{kind.kind}.load.")
        return (cls if hasattr(cls, "kind") else kind)._restore(state, recommender)
