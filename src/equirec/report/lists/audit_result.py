"""The result of an audit of lists: its report, and its tables by user and by provider."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option
from equirec.evaluation.lists.judge import ListJudge
from equirec.groups.providers import Providers
from equirec.measures.exposure import exposure, shares
from equirec.report.documents import ListData
from equirec.report.result import AuditReport, group_labels


@dataclass(frozen=True, repr=False)
class ListAudit(AuditReport):
    """The report that `audit_lists` returns. It also has tables by user and by provider."""

    _data: Dataset = field(compare=False)
    _judge: ListJudge = field(compare=False)
    _lists: Ints = field(compare=False)
    _baseline: Ints | None = field(compare=False)

    def by_user(self) -> pl.DataFrame:
        """A row for each user with a list or feedback. A user who is not judged has null measures.

        There is a column `group:SPEC` for each grouping, and `baseline_NAME` for each measure.
        """
        judge, lengths = self._judge, np.count_nonzero(self._lists >= 0, axis=1)
        columns: dict[str, Any] = {"user": self._data.user_ids, "listed": lengths}
        is_present = lengths > 0
        if judge.feedback is not None:
            columns |= {"feedback": judge.feedback.user_counts, **judge.values(self._lists)}
            is_present |= columns["feedback"] > 0
        if self._baseline is not None:
            columns |= {f"baseline_{k}": each for k, each in judge.values(self._baseline).items()}
        if len(judge.history):
            columns |= {
                "history": judge.history.user_counts,
                "history_popularity": judge.history_popularity,
                "list_popularity": judge.popularity(self._lists),
            }
        table = pl.DataFrame(columns | group_labels(judge.groupings), nan_to_null=True)
        return self._data.id_types.restore(table.filter(is_present))

    def by_provider(self) -> pl.DataFrame:
        """A row for each provider, beginning with the furthest below its `target` share.

        `exposure` is the summed worth of its places, and `share` its part of all exposure. With
        several columns of providers, `column` says which one a row belongs to.
        """
        if (targets := self._judge.targets) is None:
            raise InputError("The table by provider needs ", Option("providers"), ".")
        tables = [self._of_column(providers, targets.visits) for providers in targets.columns]
        if len(tables) == 1:
            return tables[0]
        named = zip(targets.columns, tables, strict=True)
        tables = [
            table.select(pl.lit(each.spec).alias("column"), pl.all()) for each, table in named
        ]
        return pl.concat(tables, how="diagonal_relaxed")

    def _of_column(self, providers: Providers, visits: Floats | None) -> pl.DataFrame:
        shown = exposure(self._lists, providers.codes, len(providers.names), visits)
        columns: dict[str, Any] = {"provider": providers.names}
        if providers.names is self._data.item_ids:
            typed = self._data.id_types.restore(providers.names.to_frame("item"))
            columns = {"provider": typed["item"]}
        if providers.titles is not None:
            columns["name"] = providers.titles
        columns |= {
            "items": providers.item_counts,
            "exposure": shown,
            "share": shares(shown),
            "target": providers.targets,
            "shortfall": np.maximum(providers.targets - shares(shown), 0),
        }
        if self._baseline is not None:
            before = exposure(self._baseline, providers.codes, len(shown), visits)
            columns["baseline_share"] = shares(before)
        return pl.DataFrame(columns).sort(pl.col("share") - pl.col("target"), maintain_order=True)


def list_data(data: Dataset, judge: ListJudge) -> ListData:
    """What a report on lists says of the tables that were read."""
    return ListData(
        users=len(data.user_ids),
        items=len(data.item_ids),
        lists=0 if data.lists is None else len(data.lists),
        history=len(judge.history),
        feedback=None if judge.feedback is None else len(judge.feedback),
        counts=data.counts,
        files=data.files,
    )
