"""`reproduce`: the book's experiment, on the authors' ratings or on any others."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from equirec.compute.parallel import map_threads
from equirec.data.dataset import Dataset
from equirec.data.writing import csv_bytes
from equirec.errors import InputError, Option
from equirec.evaluation.figures import Figures, plain
from equirec.fairness.ratings.perturb import require_table_fits
from equirec.measures.accuracy import accuracy
from equirec.measures.losses import spread, user_losses
from equirec.measures.unfairness import r_pol_of_cells
from equirec.models.ratings import create
from equirec.models.ratings.predictor import Training
from equirec.models.ratings.recommender import as_dataset
from equirec.options import GroupLoss, RunOptions, Solver, Split, require_whole
from equirec.progress import Progress, silent
from equirec.reading.loading import Source
from equirec.report.layout import Page
from equirec.report.page import Paged, chart_svg
from equirec.storage.folder import write_files
from equirec.study import published
from equirec.study.experiment import (
    Case,
    Row,
    book_case,
    held_out_case,
    measure,
    repetition_seed,
    run_once,
    summarise,
)
from equirec.study.pages import figures, study_page
from equirec.study.workbook import FIVE, Workbook, fetch_workbook, read_workbook

_SETTINGS = ("as_published", "group_loss", "split", "solver", "seed")
MAX_REPETITIONS = 10_000
SAME_WITHIN = 1e-9


@dataclass(frozen=True)
class Design:
    """What to run. `k` ascends, and `options` holds what every trial shares."""

    recommenders: list[str]
    groups: list[str]
    k: list[int]
    repetitions: int
    options: RunOptions

    @property
    def numbers(self) -> range:
        return range(1, self.repetitions + 1)


@dataclass(frozen=True, eq=False, repr=False)
class Study(Paged):
    """The result of `reproduce`. It prints as text, and shows as a page in a notebook.

    Figures are in-sample unless their column starts with `held_out_`; `book_` marks the book's.
    """

    design: Design
    tables: pl.DataFrame
    """A row for each grouping, recommender, objective and k."""
    runs: pl.DataFrame
    """The same for each repetition."""
    notes: tuple[str, ...]
    measures: pl.DataFrame | None = None
    """On the workbook: the five recommenders' measures, beside the authors'."""
    halves: pl.DataFrame | None = None
    """On the workbook: the largest k again, with half of the feedback held out."""

    def to_dict(self) -> Figures:
        design = self.design
        settings = {
            "recommenders": design.recommenders,
            "groups": design.groups,
            "k": design.k,
            "repetitions": design.repetitions,
            **{name: getattr(design.options, name) for name in _SETTINGS},
        }
        frames = {name: frame.to_dicts() for name, frame in self._summaries().items()}
        return plain({"settings": settings, **frames, "notes": self.notes})

    def page(self) -> Page:
        return study_page(self.to_dict())

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write study.html, each frame as CSV, and each chart as SVG. Other files stay."""
        files: dict[str, bytes | str] = {"study.html": self.to_html()}
        for name, frame in (self._summaries() | {"runs": self.runs}).items():
            files[f"{name}.csv"] = csv_bytes(frame)
        for number, chart in figures(self.to_dict()).values():
            files[f"figure-{number}.svg"] = chart_svg(chart)
        write_files(folder, files)

    def _summaries(self) -> dict[str, pl.DataFrame]:
        frames = {"tables": self.tables, "measures": self.measures, "halves": self.halves}
        return {name: frame for name, frame in frames.items() if frame is not None}


def reproduce(
    ratings: Source | Dataset | None = None,
    *,
    workbook: str | os.PathLike[str] | None = None,
    recommenders: str | Sequence[str] | None = None,
    groups: str | Sequence[str] = published.GROUPS,
    k: int | Sequence[int] = published.CANDIDATES,
    repetitions: int = published.REPETITIONS,
    as_published: bool | None = None,
    group_loss: GroupLoss = RunOptions.group_loss,
    split: Split = RunOptions.split,
    solver: Solver = RunOptions.solver,
    time_limit: float = RunOptions.time_limit,
    seed: int = RunOptions.seed,
    progress: Progress = silent,
) -> Study:
    """Run the experiment of Massolari & Santos (2024) under both objectives.

    Args:
        ratings: Your own ratings. The study then uses the corrected recommenders, and also judges
            on held-out ratings. By default it runs on the authors'.
        workbook: The path of the authors' workbook. By default it is downloaded, once.
        recommenders: Their names. By default, collaborative, content and cascade.
        groups: One SPEC or several.
        k: The numbers of candidates for each user to try.
        repetitions: How many runs stand behind each mean.
        as_published: Keep the flaws of the authors' recommenders. By default, only on their data.
        group_loss, split, solver, time_limit, seed: As for `FairRecommender`.
        progress: Called with each stage's name and the share of the job done.

    Returns:
        A Study, which prints as the book's tables and holds them as frames.

    Example:
        >>> import equirec
        >>> study = equirec.reproduce(
        ...     equirec.sample(), recommenders="baseline", groups="gender", k=5, repetitions=1
        ... )
        >>> study.tables["objective"].to_list()
        ['fairness', 'accuracy']
    """
    if ratings is not None and workbook is not None:
        raise InputError("Give either the authors' workbook or ratings of your own, not both.")
    if ratings is None and split != "random":
        raise InputError("The authors' ratings have no timestamps, so they allow no time split.")
    require_whole("repetitions", repetitions, 1, MAX_REPETITIONS)
    specs, ks = _listed("groups", groups), _listed("k", k)
    options = RunOptions(
        group=specs[0],
        method="perturb",
        as_published=ratings is None if as_published is None else as_published,
        group_loss=group_loss,
        split=split,
        solver=solver,
        time_limit=time_limit,
        seed=seed,
    )
    for spec, count in product(specs, ks):
        replace(options, group=spec, k=count)  # Refuses what a run would.
    given = published.RECOMMENDERS if recommenders is None else recommenders
    names = _listed("recommenders", given)
    design = Design(names, specs, sorted(map(int, ks)), int(repetitions), options)

    if ratings is None:
        source = fetch_workbook() if workbook is None else Path(workbook)
        return _on_workbook(read_workbook(source), design, progress)
    data = as_dataset(ratings)
    if recommenders is None and not data.tags.names:
        note = "Without item tags, content and cascade were left out."
        data = replace(data, notes=(*data.notes, note))
        design = replace(design, recommenders=names[:1])
    return _on_own_data(data, design, progress)


def _listed(name: str, given: Any) -> list[Any]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    if not (values := list(dict.fromkeys(given)) if is_many else [given]):
        raise InputError(f"{name} is empty. Give at least one.")
    return values


def _on_workbook(workbook: Workbook, design: Design, progress: Progress) -> Study:
    options, runs, halves, notes = design.options, list[Row](), list[Row](), list[str]()
    even, uneven = workbook.authors_split(), workbook.uneven_split(options.seed)
    _check(even, design)
    todo = list(product(design.groups, design.recommenders))
    for done, (spec, name) in enumerate(todo):
        progress(f"{spec}, {name}", 0.9 * done / len(todo))
        data = uneven if spec == "95-5" else even
        case = book_case(data, [spec], replace(options, recommender=name))
        runs += _repeat(case, design)
        for repetition in design.numbers:
            half = case.halved(repetition_seed(options.seed, repetition))
            halves += run_once(half, design.k[-1:], repetition, options)
        notes += case.groupings[0].notes
    if not workbook.is_original:
        notes.append("The workbook's SHA-256 is not the original's, so its figures may differ.")
    frame = _frame(runs, design)
    tables = summarise(frame)
    if options.as_published:
        keys = ["group", "recommender", "k"]
        tables = tables.join(published.book_tables(), keys, "left", maintain_order="left")
    check = summarise(_frame(halves, design))
    return Study(
        design, tables, frame, tuple(dict.fromkeys(notes)), compare_measures(workbook), check
    )


def _on_own_data(data: Dataset, design: Design, progress: Progress) -> Study:
    _check(data, design)
    runs, notes = list[Row](), list(data.notes)
    for done, name in enumerate(design.recommenders):
        progress(f"Training {name}", 0.9 * done / len(design.recommenders))
        case = held_out_case(data, design.groups, replace(design.options, recommender=name))
        progress(f"Perturbing {name}", 0.9 * (done + 0.5) / len(design.recommenders))
        runs += _repeat(case, design)
        notes += [note for groups in case.groupings for note in groups.notes]
    frame = _frame(runs, design)
    return Study(design, summarise(frame), frame, tuple(dict.fromkeys(notes)))


def _check(data: Dataset, design: Design) -> None:
    require_table_fits(len(data.user_ids), design.k[-1])
    for name in design.recommenders:
        recommender = create(name)
        if design.options.as_published:
            if name not in FIVE:
                raise InputError(
                    f"'{name}' is not one of the book's recommenders, so it cannot run as "
                    "published. Add ",
                    Option("as_published", False),
                    ".",
                )
            recommender = recommender.published()
        recommender.check(Training(data.ratings, data.tags, data.scale))


def _repeat(case: Case, design: Design) -> Iterable[Row]:
    once = partial(run_once, case, design.k, options=design.options)
    return chain(*map_threads(once, design.numbers))


def _frame(rows: list[Row], design: Design) -> pl.DataFrame:
    """In the order of the book's tables: by grouping, then as the rows were made."""
    rows = sorted(rows, key=lambda row: design.groups.index(row["group"]))
    return pl.DataFrame(rows).fill_nan(None)


def compare_measures(workbook: Workbook) -> pl.DataFrame:
    """A row for each recommender: our measures, the authors', and how many predictions agree."""
    data, rows = workbook.authors_split(), []
    for name in FIVE:
        options = RunOptions(group="50-50", recommender=name, as_published=True)
        case = book_case(data, options.specs, options)
        feedback, base = case.seen
        losses = user_losses(feedback.users, base - feedback.values, feedback.n_users)
        differences = np.abs(base - workbook.feedback[name].to_numpy())
        rows.append(
            {
                "recommender": name,
                "r_pol": r_pol_of_cells(data.ratings, replace(feedback, values=base)),
                "r_indv": spread(losses),
                "r_grp": measure(losses, feedback, case.groupings[0], options)["r_grp"],
                **accuracy(feedback.values, base),
                **{f"authors_{key}": value for key, value in workbook.measures[name].items()},
                "predictions": len(base),
                "same_predictions": int(np.sum(differences <= SAME_WITHIN)),
                "largest_difference": differences.max(),
            }
        )
    return pl.DataFrame(rows)
