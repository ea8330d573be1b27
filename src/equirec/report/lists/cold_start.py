"""Newcomers and new items, of whom a model knows least: their figures, and their section."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from equirec.arrays import Ints
from equirec.evaluation.figures import Figures
from equirec.evaluation.gap import QUALITY
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.evaluation.lists.judge import ListJudge
from equirec.fairness.lists.training import Evidence
from equirec.groups.forming import Groups
from equirec.groups.providers import USERS_OF_AN_OLD_ITEM
from equirec.measures.exposure import share_of
from equirec.measures.lists import hits
from equirec.report import words
from equirec.report.layout import Section, Table
from equirec.report.lists.quality import measure_name

ITEMS_OF_A_KNOWN_USER = 5


class Newcomers(TypedDict):
    """Held-out quality of the judged users with under five items, and of the others."""

    users: int
    base: float
    fair: float
    change: float
    change_interval: list[float]
    others: float
    """The other users' quality, under the fair lists."""


class NewItems(TypedDict):
    """Items that under five users have had. Shares of exposure are those of the saved lists."""

    items: int
    base: float
    delivered: float
    feedback: float | None
    """The share of the held-out interactions that are with items which were new before them."""
    recall: dict[str, float] | None
    """The share of those that the held-out lists hold, for `base` and `fair`."""


class ColdStart(TypedDict):
    newcomers: Newcomers | None
    new_items: NewItems | None


def figures(evidence: Evidence) -> ColdStart:
    lists = {variant: evidence.outcome.lists[variant] for variant in ("base", "fair")}
    return ColdStart(
        newcomers=_newcomers(evidence.judge, lists), new_items=_new_items(evidence, lists)
    )


def _newcomers(judge: ListJudge, lists: dict[str, Ints]) -> Newcomers | None:
    is_known = judge.history.user_counts >= ITEMS_OF_A_KNOWN_USER
    comparison = judge.comparison(Groups("", ("new", "known"), is_known.astype(np.int32)))
    if not len(judge.history) or comparison.sizes[0] < MIN_MEMBERS:
        return None
    base, fair = map(judge.quality, lists.values())
    changes, intervals = comparison.change(base, fair, QUALITY)
    means = comparison.means(fair)
    return Newcomers(
        users=comparison.sizes[0],
        base=comparison.means(base)[0],
        fair=means[0],
        change=changes[0],
        change_interval=intervals[0].tolist(),
        others=means[1] if comparison.sizes[1] >= MIN_MEMBERS else np.nan,
    )


def _new_items(evidence: Evidence, lists: dict[str, Ints]) -> NewItems | None:
    history, feedback = evidence.judge.history, evidence.judge.feedback
    is_new = np.append(evidence.history.item_counts < USERS_OF_AN_OLD_ITEM, False)
    if not len(history) or not is_new.any():
        return None
    share, recall, visits = None, None, evidence.allocation.sets.targets.visits
    if feedback:
        wanted = feedback.take(history.item_counts[feedback.items] < USERS_OF_AN_OLD_ITEM)
        share, users = len(wanted) / len(feedback), np.arange(history.n_users)
        if len(wanted):
            recall = {
                name: hits(users, each, wanted).sum() / len(wanted) for name, each in lists.items()
            }
    return NewItems(
        items=int(is_new.sum()),
        base=share_of(evidence.allocation.base, is_new, visits),
        delivered=share_of(evidence.delivered, is_new, visits),
        feedback=share,
        recall=recall,
    )


def sections(document: Figures) -> Iterator[Section]:
    found, rows, said = document.get("cold_start", {}), [], []
    if users := found.get("newcomers"):
        measure = measure_name(document["held_out"]["base"])
        rows += [[f"Newcomers' {measure}", *(words.number(users[v]) for v in ("base", "fair"))]]
        said += [
            f"{users['users']:,} judged users had under {ITEMS_OF_A_KNOWN_USER} items before the "
            f"feedback. Their {measure} changes by {words.estimate(users, 'change', words.change)}."
        ]
        if users["others"] is not None:
            said[-1] += f" The other users' fair lists score {words.number(users['others'])}."
    if items := found.get("new_items"):
        shares = [items["base"], items["delivered"]]
        rows += [["New items' exposure", *map(words.share, shares)]]
        said += [f"{items['items']:,} item(s) have under {USERS_OF_AN_OLD_ITEM} users."]
        if items["recall"]:
            rows += [["New items' recall", *map(words.share, items["recall"].values())]]
            said[-1] += f" Such items make up {words.share(items['feedback'])} of the feedback."
        if document["command"] == "run" and "new" not in document["floors"]:
            said[-1] += " A floor such as --floor new:5% reserves exposure for them."
    if rows:
        caption = "Exposure is that of the delivered lists. Quality and recall are held out."
        table = Table(["Measure", "base", "fair"], rows, caption)
        yield Section("Newcomers and new items", [*said, table])
