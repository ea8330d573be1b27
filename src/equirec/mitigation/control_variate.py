"""Users' loss curves over all the ratings that choose, when only some folds were predicted.

The judged model's errors on its own training ratings are too small, but they rise and fall with
the out-of-fold errors. So they serve as a control variate: they say how lucky or unlucky each
user's predicted folds were, against all of that user's ratings. The level still comes from
out-of-fold errors alone, so a poor regression costs precision, and adds no bias.
"""

import numpy as np

from equirec.mitigation.best import BestPrediction
from equirec.mitigation.curves import Curves, rating_terms
from equirec.mitigation.method import Fitted, Sample

_MOST_ROWS = 200_000


def with_other_folds(curves: Curves, seen: Sample, fitted: Fitted, best: BestPrediction) -> Curves:
    """`curves`, of the predicted folds `seen`, as all folds would have given them."""
    ratings, predictions = fitted.sample
    of_folds = predictions.take(np.flatnonzero(fitted.is_predicted))
    whole = Curves.of(ratings, predictions, best.best(predictions))
    part = Curves.of(seen.ratings, of_folds, best.best(of_folds))

    rows = slice(None, None, len(seen.ratings) // _MOST_ROWS + 1)
    honest, flattered = (
        rating_terms(seen.ratings.values[rows], each, best.best(each))
        for each in (seen.predictions.take(rows), of_folds.take(rows))
    )
    centred = flattered - flattered.mean(axis=1, keepdims=True)
    # einsum rather than BLAS, whose sums depend on the number of threads.
    scatter, cross = (np.einsum("ar,br->ab", centred, other) for other in (centred, honest))
    slopes = np.linalg.lstsq(scatter, cross, rcond=1e-9)[0]

    offsets = curves.table - np.einsum("ab,au->bu", slopes, part.table)
    # A user without a predicted rating has few ratings, so takes after those with the fewest.
    fewest = curves.counts == curves.counts[curves.counts > 0].min()
    offsets[:, curves.counts == 0] = offsets[:, fewest].mean(axis=1, keepdims=True)
    return Curves.from_table(offsets + np.einsum("ab,au->bu", slopes, whole.table), whole.counts)
