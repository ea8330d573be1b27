"""`equirec predict`"""

from pathlib import Path
from typing import Any

import click

from equirec.cli.shared.answering import answering_options, hand_over, open_result, read_pairs_for
from equirec.cli.shared.output import prints_aside
from equirec.errors import InputError


@click.command(short_help="Give fair predictions for pairs of user and item.")
@click.argument("folder", metavar="DIR", type=Path)
@click.argument("pairs")
@answering_options
def predict(
    folder: Path,
    pairs: str,
    out: Path | None,
    recommender: str | None,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Write user, item, base, prediction and source for each row of PAIRS, in order.

    DIR comes from `run` or `adjust`. After `adjust`, PAIRS also needs the outside model's
    prediction.
    """
    from equirec.api.blocks import BLOCK_ROWS

    with prints_aside():
        model = open_result(folder, recommender, out, pairs)
        if not hasattr(model, "predict"):
            raise InputError(
                "This model is of interactions, and predicts no ratings. Use recommend."
            )
        blocks = read_pairs_for(model, pairs, reading, BLOCK_ROWS)
    hand_over(map(model.predict, blocks), out, as_json)
