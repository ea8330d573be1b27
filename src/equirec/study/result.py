"""What `reproduce` returns, and the files that it writes."""

import os
from dataclasses import dataclass

import polars as pl

from equirec.data.writing import csv_bytes
from equirec.evaluation.figures import Figures, plain
from equirec.options import RunOptions
from equirec.report import page, text
from equirec.storage.folder import write_files
from equirec.study.charts import figures
from equirec.study.pages import study_page

_SETTINGS = ("as_published", "group_loss", "split", "solver", "seed")


@dataclass(frozen=True)
class Plan:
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
class Study:
    """The result of `reproduce`. It prints as text, and shows as a page in a notebook.

    Figures are in-sample unless their column starts with `held_out_`; `book_` marks the book's.
    """

    plan: Plan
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
        plan = self.plan
        settings = {
            "recommenders": plan.recommenders,
            "groups": plan.groups,
            "k": plan.k,
            "repetitions": plan.repetitions,
            **{name: getattr(plan.options, name) for name in _SETTINGS},
        }
        frames = {name: frame.to_dicts() for name, frame in self._summaries().items()}
        return plain({"settings": settings, **frames, "notes": self.notes})

    def to_html(self) -> str:
        return page.to_html(study_page(self.to_dict()))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write study.html, each frame as CSV, and each chart as SVG. Other files stay."""
        files: dict[str, bytes | str] = {"study.html": self.to_html()}
        for name, frame in (self._summaries() | {"runs": self.runs}).items():
            files[f"{name}.csv"] = csv_bytes(frame)
        for number, chart in figures(self.to_dict()).values():
            files[f"figure-{number}.svg"] = page.chart_svg(chart)
        write_files(folder, files)

    def __repr__(self) -> str:
        return text.to_text(study_page(self.to_dict()))

    def _repr_html_(self) -> str:
        return page.to_fragment(study_page(self.to_dict()))

    def _summaries(self) -> dict[str, pl.DataFrame]:
        frames = {"tables": self.tables, "measures": self.measures, "halves": self.halves}
        return {name: frame for name, frame in frames.items() if frame is not None}
