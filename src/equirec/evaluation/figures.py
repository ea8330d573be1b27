"""What the engine gives, typed as it stands in `report.json`. An unknown figure is None there.

A registered measure adds `NAME` and `NAME_interval` to each group's figures.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypedDict, TypeVar

import numpy as np

from equirec.arrays import Floats

Value = TypeVar("Value")

GROUP_NAMES = "group names"
ByGroup: TypeAlias = Annotated[dict[str, Value], GROUP_NAMES]
"""A mapping whose keys name groups. Erasure finds every such mapping by this type."""
Interval: TypeAlias = list[float] | None
Figures: TypeAlias = Mapping[str, Any]
"""Any of the types below, for code that takes a measure by its name."""
GapVerdict = Literal["gap", "no_detectable_gap", "too_little_data"]
Verdict = Literal["reduced", "not_reduced", "no_detectable_gap", "too_little_data"]


class Gap(TypedDict):
    """`percent`, and the upper end of `interval`, are None where they are unbounded."""

    percent: float | None
    interval: list[Any] | None
    worst: str
    best: str
    clearest: list[str] | None
    """The worse and the better group of the pair whose distance is surest, if a gap was found."""
    small: list[str]
    """The groups that are too small for an interval, yet lie beyond chance."""


class Tested(TypedDict):
    """The verdict is `gap` exactly if the gap's interval starts above 0."""

    verdict: GapVerdict
    gap_p_value: float | None
    gap: Gap | None


class GapChange(TypedDict):
    points: float
    interval: Interval


class SideBySide(TypedDict):
    """An earlier system (`before`) and the one that is audited (`after`), on the same data."""

    higher_is_better: bool
    before: Tested
    after: Tested
    gap_change: GapChange | None
    groups: ByGroup[Figures]


class GroupErrors(TypedDict, total=False):
    """Under the grouping `user`, only `users`, `ratings` and `loss`."""

    users: int
    items: int
    ratings: int
    unpredicted: int
    enough_data: bool
    loss: float | None
    rmse: float | None
    rmse_quantiles: list[float] | None


class Disparity(Tested):
    r_grp: float | None
    groups: ByGroup[GroupErrors]


class Block(Disparity):
    """One prediction's figures on one set of ratings. It also holds each measure in ACCURACY."""

    users: int
    ratings: int
    rmse: float
    r_indv: float | None
    user_rmse_quantiles: list[float] | None
    bias: Tested | None
    """The test on mean errors, in percent of RMSE: `worst` is predicted highest, `best` lowest."""


class ListFigures(TypedDict):
    users: int
    judged_users: int
    relevant_per_user: float | None
    changed: float | None
    base: Figures
    fair: Figures
    popular: Figures


class ListQuality(TypedDict):
    n: int
    all: ListFigures
    groups: ByGroup[ListFigures]


def by_group(names: Iterable[str], columns: Mapping[str, Iterable[Any]]) -> ByGroup[Any]:
    """{group: {column: value}}, from columns that hold one value a group."""
    rows = zip(names, *columns.values(), strict=True)
    return {name: dict(zip(columns, row, strict=True)) for name, *row in rows}


def interval(bounds: Iterable[float]) -> Interval:
    """[low, high], or None unless both are known."""
    low, high = bounds
    return [low, high] if math.isfinite(low) and math.isfinite(high) else None


def with_interval(name: str, values: Floats, bounds: Floats) -> dict[str, Iterable[Any]]:
    return {name: values.tolist(), f"{name}_interval": map(interval, bounds.tolist())}


def plain(value: Any) -> Any:
    """A copy made of JSON's own types, with None for whatever is not finite."""
    if type(value) in (int, str):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    return value
