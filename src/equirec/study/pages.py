"""A study's page: its findings, the book's tables, and its Figures 7 and 8."""

from collections.abc import Iterator
from functools import partial
from itertools import count

from equirec.evaluation.figures import Figures
from equirec.report.layout import Axis, Bullets, Page, Part, Plot, PlotChart, Section, Series, Table
from equirec.report.sections import MEASURE_TITLES
from equirec.report.words import TOO_LITTLE, Style, change, style_of
from equirec.study.experiment import HELD_OUT
from equirec.study.published import CITATION, DIFFERENCES, FIGURES
from equirec.study.workbook import MEASURES

_OBJECTIVES = (
    "Objective fairness seeks the least R_grp (the variance of the groups' mean squared errors), "
    "then the least mean loss. Objective accuracy seeks the least mean loss. Figures are means "
    "over the repetitions, σ is their standard deviation, and a percentage is the change from the "
    "start."
)
_OBJECTIVE_LOOKS = {"fairness": "fair", "accuracy": "best"}
_NAMES = {key: title for key, (title, _) in MEASURE_TITLES.items()}
_BOOK = "book †"
_JUDGED = ("r_grp", "rmse")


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


def figures(document: Figures) -> dict[str, tuple[int, PlotChart]]:
    """Each grouping's chart and its number, which is the book's where the book has one."""
    settings, charts = document["settings"], {}
    on_workbook = "measures" in document
    spare = count(max(FIGURES.values()) + 1 if on_workbook else 1)
    for spec in settings["groups"]:
        number = FIGURES[spec] if on_workbook and spec in FIGURES else next(spare)
        rows = where(document["tables"], group=spec)
        kinds = "in-sample" if on_workbook else "in-sample (solid) and held out (dashed)"
        caption = (
            f"Figure {number}. Grouping {spec}: the mean reduction of R_grp, {kinds}. "
            "Higher is fairer; below 0, the gap grew."
        )
        charts[spec] = number, PlotChart(_panels(rows, settings), caption)
    return charts


def _panels(rows: list[Figures], settings: Figures) -> list[Plot]:
    ks = settings["k"]
    panels = {name: _lines(where(rows, recommender=name), ks) for name in settings["recommenders"]}
    falls = [0, *(y or 0 for lines in panels.values() for line in lines for _, y in line.points)]
    # The values of k stand evenly apart, so that 10, 100 and 1,000 can all be read.
    across = Axis("Candidates, k", ticks=dict(enumerate(map(str, ks))), span=(0, len(ks) - 1))
    upright = Axis("Reduction of R_grp", unit="%", span=(min(falls), max(falls)))
    return [Plot(across, upright, lines, name) for name, lines in panels.items()]


def _lines(rows: list[Figures], ks: list[int]) -> list[Series]:
    def line(name: str, points: list[Figures], look: str, sample: str = "") -> Series:
        changes = {ks.index(point["k"]): point.get(f"{sample}r_grp_change") for point in points}
        falls = [(place, -change) for place, change in changes.items() if change is not None]
        return Series(name, falls, "dashed" if sample else "line", look=look)

    lines = [line("book", in_book(rows), "base")]
    for objective, look in _OBJECTIVE_LOOKS.items():
        points = where(rows, objective=objective)
        lines += [
            line(objective, points, look),
            line(f"{objective}, held out", points, look, HELD_OUT),
        ]
    return [each for each in lines if each.points]


def figure(value: float | None, digits: int = 5) -> str:
    if value is None:
        return TOO_LITTLE
    return f"{value:.1e}" if 0 < abs(value) < 1e-4 else f"{value:#.{digits}g}" if value else "0"


fine_change = style_of("{:+z,.2f}%")
"""Two decimals, as in the book."""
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
    theirs, own = figure(book["r_grp_base"]), figure(ours["r_grp_base"])
    starts = f"R_grp starts at {theirs} and ours at {own}"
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
