"""What a study says, in the order that a reader needs it."""

from collections.abc import Iterator
from itertools import count

from equirec.evaluation.figures import Figures
from equirec.report.layout import Bullets, Page, Part, Section
from equirec.study.charts import figures
from equirec.study.differences import DIFFERENCES
from equirec.study.experiment import HELD_OUT
from equirec.study.published import CITATION
from equirec.study.rows import in_book, where
from equirec.study.tables import changes_table, fine_change, measures_table, results_table

_OBJECTIVES = (
    "Objective fairness seeks the least R_grp (the variance of the groups' mean squared errors), "
    "then the least mean loss. Objective accuracy seeks the least mean loss. Figures are means "
    "over the repetitions, σ is their standard deviation, and a percentage is the change from the "
    "start."
)


def study_page(document: Figures) -> Page:
    settings, on_workbook = document["settings"], "measures" in document
    largest = settings["k"][-1]
    checked = document["halves"] if on_workbook else where(document["tables"], k=largest)
    findings = _findings(document["tables"], checked)
    sentences = [*findings, _agreement(document["measures"])] if on_workbook else findings[::-1]
    protocol = (
        "a random half of the feedback chose the candidates and the other half judged them, with "
        "new halves in each repetition. So few ratings make R_grp noisy"
        if on_workbook
        else "the held-out ratings had no part in training, in the groups or in the choice"
    )
    held_out = changes_table(checked, f"The change at k = {largest}. Here {protocol}.")
    data = "the authors' song ratings" if on_workbook else "your ratings"
    return Page(
        title="The book's study, reproduced" if on_workbook else "The book's study, on your data",
        subtitle=(
            f"Method perturb on {data} · recommenders "
            f"{'as published' if settings['as_published'] else 'corrected'} · "
            f"repetitions: {settings['repetitions']} · seed: {settings['seed']}"
        ),
        verdict=sentences[0],
        summary=sentences[1:],
        sections=[
            Section("How to read the tables", [_OBJECTIVES]),
            *_groupings(document),
            Section("On ratings that had no part in the choice", [held_out]),
            *(_against_the_authors(document) if on_workbook else []),
            Section("Notes", [Bullets(document["notes"]) if document["notes"] else None]),
            Section("Credit", [f"The method and the experiment are from {CITATION}."]),
        ],
    )


def _findings(tables: list[Figures], checked: list[Figures]) -> list[str]:
    """What objective fairness did: in-sample, then held out."""
    tables, checked = (where(rows, objective="fairness") for rows in (tables, checked))
    in_sample = (
        "In-sample (on the ratings that chose the candidates), under objective fairness, R_grp "
        f"{_moved(tables, 'r_grp')}."
    )
    if book := in_book(tables):
        in_sample += f" In the book it {_moved(book, 'r_grp')}."
    held_out = (
        f"On held-out ratings, under objective fairness at k = {checked[0]['k']}, R_grp "
        f"{_moved(checked, HELD_OUT + 'r_grp')}, and RMSE {_moved(checked, HELD_OUT + 'rmse')}."
    )
    return [in_sample, held_out]


def _moved(rows: list[Figures], name: str) -> str:
    """Such as `fell by between 23.82% and 99.96%`."""
    changes = [row[f"{name}_change"] for row in rows if row[f"{name}_change"] is not None]
    if not changes:
        return "could not be compared"
    verb = "fell" if max(changes) < 0 else "rose" if min(changes) > 0 else "changed"
    sizes = sorted(changes if verb == "changed" else map(abs, changes))
    style = fine_change if verb == "changed" else "{:,.2f}%".format
    least, most = style(sizes[0]), style(sizes[-1])
    return f"{verb} by {least}" if least == most else f"{verb} by between {least} and {most}"


def _agreement(measures: list[Figures]) -> str:
    same, total = (sum(row[key] for row in measures) for key in ("same_predictions", "predictions"))
    largest = max(row["largest_difference"] for row in measures)
    return (
        f"As published, the five recommenders give {same} of the authors' {total} predictions to "
        f"nine decimals. The largest difference is {largest:.2g}."
    )


def _groupings(document: Figures) -> Iterator[Section]:
    spare = count(1 + 6 * any(row.get("book_table") for row in document["tables"]))
    kind = "All figures are" if "measures" in document else "Unmarked columns are"
    for spec, (_, chart) in figures(document).items():
        parts: list[Part] = [chart]
        for name in document["settings"]["recommenders"]:
            rows = where(document["tables"], group=spec, recommender=name)
            number = next((row["table"] for row in in_book(rows)), None) or next(spare)
            title = f"Table {number}. Grouping {spec}, {name}. {kind} in-sample."
            parts.append(results_table(rows, title))
        yield Section(f"Grouping {spec}", parts)


def _against_the_authors(document: Figures) -> list[Section]:
    return [
        Section("The authors' measures", [measures_table(document["measures"])]),
        Section("Where we differ from the book, and why", [Bullets(DIFFERENCES)]),
    ]
