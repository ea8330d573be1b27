"""The report of `audit`: how unequally someone's predictions serve each grouping."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from equirec.data.dataset import Dataset
from equirec.errors import InputError
from equirec.evaluation.evidence import GAP_LEVEL, heterogeneity, rank_p_value
from equirec.groups.behaviour import ActivityRule, ClusterRule
from equirec.measures.polarisation import r_pol_of_cells
from equirec.measures.yao_huang import yao_huang
from equirec.report.judging import Judged, Panel, is_individual
from equirec.report.plain import Document, plain
from equirec.report.provenance import provenance


def audit_document(
    data: Dataset, judged: Judged, panels: Sequence[Panel], options: Document
) -> Document:
    r_pol = r_pol_of_cells(data.ratings, replace(judged.ratings, values=judged.predictions))
    blocks = {panel.groups.spec: _block(panel, judged) | {"r_pol": r_pol} for panel in panels}
    found = any(block["verdict"] == "gap" for block in blocks.values())
    document = {"verdict": "gap" if found else "no_detectable_gap", "groupings": blocks}
    return plain(document | provenance("audit", options, data, _notes(data, judged, panels)))


def _notes(data: Dataset, judged: Judged, panels: Sequence[Panel]) -> list[str]:
    notes = [note for panel in panels for note in panel.groups.notes]
    if overlap := data.counts.get("overlap"):
        notes.append(
            f"If the model was trained on the {overlap:,} rating(s) in both tables, this "
            "audit flatters it."
        )
    if outside := np.count_nonzero(data.scale.clip(judged.predictions) != judged.predictions):
        notes.append(f"{outside:,} prediction(s) lie outside the scale; none was clipped.")
    rules = [rule for panel in panels for rule in panel.groups.rules]
    if not len(data.ratings) and any(isinstance(r, ActivityRule | ClusterRule) for r in rules):
        notes.append(
            "Users' activity and habits were taken from the predictions table. To take them from "
            "the training ratings, give those too."
        )
    return notes


def _block(panel: Panel, judged: Judged) -> Document:
    if np.count_nonzero(panel.sizes) < 2:
        raise InputError(
            f"Fewer than two groups of '{panel.groups.spec}' have a prediction, so there is "
            "nothing to compare. Choose another grouping, or give predictions for more of them."
        )
    p_value = _gap_p_value(panel, judged)
    return {
        "verdict": "gap" if p_value <= GAP_LEVEL else "no_detectable_gap",
        "gap_p_value": p_value,
        "members": "items" if panel.groups.of_items else "users",
        "individual": is_individual(panel.groups),
        **panel.block(judged),
        "yao_huang": _yao_huang(panel, judged),
    }


def _gap_p_value(panel: Panel, judged: Judged) -> float:
    if is_individual(panel.groups):
        errors = judged.predictions - judged.ratings.values
        return rank_p_value(np.abs(errors), judged.ratings.users)
    losses = panel.of_members(judged)[0]
    return heterogeneity(losses, panel.weights, panel.groups.codes, len(panel.sizes)).p_value


def _yao_huang(panel: Panel, judged: Judged) -> Document | None:
    """Between the worst- and best-served groups. Groups of items share no item to compare on."""
    pair = None if panel.groups.of_items else panel.extremes(panel.means(judged.by_user[0]))
    if pair is None:
        return None
    ratings, codes = judged.ratings, panel.groups.codes
    sides = np.select([codes == pair[0], codes == pair[1]], [0, 1], 2)[ratings.users]
    measures = yao_huang(ratings.items, ratings.values, judged.predictions, sides, ratings.n_items)
    return {"pair": [panel.groups.names[code] for code in pair], **measures}
