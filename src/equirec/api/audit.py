"""Auditing the predictions of any recommender."""

from __future__ import annotations  # so that help() shows `Source`, not its long union

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.data.dataset import Dataset
from equirec.data.ids import positions
from equirec.errors import InputError
from equirec.evaluation.intervals import MAX_RESAMPLES, MIN_RESAMPLES, RESAMPLES
from equirec.evaluation.ratings.errors import Errors, compare
from equirec.evaluation.ratings.plausibility import require_predicted_ratings
from equirec.groups.forming import Groups, form_groups
from equirec.options import MAX_SEED, GroupLoss, as_specs, require_choice, require_whole
from equirec.reading.loading import Source, load, read_dataset
from equirec.reading.options import Columns, Layout, Missing, ScaleLike, options_among
from equirec.reading.state import Reading
from equirec.report.ratings.audit_document import audit_document
from equirec.report.result import AuditReport, group_labels


@dataclass(frozen=True, repr=False)
class Audit(AuditReport):
    """The report that `audit` returns. It can also give each user's loss, and be saved."""

    _data: Dataset = field(compare=False)
    _errors: Errors = field(compare=False)
    _groupings: Sequence[Groups] = field(compare=False)

    def user_losses(self) -> pl.DataFrame:
        """One row for each user with a prediction, with a column `group:SPEC` for each grouping."""
        by_user = self._errors.by_user
        columns = {"user": self._data.user_ids, "ratings": self._errors.ratings.user_counts}
        figures = dict.fromkeys(("loss", "rmse", "mae")) | by_user
        figures["rmse"] = np.sqrt(by_user["loss"])
        table = pl.DataFrame(columns | figures | group_labels(self._groupings))
        return self._data.id_types.restore(table.filter(pl.col("ratings") > 0))


def audit(
    predictions: Source | Dataset,
    *,
    group: str | Sequence[str],
    users: Source | None = None,
    items: Source | None = None,
    ratings: Source | None = None,
    baseline: Source | None = None,
    title: str | None = None,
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
        baseline: An earlier model's predictions for the same ratings, to compare with.
        title: What the report is about. By default, the files' names.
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
    specs, reading = as_specs(group), options_among(locals())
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

    require_predicted_ratings(data.predictions, data.scale, data.feedback.values)
    errors = Errors(data.feedback, data.predictions)
    earlier = None if baseline is None else _earlier_predictions(baseline, data, reading)
    seen = data.ratings if len(data.ratings) else data.feedback
    groupings = [form_groups(spec, data, seen, seed) for spec in specs]
    comparisons = [
        compare(data.feedback, each, group_loss, seed, resamples, len(specs)) for each in groupings
    ]
    options = {"group": specs, "group_loss": group_loss, "resamples": resamples, "seed": seed}
    document = audit_document(data, errors, earlier, comparisons, options, title)
    return Audit(document, data, errors, groupings)


def _earlier_predictions(source: Source, data: Dataset, reading: dict[str, Any]) -> Floats:
    """The baseline's prediction for each of the audited ratings, and NaN where it has none."""
    old = read_dataset(Reading(**reading, is_further=True), predictions=source)
    theirs, ours = old.feedback, data.feedback
    assert theirs is not None
    assert ours is not None
    assert old.predictions is not None
    require_predicted_ratings(old.predictions, data.scale, theirs.values, "the baseline")
    users = positions(old.user_ids, data.user_ids)[theirs.users]
    items = positions(old.item_ids, data.item_ids)[theirs.items]
    shared = np.flatnonzero(ours.holds(users, items))
    keys = users[shared].astype(np.int64) * ours.n_items + items[shared]
    rows = np.searchsorted(ours.keys(), keys)
    differing = np.count_nonzero(~np.isclose(ours.values[rows], theirs.values[shared]))
    if differing or 2 * len(shared) < max(len(ours), len(theirs)):
        fault = (
            f"{differing:,} of the same pairs have another rating"
            if differing
            else f"only {len(shared):,} pairs are in both"
        )
        raise InputError(
            f"The baseline has {len(theirs):,} predictions and the audited model {len(ours):,}, "
            f"but {fault}. Have both models predict the same held-out ratings."
        )
    earlier = np.full(len(ours), np.nan)
    earlier[rows] = old.predictions[shared]
    return earlier
