"""Picking rows out of a study's document."""

from equirec.report.plain import Document


def where(rows: list[Document], **wanted: object) -> list[Document]:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def in_book(rows: list[Document]) -> list[Document]:
    """The rows that the book has too, once for each k, with its figures under our names."""
    return [
        {"k": row["k"]}
        | {key.removeprefix("book_"): row[key] for key in row if key.startswith("book_")}
        for row in where(rows, objective="fairness")
        if row.get("book_table")
    ]
