"""Method `calibrated` for a model that is known only by its predictions."""

from __future__ import annotations  # so that help() shows `Source`, not its long union

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from equirec.api.saving import Saveable
from equirec.arrays import Floats, Ints, Mask
from equirec.data.dataset import Dataset
from equirec.data.ranked import RankedLists
from equirec.data.splits import fold_numbers, split_for_judging
from equirec.errors import InputError, Option
from equirec.evaluation.ratings.plausibility import require_predicted_ratings
from equirec.fairness.ratings.best import (
    Predictions,
    learn_auxiliary,
    learn_from_errors,
    out_of_fold,
)
from equirec.fairness.ratings.calibrated import Calibrated, Calibration
from equirec.fairness.ratings.method import Sample
from equirec.fairness.ratings.training import repairable_groupings, visible_scale
from equirec.models.ratings.predictor import Training
from equirec.models.ratings.trained import rated
from equirec.options import GroupLoss, Objective, RunOptions, Split, as_specs
from equirec.pipeline.catalogue import Catalogue, Ids, prediction_table
from equirec.pipeline.recommending import Listing, TrainedModel
from equirec.pipeline.request import GivenCandidates, Query, Request, require_model_of
from equirec.pipeline.stages import Pipeline, Scored, Scorer
from equirec.pipeline.view import Suggestion
from equirec.progress import Progress, silent
from equirec.reading.loading import Source, load
from equirec.reading.options import Columns, Layout, Missing, ScaleLike, options_among
from equirec.reading.single import Pairs
from equirec.report.ratings.run_document import run_document
from equirec.report.result import Report

_NO_RATINGS = (
    "The model's training ratings were not given, so the repair can only add user and item biases. "
    "With them, it can close much more of the gap."
)


@dataclass(frozen=True)
class _Adjusted(TrainedModel, Scorer):
    """Scores candidates by the outside model's predictions of them."""

    row = Suggestion

    catalogue: Catalogue
    calibration: Calibration

    def locate(self, source: Source) -> Pairs:
        pairs, scale = self.catalogue.locate(source, with_prediction=True), self.catalogue.scale
        base = pairs.table["prediction"].to_numpy()
        # The top candidates of a model that is not clipped may all lie a little above the scale.
        is_just_above = (base > scale.high) & (base <= scale.high + scale.span / 4)
        checked = np.where(is_just_above, scale.high, base)
        require_predicted_ratings(checked, scale, self.catalogue.rated.values)
        return pairs

    def adjust(self, users: Ints, items: Ints, base: Floats) -> tuple[Floats, Mask]:
        """The adjusted prediction, and whether the user or item is unknown."""
        fair = self.calibration.apply(users, items, self.catalogue.scale.clip(base))
        return fair, np.isnan(self.calibration.advisers.baseline.predict_known(users, items))

    def pipeline(self, query: Query) -> Pipeline:
        require_model_of("interactions", keep_order=query.keep_order)
        if query.rank_by == "relevance":
            raise InputError("An outside model's candidates can only be ranked by 'rating'.")
        return Pipeline(self)

    def read_candidates(self, source: Any, users: Ids | None, query: Query) -> GivenCandidates:
        return GivenCandidates.of_pairs(self.locate(source), users, self.catalogue)

    def retrieve(self, request: Request) -> Scored:
        raise InputError(
            "This result repairs an outside model, so lists need that model's predictions: give ",
            Option("candidates"),
            ", a table of user, item and prediction.",
        )

    def score_given(self, request: Request, lists: RankedLists) -> Scored:
        base = np.array(lists.scores)
        fair, is_unknown = self.adjust(request.users.repeat(lists.lengths), lists.items, base)
        shown = fair if request.query.fair else base
        return rated(request.query, lists.scored(shown), base, shown, is_unknown)


class Adjuster(Listing[_Adjusted], Saveable):
    """Adjusts the predictions of an outside model. `equirec.adjust` makes one.

    Example:
        >>> import equirec
        >>> rows = [
        ...     {"user": u, "item": i, "rating": 1 + (u + i) % 5, "prediction": 3 + u % 2}
        ...     for u in range(60) for i in range(20)
        ... ]
        >>> adjuster = equirec.adjust(rows, group="50-50")
        >>> later = {"user": [1, 1], "item": [20, 21], "prediction": [3.5, 4.5]}
        >>> adjuster.predict(later).columns
        ['user', 'item', 'base', 'prediction', 'source']
        >>> len(adjuster.recommend(1, n=1, candidates=later))
        1
    """

    kind = "Adjuster"

    def __init__(self, catalogue: Catalogue, calibration: Calibration, options: RunOptions) -> None:
        self._trained, self.options = _Adjusted(catalogue, calibration), options

    def predict(self, pairs: Source) -> pl.DataFrame:
        """Adjust the outside model's predictions.

        Args:
            pairs: user, item and the outside model's prediction.

        Returns:
            A row for each pair: user, item, the given prediction as `base`, the adjusted
            `prediction`, and `source`, which is `fallback` for an unknown user or item.
        """
        located = self.trained.locate(pairs)
        base = located.table["prediction"].to_numpy(writable=True)
        adjusted, is_unknown = self.trained.adjust(located.users, located.items, base)
        return prediction_table(located, base, adjusted, is_unknown)

    def __repr__(self) -> str:
        return f"Adjuster(group={self.options.group!r})"

    def _state(self) -> dict[str, Any]:
        return {
            "options": asdict(self.options),
            "catalogue": self.trained.catalogue,
            "calibration": self.trained.calibration,
        }

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        loaded = cls(state["catalogue"], state["calibration"], RunOptions(**state["options"]))
        loaded._report = state["report"]
        return loaded


def adjust(
    predictions: Source,
    *,
    group: str | Sequence[str],
    users: Source | None = None,
    ratings: Source | None = None,
    items: Source | None = None,
    objective: Objective = "fairness",
    tolerance: float | str | None = None,
    max_harm: float = 0.0,
    group_loss: GroupLoss = "users",
    split: Split = "random",
    folds: int = 5,
    seed: int = 0,
    title: str | None = None,
    progress: Progress = silent,
    scale: ScaleLike | None = None,
    columns: Columns | None = None,
    missing: Missing | None = None,
    layout: Layout | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    time_format: str | None = None,
) -> Adjuster:
    """Learn to close the gap in the predictions of a model that you already have.

    Args:
        predictions: user, item, rating and prediction, for ratings that the model never saw. Half
            of them choose the adjustment, and the other half judge it.
        group: A SPEC such as `"gender"`, `"age:25,40"` or `"95-5"`, or a list of them.
        users: A user column, and the attributes to group by.
        ratings: The model's training ratings. They close far more of the gap.
        items: An item column, and any name and tags.
        objective, tolerance, max_harm, group_loss, split, folds, seed, title: As for
            `FairRecommender`.
        progress: Called with each stage's name and the share of the job done.
        scale, columns, missing, layout, sheet, encoding, delimiter, time_format: How to read the
            tables, as in `equirec.load`.

    Returns:
        An Adjuster, which has the `report` and adjusts the model's later predictions.

    Example:
        >>> import equirec
        >>> rows = [
        ...     {"user": u, "item": i, "rating": 1 + (u + i) % 5, "prediction": 3 + u % 2}
        ...     for u in range(60) for i in range(20)
        ... ]
        >>> equirec.adjust(rows, group="50-50").report.verdict
        'reduced'
    """
    options = RunOptions(
        group=as_specs(group),
        recommender="outside",
        objective=objective,
        tolerance=tolerance,
        max_harm=max_harm,
        group_loss=group_loss,
        split=split,
        folds=folds,
        seed=seed,
    )
    progress("Reading", 0.0)
    data = load(
        ratings, users=users, items=items, predictions=predictions, **options_among(locals())
    )
    return _adjust(data, options, progress, title)


def _adjust(data: Dataset, options: RunOptions, progress: Progress, title: str | None) -> Adjuster:
    assert data.feedback is not None
    assert data.predictions is not None
    require_predicted_ratings(data.predictions, data.scale, data.feedback.values)
    seen, unseen, visible, is_held_out = split_for_judging(data, options)
    groupings = repairable_groupings(data, visible, options)
    scale = visible_scale(data.scale, visible)
    base = scale.clip(data.predictions)
    notes = []
    if moved := np.count_nonzero(base != data.predictions):
        notes.append(f"{moved:,} predictions lay outside the scale, and were moved to its ends.")

    progress("Training", 0.1)
    seen_base = base[~is_held_out]
    if len(data.ratings):
        delivered = tested = learn_auxiliary(Training(data.ratings, data.tags, scale, options.seed))
        predictions = tested.predict(seen.users, seen.items, seen_base)
    else:
        notes.append(_NO_RATINGS)
        delivered = learn_from_errors(data.feedback, base, scale)
        tested = learn_from_errors(seen, seen_base, scale)
        folds = fold_numbers(seen, options.folds, options.seed)

        def of_fold(fold: int) -> Predictions:
            inside = folds == fold
            auxiliary = learn_from_errors(seen.take(~inside), seen_base[~inside], scale)
            return auxiliary.predict(seen.users[inside], seen.items[inside], seen_base[inside])

        predictions = out_of_fold(folds, of_fold)

    progress("Closing the gap", 0.7)
    held_out = Sample(unseen, tested.predict(unseen.users, unseen.items, base[is_held_out]))
    samples = Sample(seen, predictions), held_out
    method = Calibrated(samples[0], groupings, scale, options)
    adjuster = Adjuster(Catalogue.of(data), method.adjustment(delivered, data.scale), options)
    progress("Measuring", 0.8)
    document = run_document(
        "adjust", data, groupings, options, method, samples, visible, None, notes, title
    )
    adjuster._report = Report(document)
    return adjuster
