"""`equirec predict`"""

from pathlib import Path
from typing import Any

import click

from equirec.cli.answering import (
    hand_over,
    open_result,
    out_option,
    own_class_option,
    read_pairs_for,
    require_new_file,
)
from equirec.cli.output import json_option, prints_aside
from equirec.cli.reading import reading_options


@click.command(short_help="Give fair predictions for pairs of user and item.")
@click.argument("folder", metavar="DIR", type=Path)
@click.argument("pairs")
@out_option
@own_class_option
@reading_options
@json_option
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
    require_new_file(out, folder, pairs)
    with prints_aside():
        model = open_result(folder, recommender)
        predicted = model.predict(read_pairs_for(model, pairs, reading))
    hand_over(predicted, out, as_json)
