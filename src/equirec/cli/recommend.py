"""`equirec recommend`"""

from pathlib import Path
from typing import Any

import click

from equirec.cli.answering import answering_options, hand_over, open_result, read_pairs_for
from equirec.cli.output import notice, prints_aside
from equirec.cli.repairing import choice_of
from equirec.options import RankBy


@click.command(short_help="List the best unrated items for some users, or for all.")
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--user", "users", metavar="ID", multiple=True, help="Can be repeated. Default: all.")
@click.option("-n", default=10, help="The most items in a list.")
@click.option(
    "--rank-by",
    type=choice_of(RankBy),
    help="relevance: likely to be wanted and liked (the default after `run`). "
    "rating: the prediction alone, as in the book.",
)
@click.option("--min-rating", type=float, metavar="X", help="A pass mark for the prediction.")
@click.option("--tag", help="Only items with this tag.")
@click.option("--candidates", metavar="FILE", help="Only these pairs of user and item.")
@answering_options
def recommend(
    folder: Path,
    users: tuple[str, ...],
    candidates: str | None,
    out: Path | None,
    recommender: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **query: Any,
) -> None:
    """Write user, rank, item, prediction and source, and the item's name if it is known.

    DIR comes from `run` or `adjust`. After `adjust`, --candidates carries the outside model's
    predictions.
    """
    from equirec.data.ids import as_text

    given = {name: value for name, value in query.items() if value is not None}
    with prints_aside():
        model = open_result(folder, recommender, out, candidates)
        pairs = None if candidates is None else read_pairs_for(model, candidates, reading)
        lists = model.recommend(users or None, candidates=pairs, **given)
    if lists.is_empty():
        notice("No unrated item passes these conditions.")
    # A model that was trained on a frame answers in its types, but the command's ids are text.
    hand_over(lists.with_columns(as_text(lists["user"]), as_text(lists["item"])), out, as_json)
