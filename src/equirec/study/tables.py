"""A study's tables, laid out as the book's are."""

from functools import partial

from equirec.evaluation.figures import Figures
from equirec.report.layout import Table
from equirec.report.words import TOO_LITTLE, UNKNOWN, Style, change
from equirec.study.experiment import HELD_OUT
from equirec.study.rows import in_book, where
from equirec.study.workbook import MEASURES

_NAMES = {"r_pol": "R_pol", "r_indv": "R_indv", "r_grp": "R_grp", "rmse": "RMSE"}
_BOOK = "book †"
_JUDGED = ("r_grp", "rmse")


def figure(value: float | None, digits: int = 5) -> str:
    if value is None:
        return TOO_LITTLE
    return f"{value:.1e}" if 0 < abs(value) < 1e-4 else f"{value:#.{digits}g}" if value else "0"


def fine_change(value: float | None) -> str:
    """Two decimals, as in the book."""
    return UNKNOWN if value is None else f"{value:+z,.2f}%"


_STYLES: dict[str, Style] = {"mean": figure, "sd": partial(figure, digits=2), "change": fine_change}


def results_table(rows: list[Figures], title: str) -> Table:
    """One grouping and recommender: the starting figures, then each k from every source."""
    book = in_book(rows)
    held_out = [name for name in _JUDGED if f"{HELD_OUT}{name}_base" in rows[0]]
    header = [_NAMES[name] + part for name in _JUDGED for part in ("", " σ", " change")]
    header += [f"Held-out {_NAMES[name]}" for name in held_out]

    def start(row: Figures) -> list[str]:
        cells = [cell for name in _JUDGED for cell in (figure(row[f"{name}_base"]), "", "")]
        return cells + [figure(row[f"{HELD_OUT}{name}_base"]) for name in held_out]

    def result(row: Figures) -> list[str]:
        cells = [
            style(row[f"{name}_{part}"]) for name in _JUDGED for part, style in _STYLES.items()
        ]
        return cells + [fine_change(row[f"{HELD_OUT}{name}_change"]) for name in held_out]

    blocks = {"start": [(_BOOK, start(row)) for row in book[:1]] + [("ours", start(rows[0]))]}
    for k in dict.fromkeys(row["k"] for row in rows):
        blocks[str(k)] = [(_BOOK, result(row)) for row in where(book, k=k)]
        blocks[str(k)] += [(row["objective"], result(row)) for row in where(rows, k=k)]
    lines = [[k, source, *cells] for k, block in blocks.items() for source, cells in block]
    note = _why_the_starts_differ(book[0], rows[0]) if book else ""
    return Table(["k", "Source", *header], lines, note, labels=2, title=title)


def _why_the_starts_differ(book: Figures, ours: Figures) -> str:
    starts = (
        f"R_grp starts at {figure(book['r_grp_base'])} and ours at {figure(ours['r_grp_base'])}"
    )
    reason = (
        "its figure has the size of a variance of summed losses, while ours follows its equation "
        "10, as the authors' workbook does"
        if ours["group"] == "50-50"
        else "the ratings that its users revealed are not published, so ours are drawn anew"
    )
    return f"† Compare the changes, not the sizes. The book's {starts}: {reason}."


def changes_table(rows: list[Figures], caption: str) -> Table:
    """The change in each figure, in-sample beside held out."""
    keys = ("group", "recommender", "objective")
    columns = [(name, sample) for name in _JUDGED for sample in ("", HELD_OUT)]
    header = [f"{_NAMES[name]} {'held out' if held else 'in-sample'}" for name, held in columns]
    lines = [
        [*(row[key] for key in keys), *(change(row[f"{s}{name}_change"]) for name, s in columns)]
        for row in rows
    ]
    return Table(["Groups", "Recommender", "Objective", *header], lines, caption, len(keys))


def measures_table(rows: list[Figures]) -> Table:
    header = [title for name in MEASURES for title in (_NAMES[name], f"Authors' {_NAMES[name]}")]
    lines = [
        [
            row["recommender"],
            *(f"{row[source + name]:.6f}" for name in MEASURES for source in ("", "authors_")),
            f"{row['same_predictions']}/{row['predictions']}",
        ]
        for row in rows
    ]
    caption = (
        "The five recommenders as published, before any adjustment, odd against even users. Each "
        "measure stands beside the workbook's. The last column counts the predictions that equal "
        "the authors' to nine decimals."
    )
    return Table(["Recommender", *header, "Same"], lines, caption)
