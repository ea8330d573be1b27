"""Outcomes made by hand, whose figures the tests can work out for themselves."""

from dataclasses import replace

import numpy as np
import polars as pl

from equirec.groups.forming import form_groups
from equirec.options import RunOptions
from equirec.reading.loading import load
from equirec.report.outcome import Alternative, ListTrial, Outcome, Scored

ITEMS = 20


def outcome(teams, group="team", method="calibrated", unjudged=()):
    """User `u{i}` is in `teams[i]`. The first team's errors are twice the others' under base."""
    random = np.random.default_rng(0)
    ids = np.array([f"u{user:05}" for user in range(len(teams))])
    table = {
        "user": np.repeat(ids, ITEMS),
        "item": np.tile(np.arange(ITEMS), len(ids)),
        "rating": random.integers(1, 6, len(ids) * ITEMS),
    }
    attributes = {"user": ids, "team": teams, "shift": random.choice(["day", "night"], len(ids))}
    attributes |= {"height": random.integers(150, 200, len(ids)), "mail": [f"{u}@x" for u in ids]}
    data = load(pl.DataFrame(table), pl.DataFrame(attributes))
    groups = form_groups(group, data, data.ratings)
    judged = ~np.isin(teams, unjudged)[data.ratings.users]
    held = judged & (random.random(len(data.ratings)) < 0.4)

    def score(ratings, variants):
        noise = random.normal(0, 0.5, len(ratings))
        base = np.where(np.array(teams) == teams[0], 2, 1)[ratings.users]
        sizes = {"base": base, "fair": 0.9, "best": 0.8}
        return Scored(ratings, {name: ratings.values + noise * sizes[name] for name in variants})

    calibrated = method == "calibrated"
    held_out = score(data.ratings.take(held), ("base", "fair", "best")[: 2 + calibrated])
    result = Outcome(
        command="run",
        options=RunOptions(group=group, method=method),
        data=data,
        groups=groups,
        in_sample=score(data.ratings.take(~held), ("base", "fair")),
        held_out=held_out,
        verdict="reduced",
        gap_p_value=1e-5,
        method={"k": 100, "solver": "auto", "optimal": True, "bound": 0.0, "tolerance_met": None},
        lists=_lists(held_out.ratings, random),
    )
    if not calibrated:
        return result
    steps = dict.fromkeys(groups.names, 0.5)
    return replace(
        result,
        method={"weights": {}, "steps": steps, "by_group": True, "tolerance_met": None},
        alternatives=(
            Alternative("path", 0.5, np.full(len(ids), 0.16)),
            Alternative("budget", 2.0, np.full(len(ids), 0.36)),
        ),
    )


def _lists(held_out, random):
    relevant = held_out.take(held_out.values >= 4)
    users = np.arange(held_out.n_users, dtype=np.int32)
    base = np.tile(np.arange(10, dtype=np.int32), (len(users), 1))
    pair_users = np.concatenate((relevant.users, users))
    is_relevant = np.arange(len(pair_users)) < len(relevant)
    scores = {"base": random.random(len(pair_users)), "fair": 1.0 * is_relevant}
    return ListTrial(
        users, {"base": base, "fair": base + 2}, relevant, pair_users, is_relevant, scores
    )
