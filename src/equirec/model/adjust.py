"""Method `calibrated` for a model that is known only by its predictions."""

from dataclasses import asdict
from typing import Any, Self

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.data.dataset import Dataset, Scale
from equirec.data.ratings import Ratings
from equirec.data.splits import fold_numbers, split_for_judging
from equirec.errors import InputError, Option
from equirec.mitigation.auxiliary import (
    Predictions,
    learn_auxiliary,
    learn_from_errors,
    out_of_fold,
)
from equirec.mitigation.calibrated import Calibrated, Calibration
from equirec.mitigation.method import Sample
from equirec.model.repair import repairable_groups, visible_scale
from equirec.model.run_report import run_document
from equirec.model.saving import Saveable
from equirec.options import GroupLoss, Objective, RankBy, RunOptions, Split
from equirec.predictors.predictor import Training
from equirec.progress import Progress, silent
from equirec.reading.loading import load
from equirec.reading.single import locate_pairs
from equirec.report.result import Report
from equirec.serving.catalogue import Catalogue, prediction_table
from equirec.serving.query import Query, rank_candidates

_NO_RATINGS = (
    "The model's training ratings were not given, so the repair can only add user and item biases. "
    "With them, it can close much more of the gap."
)


class Adjuster(Saveable):
    """Repairs an outside model's predictions. `equirec.adjust` makes one."""

    kind = "Adjuster"

    def __init__(self, catalogue: Catalogue, calibration: Calibration, options: RunOptions) -> None:
        self._catalogue, self._calibration, self.options = catalogue, calibration, options

    def predict(self, pairs: Any) -> pl.DataFrame:
        """`pairs` has user, item and the outside model's prediction, which comes back as `base`.

        `source` is `fallback` for a user or item that the repair has seen no rating of.
        """
        return self._repair(pairs)[0]

    def _repair(self, pairs: Any) -> tuple[pl.DataFrame, tuple[Ints, Ints]]:
        """The prediction table, and the positions of its users and items."""
        known = self._catalogue.user_ids, self._catalogue.item_ids
        table, users, items, _ = locate_pairs(pairs, *known, with_prediction=True)
        base = table["prediction"].to_numpy(writable=True)
        fair = self._calibration.apply(users, items, self._catalogue.scale.clip(base))
        unseen = np.isnan(self._calibration.advisers.baseline.predict_known(users, items))
        return prediction_table(table, base, fair, unseen), (users, items)

    def recommend(
        self,
        users: Any = None,
        n: int = 10,
        *,
        candidates: Any = None,
        rank_by: RankBy = "rating",
        min_rating: float | None = None,
        tag: str | None = None,
    ) -> pl.DataFrame:
        """Each user's unrated `candidates`, in the order of their repaired predictions."""
        query = Query(n, rank_by, min_rating, tag)
        self._catalogue.require_tag(tag)
        if candidates is None:
            raise InputError(
                "This result repairs an outside model, so lists need that model's predictions: "
                "give ",
                Option("candidates"),
                ", a table of user, item and prediction.",
            )
        if rank_by != "rating":
            raise InputError("An outside model's candidates can only be ranked by 'rating'.")
        predicted, located = self._repair(candidates)
        scores = predicted["prediction"].to_numpy()
        return rank_candidates(predicted, located, scores, users, query, self._catalogue)

    def __repr__(self) -> str:
        return f"Adjuster(group={self.options.group!r})"

    def _state(self) -> dict[str, Any]:
        return {
            "options": asdict(self.options),
            "catalogue": self._catalogue,
            "calibration": self._calibration,
        }

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        return cls(state["catalogue"], state["calibration"], RunOptions(**state["options"]))


def adjust(
    predictions: Any,
    *,
    group: str,
    users: Any = None,
    ratings: Any = None,
    items: Any = None,
    objective: Objective = "fairness",
    tolerance: float | None = None,
    max_harm: float = 0.0,
    group_loss: GroupLoss = "users",
    split: Split = "random",
    folds: int = 5,
    seed: int = 0,
    progress: Progress = silent,
    **reading: Any,
) -> Adjuster:
    """Learn to repair a model from its `predictions` (user, item, rating, prediction).

    The model must never have seen those ratings. Half of them choose the repair, and the other
    half judge it. `ratings` are the ones that the model was trained on. Other keywords, such as
    `scale`, go to `equirec.load`.
    """
    options = RunOptions(
        group=group,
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
    data = load(ratings, users=users, items=items, predictions=predictions, **reading)
    return _adjust(data, options, progress)


def _adjust(data: Dataset, options: RunOptions, progress: Progress) -> Adjuster:
    assert data.feedback is not None
    assert data.predictions is not None
    seen, unseen, visible, is_held_out = split_for_judging(data, options)
    groups, scale = repairable_groups(data, visible, options), visible_scale(data.scale, visible)
    base = scale.clip(data.predictions)
    notes = []
    off_scale = int(np.count_nonzero(base != data.predictions))
    if off_scale > 0.9 * len(base):
        raise InputError(
            f"{off_scale:,} of the {len(base):,} predictions lie outside the ratings' scale, "
            f"{scale.low:g} to {scale.high:g}. Give predicted ratings, not ranking scores."
        )
    if off_scale:
        notes.append(
            f"{off_scale:,} predictions lay outside the scale, and were moved to its ends."
        )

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
        predictions = out_of_fold(
            folds, lambda fold: _of_fold(seen, seen_base, scale, folds == fold)
        )

    progress("Closing the gap", 0.7)
    held_out = Sample(unseen, tested.predict(unseen.users, unseen.items, base[is_held_out]))
    samples = Sample(seen, predictions), held_out
    method = Calibrated(samples[0], groups, scale, options)
    adjuster = Adjuster(Catalogue.of(data), method.adjustment(delivered, data.scale), options)
    progress("Measuring", 0.8)
    adjuster._report = Report(
        run_document("adjust", data, groups, options, method, samples, None, notes)
    )
    return adjuster


def _of_fold(ratings: Ratings, base: Floats, scale: Scale, inside: Mask) -> Predictions:
    auxiliary = learn_from_errors(ratings.take(~inside), base[~inside], scale)
    return auxiliary.predict(ratings.users[inside], ratings.items[inside], base[inside])
