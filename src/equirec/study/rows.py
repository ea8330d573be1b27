"""Picking rows out of a study's document."""

from equirec.evaluation.figures import Figures


def where(rows: list[Figures], **wanted: object) -> list[Figures]:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def in_book(rows: list[Figures]) -> list[Figures]:
    """The rows that the book has too, once for each k, with its figures under our names."""
    return [
        {"k": row["k"]}
        | {key.removeprefix("book_"): row[key] for key in row if key.startswith("book_")}
        for row in where(rows, objective="fairness")
        if row.get("book_table")
    ]
