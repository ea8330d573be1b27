"""`reproduce`: the book's experiment, on the authors' ratings or on any others."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import polars as pl

from equirec.compute.parallel import map_threads
from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option
from equirec.fairness.ratings.perturb import require_table_fits
from equirec.models.ratings import create
from equirec.models.ratings.predictor import Training
from equirec.models.ratings.recommender import as_dataset
from equirec.options import GroupLoss, RunOptions, Solver, Split, require_whole
from equirec.progress import Progress, silent
from equirec.reading.loading import Source
from equirec.study import published
from equirec.study.authors import compare_measures
from equirec.study.cases import Case, book_case, held_out_case
from equirec.study.download import fetch_workbook
from equirec.study.experiment import Row, repetition_seed, run_once, summarise
from equirec.study.result import Plan, Study
from equirec.study.workbook import FIVE, Workbook, read_workbook

MAX_REPETITIONS = 10_000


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
    names = _listed(
        "recommenders", published.RECOMMENDERS if recommenders is None else recommenders
    )
    plan = Plan(names, specs, sorted(map(int, ks)), int(repetitions), options)

    if ratings is None:
        source = fetch_workbook() if workbook is None else Path(workbook)
        return _on_workbook(read_workbook(source), plan, progress)
    data = as_dataset(ratings)
    if recommenders is None and not data.tags.names:
        note = "Without item tags, content and cascade were left out."
        data, plan = replace(data, notes=(*data.notes, note)), replace(plan, recommenders=names[:1])
    return _on_own_data(data, plan, progress)


def _listed(name: str, given: Any) -> list[Any]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str)
    if not (values := list(dict.fromkeys(given)) if is_many else [given]):
        raise InputError(f"{name} is empty. Give at least one.")
    return values


def _on_workbook(workbook: Workbook, plan: Plan, progress: Progress) -> Study:
    options, runs, halves, notes = plan.options, list[Row](), list[Row](), list[str]()
    even, uneven = workbook.authors_split(), workbook.uneven_split(options.seed)
    _check(even, plan)
    todo = list(product(plan.groups, plan.recommenders))
    for done, (spec, name) in enumerate(todo):
        progress(f"{spec}, {name}", 0.9 * done / len(todo))
        data = uneven if spec == "95-5" else even
        case = book_case(data, [spec], replace(options, recommender=name))
        runs += _repeat(case, plan)
        for repetition in plan.numbers:
            half = case.halved(repetition_seed(options.seed, repetition))
            halves += run_once(half, plan.k[-1:], repetition, options)
        notes += case.groupings[0].notes
    if not workbook.is_original:
        notes.append("The workbook's SHA-256 is not the original's, so its figures may differ.")
    frame = _frame(runs, plan)
    tables = summarise(frame)
    if options.as_published:
        keys = ["group", "recommender", "k"]
        tables = tables.join(published.book_tables(), keys, "left", maintain_order="left")
    check = summarise(_frame(halves, plan))
    return Study(plan, tables, frame, _once(notes), compare_measures(workbook), check)


def _on_own_data(data: Dataset, plan: Plan, progress: Progress) -> Study:
    _check(data, plan)
    runs, notes = list[Row](), list(data.notes)
    for done, name in enumerate(plan.recommenders):
        progress(f"Training {name}", 0.9 * done / len(plan.recommenders))
        case = held_out_case(data, plan.groups, replace(plan.options, recommender=name))
        progress(f"Perturbing {name}", 0.9 * (done + 0.5) / len(plan.recommenders))
        runs += _repeat(case, plan)
        notes += [note for groups in case.groupings for note in groups.notes]
    frame = _frame(runs, plan)
    return Study(plan, summarise(frame), frame, _once(notes))


def _check(data: Dataset, plan: Plan) -> None:
    require_table_fits(len(data.user_ids), plan.k[-1])
    for name in plan.recommenders:
        recommender = create(name)
        if plan.options.as_published:
            if name not in FIVE:
                raise InputError(
                    f"'{name}' is not one of the book's recommenders, so it cannot run as "
                    "published. Add ",
                    Option("as_published", False),
                    ".",
                )
            recommender = recommender.published()
        recommender.check(Training(data.ratings, data.tags, data.scale))


def _repeat(case: Case, plan: Plan) -> Iterable[Row]:
    return chain(*map_threads(partial(run_once, case, plan.k, options=plan.options), plan.numbers))


def _frame(rows: list[Row], plan: Plan) -> pl.DataFrame:
    """In the order of the book's tables: by grouping, then as the rows were made."""
    rows = sorted(rows, key=lambda row: plan.groups.index(row["group"]))
    return pl.DataFrame(rows).fill_nan(None)


def _once(notes: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(notes))
