"""The part of every report that says what it was made from."""

import numpy as np

from equirec import __version__
from equirec.data.dataset import Dataset
from equirec.evaluation.figures import Figures
from equirec.report.documents import FORMAT, DataFigures, Origin, Provenance


def origin(
    command: str, options: Figures, data: Dataset, notes: list[str], title: str | None
) -> Origin:
    """No clock time is kept, so that equal runs give equal documents."""
    every_note = list(dict.fromkeys((*data.notes, *notes)))
    return Origin(
        command=command,
        title=title,
        format=FORMAT,
        version=__version__,
        options=options,
        notes=every_note,
    )


def provenance(
    command: str, options: Figures, data: Dataset, notes: list[str], title: str | None = None
) -> Provenance:
    """For a report on ratings."""
    tables = [table for table in (data.ratings, data.feedback) if table is not None]
    read = DataFigures(
        users=int(np.count_nonzero(sum(table.user_counts for table in tables))),
        items=int(np.count_nonzero(sum(table.item_counts for table in tables))),
        ratings=len(data.ratings),
        feedback=None if data.feedback is None else len(data.feedback),
        scale=[data.scale.low, data.scale.high],
        scale_declared=data.scale.declared,
        counts=data.counts,
        files=data.files,
    )
    return Provenance(**origin(command, options, data, notes, title), data=read)
