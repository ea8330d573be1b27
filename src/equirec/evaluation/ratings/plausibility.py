"""Whether numbers can be predicted ratings at all."""

import numpy as np

from equirec.arrays import Floats
from equirec.data.dataset import Scale
from equirec.errors import InputError, Option

_ENOUGH_TO_TELL = 10


def require_predicted_ratings(
    predictions: Floats, scale: Scale, ratings: Floats | None = None, source: str = ""
) -> None:
    """Refuse ranking scores, ranks, chances and timestamps, whose errors would mean nothing.

    `ratings` are those that were predicted, if known. `source` names whatever gave the numbers.
    """
    predictions = predictions[~np.isnan(predictions)]
    if not len(predictions):
        return
    beyond = np.abs(predictions - scale.clip(predictions))
    ends = f"{scale.low:g} to {scale.high:g}"
    is_many = len(predictions) >= _ENOUGH_TO_TELL
    is_unit = np.abs(predictions).max() <= 1 < scale.high / 2
    # A model that is not clipped strays past the ends, but seldom and not far.
    mostly_outside = is_many and (
        np.mean(beyond > 0) > 0.5 or np.mean(beyond > scale.span / 2) > 0.2
    )
    if mostly_outside or np.median(beyond) > 10 * scale.span > 0:
        count = "all" if beyond.all() else f"{np.count_nonzero(beyond):,}"
        fault = f"{count} of them lie outside the ratings' scale, {ends}"
    elif is_many and is_unit and ratings is not None and _lie_far_below(predictions, ratings):
        fault = f"the ratings run from {ends} and average {ratings.mean():.3g}"
    else:
        return
    may_be_wider = not scale.declared and 0 < beyond.max() <= 2 * scale.span and not is_unit
    wider = [" If the scale is wider, declare it with ", Option("scale", "LOW:HIGH"), "."]
    raise InputError(
        f"The {len(predictions):,} predictions{source and f' of {source}'} run from "
        f"{predictions.min():,.6g} to {predictions.max():,.6g}, but {fault}. Give predicted "
        "ratings, not ranking scores, chances or timestamps. For ranked lists, use audit-lists.",
        *(wider if may_be_wider else ()),
    )


def _lie_far_below(predictions: Floats, ratings: Floats) -> bool:
    """Scores from 0 to 1 fit inside a scale that starts at 0, but far below its ratings."""
    return bool(ratings.mean() - predictions.mean() > max(ratings.std(), 1))
