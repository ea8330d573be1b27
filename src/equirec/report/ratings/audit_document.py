"""The report of `audit`: how unequally someone's predictions serve each grouping."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from equirec.arrays import Floats
from equirec.data.dataset import Dataset
from equirec.errors import InputError
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.figures import Figures, Gap, plain
from equirec.evaluation.gap import LOSS
from equirec.evaluation.ratings.errors import Errors, compare, count_unpredicted
from equirec.evaluation.verdict import overall_verdict, side_by_side
from equirec.groups.forming import Groups
from equirec.measures.unfairness import r_pol_of_cells, yao_huang
from equirec.report.documents import AuditBlock, AuditDocument, provenance


def audit_document(
    data: Dataset,
    errors: Errors,
    earlier: Floats | None,
    comparisons: Sequence[Comparison],
    options: Figures,
    title: str | None,
) -> AuditDocument:
    """`earlier` holds a baseline's prediction for each rating, or NaN."""
    r_pol = r_pol_of_cells(data.ratings, replace(errors.ratings, values=errors.predictions))
    blocks = {each.groups.spec: _block(each, errors, r_pol, data) for each in comparisons}
    notes = _notes(data, errors, [each.groups for each in comparisons])
    if earlier is not None:
        shared = errors.ratings.take(in_both := ~np.isnan(earlier))
        systems = [Errors(shared, each[in_both]) for each in (earlier, errors.predictions)]
        for each in (each for each in comparisons if not each.groups.individual):
            paired = replace(
                each, weights=compare(shared, each.groups, options["group_loss"]).weights
            )
            before, after = (system.of_members(each.groups)["loss"] for system in systems)
            blocks[each.groups.spec]["baseline"] = side_by_side(paired, before, after, LOSS)
        notes.append(f"The baseline is compared on the {len(shared):,} ratings that both predict.")
    verdict = overall_verdict(block["verdict"] for block in blocks.values())
    facts = provenance("audit", options, data, notes, title)
    return plain(AuditDocument(verdict=verdict, groupings=blocks, **facts))


def _notes(data: Dataset, errors: Errors, groupings: Sequence[Groups]) -> list[str]:
    notes = [note for groups in groupings for note in groups.notes]
    if overlap := data.counts.get("overlap"):
        notes.append(
            f"If the model was trained on the {overlap:,} rating(s) in both tables, this "
            "audit flatters it."
        )
    if outside := np.count_nonzero(data.scale.clip(errors.predictions) != errors.predictions):
        notes.append(f"{outside:,} prediction(s) lie outside the scale; none was clipped.")
    if not len(data.ratings) and any(groups.by_activity for groups in groupings):
        notes.append(
            "Users' activity and habits were taken from the predictions table. To take them from "
            "the training ratings, give those too."
        )
    return notes


def _block(comparison: Comparison, errors: Errors, r_pol: float, data: Dataset) -> AuditBlock:
    groups = comparison.groups
    if np.count_nonzero(comparison.sizes) < 2:
        raise InputError(
            f"Fewer than two groups of '{groups.spec}' have a prediction, so there is "
            "nothing to compare. Choose another grouping, or give predictions for more of them."
        )
    block = count_unpredicted(errors.block(comparison), comparison, data.unpredicted)
    return AuditBlock(
        members="items" if groups.of_items else "users",
        individual=groups.individual,
        **block,
        yao_huang=_yao_huang(groups, block["gap"], errors),
        r_pol=r_pol,
    )


def _yao_huang(groups: Groups, gap: Gap | None, errors: Errors) -> Figures | None:
    """Between the worst- and best-served groups. Groups of items share no item to compare on."""
    if gap is None or groups.of_items:
        return None
    ratings, pair = errors.ratings, [gap["worst"], gap["best"]]
    sides = np.select([groups.codes == groups.names.index(name) for name in pair], [0, 1], 2)
    rows = ratings.items, ratings.values, errors.predictions, sides[ratings.users]
    return {"pair": pair, **yao_huang(*rows, ratings.n_items)}
