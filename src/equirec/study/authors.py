"""The five recommenders as published, against the figures in the authors' workbook."""

from dataclasses import replace

import numpy as np
import polars as pl

from equirec.measures.accuracy import accuracy
from equirec.measures.losses import spread, user_losses
from equirec.measures.polarisation import r_pol_of_cells
from equirec.options import RunOptions
from equirec.study.cases import book_case
from equirec.study.experiment import measure
from equirec.study.workbook import FIVE, Workbook

SAME_WITHIN = 1e-9


def compare_measures(workbook: Workbook) -> pl.DataFrame:
    """A row for each recommender: our measures, the authors', and how many predictions agree."""
    data, rows = workbook.authors_split(), []
    for name in FIVE:
        options = RunOptions(group="50-50", recommender=name, as_published=True)
        case = book_case(data, options.specs, options)
        feedback, base = case.seen
        losses = user_losses(feedback.users, base - feedback.values, feedback.n_users)
        differences = np.abs(base - workbook.feedback[name].to_numpy())
        rows.append(
            {
                "recommender": name,
                "r_pol": r_pol_of_cells(data.ratings, replace(feedback, values=base)),
                "r_indv": spread(losses),
                "r_grp": measure(losses, feedback, case.groupings[0], options)["r_grp"],
                **accuracy(feedback.values, base),
                **{f"authors_{key}": value for key, value in workbook.measures[name].items()},
                "predictions": len(base),
                "same_predictions": int(np.sum(differences <= SAME_WITHIN)),
                "largest_difference": differences.max(),
            }
        )
    return pl.DataFrame(rows)
