"""What each group will gain when the models learn from more ratings than the fold models did.

Steps are chosen out of fold, and a group with few ratings a user gains more than others from the
rest. Uncorrected, the final model overshoots, and a harm budget is spent where it is not needed.
So the fold models and the model of all folds predict some unrated pairs. The latter's best
prediction stands in for the unknown ratings, and both are scored against it.
"""

from dataclasses import replace

import numpy as np

from equirec.arrays import Floats
from equirec.data.ratings import Ratings
from equirec.fairness.ratings.best import BestPrediction, Predictions
from equirec.fairness.ratings.method import Fitted, Probes, Sample
from equirec.fairness.ratings.steps import Curves, rating_terms
from equirec.groups.combinations import Groupings

_MOST_PROBES = 80_000
_PROBES_A_USER = 20
_PRIOR_RATINGS, _PRIOR_PROBES = 20, 5
# Predictions for random pairs move further than those for items that users choose.
_SHARE_OF_CHANGE = 0.75


def draw_probes(seen: Ratings, seed: int) -> Ratings:
    """Unrated pairs, with users drawn evenly and items by how often they were rated."""
    random, active = np.random.default_rng([seed, 4]), np.flatnonzero(seen.user_counts)
    count = min(_MOST_PROBES, _PROBES_A_USER * len(active))
    keys = random.choice(active, count) * seen.n_items + random.choice(seen.items, count)
    users, items = (each.astype(np.int32) for each in np.divmod(np.unique(keys), seen.n_items))
    pairs = Ratings(users, items, np.zeros(len(users)), seen.n_users, seen.n_items)
    return pairs.take(~seen.holds(users, items))


def with_all_folds(
    curves: Curves, seen: Sample, probes: Probes, best: BestPrediction, groupings: Groupings
) -> Curves:
    """`curves` of the sample `seen`, each moved by the change expected for its combination."""
    slots, count = groupings.codes + 1, groupings.count + 1

    def personal(predictions: Predictions) -> Floats:
        return best.best(predictions) - predictions.base - predictions.corrections["baseline"]

    # Where tastes are stronger than the models assume, ratings follow a change further.
    taste, owners = personal(seen.predictions), slots[seen.ratings.users]
    missed = seen.ratings.values - best.best(seen.predictions)
    squares = np.bincount(owners, taste**2, count) + _PRIOR_RATINGS * np.mean(taste**2)
    stretch = np.bincount(owners, taste * missed, count) / np.where(squares > 0, squares, 1)
    stand_ins = best.best(probes.more) + stretch[slots[probes.pairs.users]] * personal(probes.more)

    ratings = replace(probes.pairs, values=stand_ins)
    less, more = (Curves.of(ratings, each, best.best(each)) for each in (probes.less, probes.more))
    weights = ratings.user_counts

    def moved(now: Floats, before: Floats, after: Floats) -> Floats:
        changes = np.nan_to_num(after - before) * weights
        totals = np.bincount(slots, changes, count) + _PRIOR_PROBES * changes.sum() / weights.sum()
        means = totals / (np.bincount(slots, weights, count) + _PRIOR_PROBES)
        return now + _SHARE_OF_CHANGE * means[slots]

    table = np.array(list(map(moved, curves.table, less.table, more.table)))
    return Curves.from_table(table, curves.counts)


_MOST_ROWS = 200_000


def with_other_folds(curves: Curves, seen: Sample, fitted: Fitted, best: BestPrediction) -> Curves:
    """`curves`, of the predicted folds `seen`, as all folds would have given them. The judged
    model's errors on its own training ratings show whose ratings there were easy or hard."""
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
