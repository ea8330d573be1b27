"""The figures of a run's top-N lists, overall and by group."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.groups.forming import Groups
from equirec.measures import lists
from equirec.report.judging import is_individual
from equirec.report.outcome import ListTrial
from equirec.report.plain import Document


def list_quality(trial: ListTrial, groups: Groups) -> Document:
    """Means over the users who were given a list; those of hits need a relevant held-out rating."""
    relevant = trial.relevant.user_counts[trial.users]
    values = {variant: _per_user(trial, variant, relevant) for variant in trial.lists}
    changed = lists.changed_share(trial.lists["base"], trial.lists["fair"])

    def summarise(rows: Ints) -> Document:
        judged = np.count_nonzero(relevant[rows])
        return {
            "users": len(rows),
            "judged_users": judged,
            "relevant_per_user": relevant[rows].sum() / judged if judged else None,
            "changed": _mean(changed[rows]),
            **{
                variant: {
                    **{name: _mean(column[rows]) for name, column in values[variant].items()},
                    "coverage": lists.coverage(listed[rows], trial.relevant.n_items) or None,
                }
                for variant, listed in trial.lists.items()
            },
        }

    names = () if is_individual(groups) else groups.names
    codes = groups.codes[trial.users]
    return {
        "n": trial.lists["fair"].shape[1],
        "all": summarise(np.arange(len(codes))),
        "groups": {
            name: summarise(np.flatnonzero(codes == code)) for code, name in enumerate(names)
        },
    }


def _per_user(trial: ListTrial, variant: str, relevant: Ints) -> dict[str, Floats]:
    found = lists.hits(trial.users, trial.lists[variant], trial.relevant)
    auc = lists.user_auc(
        trial.pair_users, trial.pair_is_relevant, trial.pair_scores[variant], trial.relevant.n_users
    )
    measured = {name: measure(found, relevant) for name, measure in lists.LIST_MEASURES.items()}
    return {**measured, "auc": auc[trial.users]}


def _mean(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
