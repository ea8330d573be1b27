"""The authors' workbook: 59 people's ratings of ten songs, and what their service made of them."""

import hashlib
import os
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

import fastexcel
import numpy as np
import polars as pl
from platformdirs import user_cache_dir

from equirec.arrays import Floats, Mask
from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option
from equirec.reading.loading import load
from equirec.storage.folder import write_files

FIVE = ("collaborative", "content", "weighted", "mixed", "cascade")
MEASURES = ("r_pol", "r_indv", "r_grp")
_USERS, _ITEMS, _FEEDBACK = 59, 10, 118
_ACTIVE_USERS, _ACTIVE_REVEAL, _OTHERS_REVEAL = 3, 8, 5
FILE_NAME = "Rpol-Rindv-Rgrp-DataSet-590Avaliacoes.xlsx"
SHA256 = "78bc3dbf307592ec5fed1901c8481e4d71a2f1d126a9c2fb28608151de7d6f6f"
URL = (
    "https://raw.githubusercontent.com/ravarmes/srh-backend-fairness/"
    f"4c321395b86f2d34f2e1c6f2336028fd1d06f143/docs/fairness/{FILE_NAME}"
)
_TIMEOUT_SECONDS = 15


@dataclass(frozen=True, eq=False)
class Workbook:
    """A user's id is their row in `matrix`, from 1: the survey's own numbers have gaps."""

    matrix: Floats
    tags: list[str]
    feedback: pl.DataFrame
    """User, item and rating, with the authors' prediction from each of the five, in id order."""
    measures: dict[str, dict[str, float]]
    is_original: bool

    def authors_split(self) -> Dataset:
        """Two ratings a user are feedback. Five of those differ from the matrix, and stand."""
        known = np.ones(self.matrix.shape, bool)
        known[self.feedback["user"] - 1, self.feedback["item"] - 1] = False
        return self._dataset(known, self.feedback.select("user", "item", "rating"))

    def uneven_split(self, seed: int) -> Dataset:
        """A stand-in for the unpublished 95-5 split: three users reveal 8 ratings, the others 5."""
        random = np.random.default_rng(seed)
        revealed = np.where(
            random.permutation(_USERS) < _ACTIVE_USERS, _ACTIVE_REVEAL, _OTHERS_REVEAL
        )
        known = random.permuted(np.arange(_ITEMS) < revealed[:, None], axis=1)
        return self._dataset(known, self._cells(~known))

    def _cells(self, chosen: Mask) -> pl.DataFrame:
        users, items = np.nonzero(chosen)
        return pl.DataFrame({"user": users + 1, "item": items + 1, "rating": self.matrix[chosen]})

    def _dataset(self, known: Mask, feedback: pl.DataFrame) -> Dataset:
        items = pl.DataFrame({"item": range(1, _ITEMS + 1), "tags": self.tags})
        return load(self._cells(known), items=items, feedback=feedback, scale=(0, 5))


def read_workbook(path: Path) -> Workbook:
    """Read the workbook at `path`, or in that folder."""
    path = path / FILE_NAME if path.is_dir() else path
    if not path.exists():
        raise InputError(f"{path} does not exist. The authors' workbook is at {URL}")
    content = path.read_bytes()
    try:
        book = fastexcel.read_excel(content)
        matrix = _numbers(book, "Avaliações", 1, (_USERS, 1 + _ITEMS))[:, 1:]
        # Rating, user and item; then five columns a recommender, of which the second predicts.
        judged = _numbers(book, "Rindv", 2, (_FEEDBACK, 3 + 5 * len(FIVE)))
        measures = _numbers(book, "Resultados", 3, (1, len(FIVE) * len(MEASURES)))
        tags = book.load_sheet("Avaliações", header_row=None, skip_rows=2, use_columns="M:V")
        ratings, users, items = judged.T[:3]
        if not (np.isin(users - 1, range(_USERS)) & np.isin(items - 1, range(_ITEMS))).all():
            raise ValueError("sheet 'Rindv' names an unknown user or item")
    except (fastexcel.FastExcelError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is not the authors' workbook ({reason}). For ratings of your own, use ",
            Option("ratings"),
            f". The workbook is at {URL}",
        ) from error
    feedback = {"user": users.astype(int), "item": items.astype(int), "rating": ratings}
    feedback |= zip(FIVE, judged[:, 4::5].T, strict=True)
    by_recommender = zip(FIVE, measures.reshape(len(FIVE), -1).tolist(), strict=True)
    return Workbook(
        matrix,
        ["|".join(column.drop_nulls().cast(pl.String)) for column in tags.to_polars()],
        pl.DataFrame(feedback).sort("user", "item"),
        {name: dict(zip(MEASURES, row, strict=True)) for name, row in by_recommender},
        hashlib.sha256(content).hexdigest() == SHA256,
    )


def _numbers(book: fastexcel.ExcelReader, sheet: str, skip: int, shape: tuple[int, int]) -> Floats:
    """Some rows of a sheet, without the columns that are not all numbers."""
    rows = book.load_sheet(sheet, header_row=None, skip_rows=skip, n_rows=shape[0], dtypes="float")
    numbers = np.array(
        [column.to_numpy() for column in rows.to_polars() if not column.has_nulls()]
    ).T
    if numbers.shape != shape:
        raise ValueError(f"sheet '{sheet}' does not hold {shape[0]} × {shape[1]} numbers")
    return numbers


def fetch_workbook() -> Path:
    """The cached copy. EQUIREC_CACHE names another folder, and EQUIREC_WORKBOOK_URL a mirror."""
    url = os.environ.get("EQUIREC_WORKBOOK_URL") or URL
    file = Path(os.environ.get("EQUIREC_CACHE") or user_cache_dir("equirec"), FILE_NAME)
    if file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == SHA256:
        return file
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read()
    except (OSError, ValueError, HTTPException) as error:
        raise _failure(f"could not be downloaded from {url} ({error}).") from error
    if hashlib.sha256(content).hexdigest() != SHA256:
        raise _failure(f"from {url} was refused: its SHA256 is not {SHA256}.")
    write_files(file.parent, {FILE_NAME: content})
    return file


def _failure(problem: str) -> InputError:
    return InputError(
        f"The authors' workbook {problem}\nGet it from\n  {URL}\nand add ",
        Option("workbook", FILE_NAME),
    )
