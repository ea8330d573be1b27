"""The assignment's definition, by trying every choice."""

import itertools

import numpy as np
from hypothesis import strategies as st


def measure(losses, labels, choices, weights=None):
    """R_grp and the mean loss of each choice, and its group losses."""
    weights = np.ones(len(losses)) if weights is None else weights
    chosen = losses[np.arange(len(losses)), choices]
    members = np.array([(labels == name) * weights for name in np.unique(labels)])
    by_group = chosen @ members.T / members.sum(axis=1)
    return by_group.var(axis=-1), chosen @ weights / weights.sum(), by_group


def every_choice(losses, labels, weights=None):
    choices = np.array(list(itertools.product(range(losses.shape[1]), repeat=len(losses))))
    return measure(losses, labels, choices, weights)


def best_choice(losses, labels, weights=None, tolerance=None):
    """The R_grp and mean loss that objective `fairness` should reach."""
    r_grp, mean_loss, _ = every_choice(losses, labels, weights)
    allowed = r_grp <= max(r_grp.min(), tolerance or 0) + 1e-13
    best = np.flatnonzero(allowed)[mean_loss[allowed].argmin()]
    return r_grp[best], mean_loss[best]


@st.composite
def small_problems(draw, most_rows=7):
    """Losses, labels and weights. Half have whole-number losses, which are full of ties."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, k = draw(st.integers(1, most_rows)), draw(st.integers(1, 4))
    labels = random.integers(0, draw(st.integers(1, rows + 2)), rows)
    losses = random.random((rows, k)) * 4 + draw(st.sampled_from([0, 1])) * labels[:, None]
    weights = random.integers(1, 5, rows).astype(float) if draw(st.booleans()) else None
    return (losses.round() if draw(st.booleans()) else losses), labels, weights
