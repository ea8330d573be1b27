"""Files that hold typed columns or a matrix: Parquet, NumPy's and SciPy's."""

import io
import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from urllib.parse import unquote

import numpy as np
import polars as pl
from polars import selectors

from equirec.reading.formats.files import Upload, damage, place_in_parts
from equirec.reading.formats.objects import object_cells
from equirec.reading.table import Table, frame_cells

PARQUET_SIGNATURE = b"PAR1"
NPY_SIGNATURE = b"\x93NUMPY"
MATRIX_MARKET_SIGNATURE = b"%%MatrixMarket"
_UNNAMED_INDEX = "__index_level_0__"
_FAULTS = (LookupError, TypeError, MemoryError, OverflowError)


def parquet_cells(whole: Upload, parts: Sequence[Upload]) -> Table:
    """One file, or the parts of a folder. A subfolder such as `year=2024` gives a column."""
    with damage(whole, "read as Parquet", *_FAULTS):
        frames = [_scan(part, part.name.removeprefix(whole.name)) for part in parts]
        frame = pl.concat(frames, how="diagonal_relaxed")
        heights = [part.select(pl.len()).collect().item() for part in frames]
        whole.require_shape(sum(heights), len(frame.collect_schema()))
        lengths = selectors.string().str.len_bytes().cast(pl.Int64).sum()
        whole.require_size(sum(map(sum, frame.select(lengths).collect(engine="streaming").rows())))
        starts = list(zip(accumulate(heights, initial=1), (p.name for p in parts), strict=False))
        names = frame.collect_schema().names()
        return frame_cells(
            whole.name,
            frame,
            lambda row: place_in_parts("row", row + 1, starts),
            named=names != list(map(str, range(len(names)))),
        )


def _scan(file: Upload, path: str) -> pl.LazyFrame:
    """pandas puts its index last or, if that counts up evenly, only in the metadata."""
    frame = pl.scan_parquet(file.content)
    metadata = pl.read_parquet_metadata(io.BytesIO(file.content))
    for index in reversed(json.loads(metadata.get("pandas", "{}")).get("index_columns", [])):
        names = frame.collect_schema().names()
        if index in names:
            others = selectors.all() - selectors.by_name(index)
            frame = frame.select(selectors.by_name(index), others)
        elif isinstance(index, dict) and index["name"] not in (None, *names):
            counted = index["start"] + index["step"] * pl.int_range(pl.len())
            frame = frame.select(counted.alias(str(index["name"])), pl.all())
    for key, _, value in (folder.partition("=") for folder in path.split("/")[:-1]):
        if value and key not in frame.collect_schema():
            held = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            frame = frame.with_columns(pl.lit(held, pl.String).alias(key))
    return frame.rename({_UNNAMED_INDEX: ""}, strict=False)


def numpy_cells(file: Upload) -> Table:
    """An array, a sparse matrix, or arrays that are columns. Pickled objects are never loaded."""
    from scipy import sparse

    with damage(file, "read as NumPy arrays", *_FAULTS):
        held = np.load(io.BytesIO(file.content), allow_pickle=False)
        if isinstance(held, np.ndarray):
            pass
        elif "format" in held and "shape" in held:
            held = sparse.load_npz(io.BytesIO(file.content))
            if hasattr(held, "check_format"):
                held.check_format(full_check=True)  # SciPy's own loops trust the indices.
        else:
            held = dict(held) if len(held) != 1 else held[held.files[0]]
        if isinstance(held, np.ndarray) and held.ndim == 2:
            file.require_shape(*held.shape)
        return _numbered_from_zero(object_cells(held, file.name))


def matrix_market_cells(file: Upload) -> Table:
    from scipy.io import mminfo, mmread

    with damage(file, "read as a Matrix Market file", *_FAULTS):
        rows, columns, entries, layout, *_ = mminfo(io.BytesIO(file.content))
        file.require_shape(*((rows, columns) if layout == "array" else (entries, 3)))
        return _numbered_from_zero(object_cells(mmread(io.BytesIO(file.content)), file.name))


def _numbered_from_zero(cells: Table) -> Table:
    note = f"{cells.label}: its rows are the users and its columns the items, numbered from 0."
    return replace(cells, notes=(note,)) if cells.is_sparse else cells
