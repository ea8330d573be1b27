"""Auditing the predictions of any recommender."""

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from equirec.data.dataset import Dataset
from equirec.errors import InputError
from equirec.evaluation.errors import Errors, compare
from equirec.evaluation.intervals import RESAMPLES
from equirec.groups.forming import Groups, form_groups
from equirec.model.audit_report import audit_document
from equirec.options import MAX_SEED, GroupLoss, require_choice, require_number, require_whole
from equirec.reading.loading import Source, load
from equirec.reading.options import Columns, Layout, Missing, ScaleLike, options_among
from equirec.report.result import Report
from equirec.storage.folder import require_writable, write_files

MIN_RESAMPLES, MAX_RESAMPLES = 100, 20_000


@dataclass(frozen=True, repr=False)
class Audit(Report):
    """A report that can also give each user's loss, and act as a gate in a pipeline."""

    _data: Dataset = field(compare=False)
    _errors: Errors = field(compare=False)
    _groupings: Sequence[Groups] = field(compare=False)

    def user_losses(self) -> pl.DataFrame:
        """One row for each user with a prediction, with a column `group:SPEC` for each grouping."""
        by_user = self._errors.by_user
        columns = {"user": self._data.user_ids, "ratings": self._errors.ratings.user_counts}
        figures = (
            dict.fromkeys(("loss", "rmse", "mae")) | by_user | {"rmse": np.sqrt(by_user["loss"])}
        )
        labels = {
            f"group:{groups.spec}": pl.Series([None, *groups.names]).gather(groups.codes + 1)
            for groups in self._groupings
            if not groups.of_items
        }
        table = pl.DataFrame(columns | figures | labels).filter(pl.col("ratings") > 0)
        return self._data.id_types.restore(table)

    def above(self, percent: float) -> list[str]:
        """The groupings whose gap in RMSE is larger than `percent`."""
        require_number("The limit on the gap", percent, 0)
        gaps = {spec: block["gap"] for spec, block in self["groupings"].items()}
        if None in gaps.values():
            raise InputError("The grouping 'user' has no gap in percent to limit. Audit it apart.")
        return [s for s, gap in gaps.items() if gap["percent"] is None or gap["percent"] > percent]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.json and report.html."""
        require_audit_folder(folder)
        write_files(folder, {"report.json": self.to_json(), "report.html": self.to_html()})


def audit(
    predictions: Source | Dataset,
    *,
    group: str | Sequence[str],
    users: Source | None = None,
    items: Source | None = None,
    ratings: Source | None = None,
    group_loss: GroupLoss = "users",
    resamples: int = RESAMPLES,
    seed: int = 0,
    scale: ScaleLike | None = None,
    columns: Columns | None = None,
    missing: Missing | None = None,
    layout: Layout | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    time_format: str | None = None,
) -> Audit:
    """Measure how unequally predictions serve the groups of one or several groupings.

    Args:
        predictions: user, item, rating and prediction, for ratings that the model never saw; or a
            Dataset that was loaded with them.
        group: A SPEC such as `"gender"`, `"age:25,40"` or `"95-5"`, or a list of them.
        users: A user column, and the attributes to group by.
        items: An item column, and the attributes for `item:COLUMN`.
        ratings: The model's training ratings, from which activity groups and clusters are formed.
        group_loss: Whether each of a group's `"users"` counts once, or each of their `"ratings"`.
        resamples: How many resamples the intervals rest on.
        seed: The same seed gives the same result.
        scale, columns, missing, layout, sheet, encoding, delimiter, time_format: How to read the
            tables, as in `equirec.load`.

    Returns:
        A report, with a verdict for each grouping.

    Example:
        >>> import equirec
        >>> rows = [
        ...     {"user": u, "item": i, "rating": 1 + (u + i) % 5, "prediction": 3 + u % 2}
        ...     for u in range(60) for i in range(5)
        ... ]
        >>> report = equirec.audit(rows, group="50-50")
        >>> report.verdict, report["groupings"]["50-50"]["gap"]["worst"]
        ('gap', 'odd')
    """
    specs, reading = _specs(group), options_among(locals())
    require_choice("group_loss", group_loss, GroupLoss)
    require_whole("resamples", resamples, MIN_RESAMPLES, MAX_RESAMPLES)
    require_whole("seed", seed, 0, MAX_SEED)
    resamples, seed = int(resamples), int(seed)
    if not isinstance(predictions, Dataset):
        data = load(ratings, users, items, predictions=predictions, **reading)
    elif reading or any(source is not None for source in (users, items, ratings)):
        raise InputError("A Dataset is already read. Give the other tables to equirec.load.")
    else:
        data = predictions
    if data.feedback is None or data.predictions is None:
        raise InputError("There are no predictions to audit. Load them with predictions=...")

    errors = Errors(data.feedback, data.predictions)
    seen = data.ratings if len(data.ratings) else data.feedback
    groupings = [form_groups(spec, data, seen, seed) for spec in specs]
    comparisons = [
        compare(data.feedback, each, group_loss, seed, resamples, len(specs)) for each in groupings
    ]
    options = {"group": specs, "group_loss": group_loss, "resamples": resamples, "seed": seed}
    document = audit_document(data, errors, comparisons, options)
    return Audit(document, data, errors, groupings)


def require_audit_folder(folder: str | os.PathLike[str]) -> None:
    """Refuse a folder that cannot be written, or whose report belongs to a model."""
    require_writable(folder)
    try:
        command = json.loads(Path(folder, "report.json").read_bytes())["command"]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return
    if command != "audit":
        raise InputError(
            f"{folder} holds the result of 'equirec {command}', whose report an audit would "
            "replace. Choose another folder."
        )


def _specs(group: str | Sequence[str]) -> list[str]:
    specs = list(group) if isinstance(group, Collection) and not isinstance(group, str) else [group]
    if not specs or not all(isinstance(spec, str) and spec.strip() for spec in specs):
        raise InputError("group must name a grouping, such as 'gender', or be a list of them.")
    return list(dict.fromkeys(map(str, specs)))
