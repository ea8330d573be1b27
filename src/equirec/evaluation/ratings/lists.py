"""The quality of the top-N lists of a run on ratings, overall and by group."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.data.ratings import Ratings
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.figures import ByGroup, ListFigures, ListQuality, by_group
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups
from equirec.measures import lists


@dataclass(frozen=True, eq=False)
class HeldOutLists:
    """Lists made without the held-out ratings, under `base` and `fair`, and the `popular` one.

    Row r of a list array holds item positions for `users[r]`, padded with -1. Each of those users
    has a `relevant` held-out item, and a value in `auc`.
    """

    users: Ints
    lists: dict[str, Ints]
    relevant: Ratings
    auc: dict[str, Floats]

    def quality(self, groupings: Groupings, seed: int) -> list[ListQuality]:
        """The figures by each grouping."""
        everyone = Groups.of_everyone(len(groupings.codes))
        n, overall = self.lists["fair"].shape[1], self._figures(everyone, seed)["all"]
        return [
            ListQuality(n=n, all=overall, groups={} if g.individual else self._figures(g, seed))
            for g in groupings
        ]

    @cached_property
    def _values(self) -> dict[str, dict[str, Floats]]:
        """For each variant, each user's value of each measure."""
        relevant, values = self.relevant.user_counts[self.users], {}
        for variant, listed in self.lists.items():
            found = lists.hits(self.users, listed, self.relevant)
            values[variant] = {
                name: of(found, relevant) for name, of in lists.LIST_MEASURES.items()
            }
            values[variant]["auc"] = self.auc[variant]
        return values

    def _figures(self, groups: Groups, seed: int) -> ByGroup[ListFigures]:
        groups = replace(groups, codes=groups.codes[self.users])
        comparison = Comparison(groups, np.ones(len(self.users)), seed)
        relevant = self.relevant.user_counts[self.users]
        changed = lists.changed_share(self.lists["base"], self.lists["fair"])
        columns: dict[str, Iterable[Any]] = {
            "users": comparison.sizes,
            "judged_users": comparison.sizes,
            "relevant_per_user": comparison.means(relevant.astype(float)),
            "changed": comparison.means(changed),
        }
        for variant, listed in self.lists.items():
            figures = comparison.columns(self._values[variant])
            figures["coverage"] = [
                lists.coverage(rows, self.relevant.n_items) or None for rows in groups.split(listed)
            ]
            columns[variant] = by_group(groups.names, figures).values()
        return by_group(groups.names, columns)
