"""Models whose file also holds a report, and their parts as the service stores them."""

import io
import json
from collections.abc import Sequence
from typing import Any

from equirec.errors import InputError
from equirec.report.result import Report
from equirec.storage.archive import pack, refusing_damage, unpack
from equirec.storage.records import join, split
from equirec.storage.saving import Stored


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

    @classmethod
    def _parsed(cls, state: dict[str, Any]) -> dict[str, Any]:
        return state | {"report": Report(dict(json.loads(state["report"])))}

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
