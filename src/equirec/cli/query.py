"""The commands that ask a saved model: `predict`, `recommend` and `similar`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from equirec.cli.options import choice_of, json_option, reading_options, together, type_options
from equirec.cli.output import hand_over, notice, prints_aside, require_table_file
from equirec.errors import InputError, Option
from equirec.options import RankBy
from equirec.pipeline.typed_rules import FORMS, parse_rule

if TYPE_CHECKING:
    import polars as pl

    from equirec.reading.state import Reading


answering_options = together(
    click.option(
        "--out", type=Path, metavar="FILE", help="Write CSV here, or Parquet if the name ends so."
    ),
    click.option(
        "--recommender", metavar="MODULE:CLASS", help="Your own class, if the model is built on it."
    ),
    reading_options,
    json_option,
)


def _rule(name: str, text: str) -> Any:
    def parsed(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> Any:
        return parse_rule(name, texts)

    return click.option(f"--{name}", metavar=FORMS[name], multiple=True, callback=parsed, help=text)


list_options = together(
    click.option(
        "--tag", multiple=True, help="Only items with this tag. Repeat it for any of several."
    ),
    _rule("where", "Only items with this attribute. Also !=, <= and >=. Can be repeated."),
    _rule("cap", "The most items with one value of an attribute."),
    _rule("boost", "Multiply these items' scores."),
    click.option("--exclude", metavar="ID", multiple=True, help="Leave this item out."),
    click.option("--items", metavar="FILE", help="New items, and changes to known ones."),
)


def open_result(
    folder: Path, recommender: str | None, out: Path | None, *sources: str | None
) -> Any:
    """The model in `folder`, unless `out` would overwrite it or one of the `sources`."""
    from equirec.api.saving import Saveable
    from equirec.storage.archive import MODEL_FILE

    require_table_file(out, (folder / MODEL_FILE, folder, *sources))
    return Saveable.load(folder, recommender=recommender)


def read_pairs_for(
    model: Any, source: str, reading: "Reading", block_rows: int | None = None
) -> Iterator["pl.DataFrame"]:
    from equirec.reading.single import read_pairs_in_blocks

    is_outside = model.kind == "Adjuster"
    blocks = read_pairs_in_blocks(source, reading, block_rows, with_prediction=is_outside)
    _noted(reading)
    return blocks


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
    from equirec.reading.state import Reading

    with prints_aside():
        model = open_result(folder, recommender, out, pairs)
        if not hasattr(model, "predict"):
            raise InputError(
                "This model is of interactions, and predicts no ratings. Use recommend."
            )
        blocks = read_pairs_for(model, pairs, Reading(**reading), BLOCK_ROWS)
    hand_over(map(model.predict, blocks), out, as_json)


@click.command(short_help="List the best unrated items for some users, or for all.")
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--user", "users", metavar="ID", multiple=True, help="Can be repeated. Default: all.")
@click.option("-n", type=int, help="The most items in a list. Default: 10, or that of `rerank`.")
@click.option(
    "--rank-by",
    type=choice_of(RankBy),
    help="relevance: likely to be wanted and liked (the default after `run`). "
    "rating: the prediction alone, as in the book.",
)
@click.option("--min-rating", type=float, metavar="X", help="A pass mark for the prediction.")
@list_options
@_rule("pin", "Put this item at this place, from 1.")
@click.option(
    "--session",
    metavar="ID",
    multiple=True,
    help="An item just seen; repeat it, oldest first. Without --user, the list is a visitor's.",
)
@click.option("--like", metavar="ID", multiple=True, help="An item that the list is to go with.")
@click.option("--explain", is_flag=True, help="Add the reasons for each row.")
@click.option("--candidates", metavar="FILE", help="Only these pairs of user and item.")
@click.option(
    "--keep-order",
    is_flag=True,
    default=None,
    help="Keep the ranking of --candidates, so that only prices move it.",
)
@click.option(
    "--history", metavar="FILE", help="Interactions since training, of new users too, to follow."
)
@click.option(
    "--users", "attributes", metavar="FILE", help="With --history: the attributes of its new users."
)
@type_options
@answering_options
def recommend(
    folder: Path,
    users: tuple[str, ...],
    candidates: str | None,
    history: str | None,
    attributes: str | None,
    items: str | None,
    session: tuple[str, ...],
    out: Path | None,
    recommender: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **query: Any,
) -> None:
    """Write user, rank, item, prediction and source, and the item's name if it is known.

    DIR comes from `run`, `adjust` or `rerank`. After `adjust`, --candidates carries the outside
    model's predictions; after `rerank`, its ranks or scores. A model of interactions gives a
    score in place of the prediction.
    """
    from equirec.api.blocks import lists_in_blocks
    from equirec.reading.loading import read_dataset
    from equirec.reading.state import Reading

    given = _given(query)
    if candidates is not None and (session or "like" in given):
        raise click.UsageError("--session and --like find their own candidates.")
    if history is None and not reading.keys().isdisjoint(("positive", "negative")):
        raise click.UsageError("--positive and --negative name the types in --history.")
    if attributes is not None and history is None:
        raise click.UsageError(
            "--users describes the new users of --history. To choose users, repeat --user."
        )
    with prints_aside(), Reading(**reading) as whole:
        model = open_result(folder, recommender, out, candidates, history, attributes, items)
        _require_options_of(model, given, history)
        model = _with_items(model, items, whole.part())
        if history is not None:
            newer = read_dataset(whole.part(), implicit=True, ratings=history, users=attributes)
            model = model.with_interactions(_noted(newer))
        pairs: Any = None
        if candidates is not None and model.kind == "Reranker":
            pairs = _noted(read_dataset(whole.part(), implicit=True, candidates=candidates))
        elif candidates is not None:
            (pairs,) = read_pairs_for(model, candidates, whole.part())
        if session or "like" in given:
            blocks = iter([_of_visit(model, users, session, given)])
        else:
            blocks = lists_in_blocks(model, users or None, candidates=pairs, **given)
    listed: set[str] = set()

    def as_written(lists: Any) -> Any:
        lists = _with_text_ids(lists, "user", "item")
        listed.update(lists["user"].unique() if users else ())
        is_plain = "because" not in lists or as_json or (out and out.suffix.lower() == ".parquet")
        return lists if is_plain else _with_reasons_as_text(lists)

    count = hand_over(map(as_written, blocks), out, as_json)
    if model.kind == "Reranker" and (absent := [u for u in users if u not in listed]):
        notice(f"No candidate is left for {', '.join(absent)}. Give some with --candidates.")
    elif not count:
        notice("No unrated item passes these conditions.")


@click.command(short_help="List the items that go with some items, or with each.")
@click.argument("folder", metavar="DIR", type=Path)
@click.option("--item", "asked", metavar="ID", multiple=True, help="Can be repeated. Default: all.")
@click.option("-n", default=10, help="The most items in a list.")
@list_options
@answering_options
def similar(
    folder: Path,
    asked: tuple[str, ...],
    items: str | None,
    out: Path | None,
    recommender: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **query: Any,
) -> None:
    """Write item, rank, similar, score and source, and the similar item's name if it is known.

    DIR comes from `run`. A list is what a visitor who has had only that item wants next.
    """
    from equirec.reading.state import Reading

    with prints_aside():
        model = open_result(folder, recommender, out, items)
        model = _with_items(model, items, Reading(**reading))
        if not hasattr(model, "similar"):
            raise InputError("An adjusted outside model has no similar items. Use that of run.")
        lists = model.similar(asked or None, **_given(query))
    hand_over([_with_text_ids(lists, "item", "similar")], out, as_json)


def _given(query: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in query.items() if value not in (None, ())}


def _with_items(model: Any, items: str | None, reading: "Reading") -> Any:
    from equirec.reading.columns.kinds import ITEMS
    from equirec.reading.single import read_table

    if items is None:
        return model
    table = read_table(ITEMS, items, reading)
    _noted(reading)
    return model.with_items(table)


def _of_visit(model: Any, users: Sequence[str | None], session: Sequence[str], query: Any) -> Any:
    """The lists of these users, or of one visitor, in the columns of `recommend`."""
    import numpy as np
    import polars as pl

    from equirec.pipeline.request import Query

    if not hasattr(model, "for_user") or (session and model.trained.data == "ratings"):
        raise InputError("--session needs a model of interactions, and --like one from run.")
    catalogue, rows = model.trained.catalogue, []
    scorer = None if users else model.trained.pipeline(Query()).scorer
    if scorer is not None and scorer.fixed_candidates(np.zeros(0, np.int32)) is not None:
        raise InputError("This model reorders its users' candidates, and a visitor has none.")
    for where, ids in (("the session", session), ("--like", query.get("like", ()))):
        if unknown := [item for item in ids if catalogue.item_positions[item] < 0]:
            notice(f"The model does not know these items of {where}: {', '.join(unknown)}.")
    # A view takes a misspelt tag or value for one that no item has, while a batch refuses it.
    model.recommend([], **{name: each for name, each in query.items() if name != "like"})
    for user in users or [None]:
        view = model.for_user(user, interactions=session or None)
        found = view.recommend(**{"n": getattr(model.options, "n", 10)} | query)
        rows += [{"user": user, "rank": at, **row._asdict()} for at, row in enumerate(found, 1)]
    table = pl.DataFrame(rows or {"user": [], "rank": [], "item": []}, infer_schema_length=None)
    items = [catalogue.item_positions[item] for item in table["item"]]
    return catalogue.with_names(table.drop("base", strict=False), items)


def _with_text_ids(lists: "pl.DataFrame", *columns: str) -> "pl.DataFrame":
    """A model that was trained on a frame answers in its types."""
    from equirec.data.ids import as_text

    return lists.with_columns(as_text(lists[column]) for column in columns)


def _with_reasons_as_text(lists: "pl.DataFrame") -> "pl.DataFrame":
    """A cell of CSV holds no structure."""
    import polars as pl

    parts = []
    for field, words in (("items", "had"), ("tags", "tags"), ("lifted_by", "lifted by")):
        listed = pl.col("because").struct[field].cast(pl.List(pl.String)).list.join(", ")
        parts.append(f"{words} " + listed.replace("", None))
    return lists.with_columns(because=pl.concat_str(parts, separator="; ", ignore_nulls=True))


def _require_options_of(model: Any, query: dict[str, Any], history: str | None) -> None:
    for name in sorted({"rank_by", "min_rating"} & query.keys()):
        if not hasattr(model, "predict"):
            raise InputError(Option(name), " needs ratings, and this model is of interactions.")
    for name, value in (("history", history), ("keep_order", query.get("keep_order"))):
        if value and model.kind != "Reranker":
            raise InputError(
                Option(name), " needs the result of rerank, or of run on interactions."
            )


def _noted(read: Any) -> Any:
    """Show the notes of a Dataset or a Reading."""
    for note in read.notes:
        notice(note)
    return read
