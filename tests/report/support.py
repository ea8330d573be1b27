"""Outcomes made by hand, whose figures the tests can work out for themselves."""

from typing import NamedTuple

import numpy as np
import polars as pl

from equirec.evaluation.ratings.lists import HeldOutLists
from equirec.fairness.ratings.method import Alternative, Sample
from equirec.groups.combinations import Groupings
from equirec.groups.forming import form_groups
from equirec.options import RunOptions
from equirec.reading.loading import load
from equirec.report.ratings.run_document import run_document
from equirec.report.result import Report

ITEMS = 20


class GivenMethod:
    """Its samples already hold every variant's predictions."""

    def __init__(self, figures, alternatives=()):
        self.figures, self.alternatives = figures, lambda sample: alternatives

    def figures_for(self, number):
        return self.figures

    def predict(self, sample):
        return sample.predictions


class Outcome(NamedTuple):
    data: object
    groups: object
    options: RunOptions
    method: GivenMethod
    in_sample: Sample
    held_out: Sample
    lists: HeldOutLists


def run_report(run):
    samples = run.in_sample, run.held_out
    return Report(run_document("run", *run[:4], samples, run.in_sample.ratings, run.lists))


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
        return Sample(ratings, {name: ratings.values + noise * sizes[name] for name in variants})

    calibrated = method == "calibrated"
    held_out = score(data.ratings.take(held), ("base", "fair", "best")[: 2 + calibrated])
    in_sample = score(data.ratings.take(~held), ("base", "fair"))
    chosen = GivenMethod(
        {"k": 100, "solver": "auto", "optimal": True, "bound": 0.0, "tolerance_met": None}
    )
    if calibrated:
        steps = dict.fromkeys(groups.names, 0.5)
        chosen = GivenMethod(
            {"weights": {}, "steps": steps, "by_group": True, "tolerance_met": None},
            [
                Alternative("path", 0.5, np.full(len(ids), 0.16)),
                Alternative("budget", 2.0, np.full(len(ids), 0.36)),
            ],
        )
    options = RunOptions(group=group, method=method)
    return Outcome(
        data, Groupings.of([groups]), options, chosen, in_sample, held_out, _lists(held_out, random)
    )


def _lists(held_out, random):
    relevant = held_out.ratings.take(held_out.ratings.values >= 4)
    users = np.flatnonzero(relevant.user_counts).astype(np.int32)
    base = np.tile(np.arange(10, dtype=np.int32), (len(users), 1))
    auc = {"base": random.random(len(users)), "fair": np.ones(len(users))}
    return HeldOutLists(users, {"base": base, "fair": base + 2}, relevant, auc)
