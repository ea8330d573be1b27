"""What the engine gives, typed as it stands in `report.json`. An unknown figure is None there.

A registered measure adds `NAME` and `NAME_interval` to each group's figures.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NotRequired, TypeAlias, TypedDict, TypeVar

import numpy as np

from equirec.arrays import Floats
from equirec.options import Target

Value = TypeVar("Value")

GROUP_NAMES = "group names"
ByGroup: TypeAlias = Annotated[dict[str, Value], GROUP_NAMES]
"""A mapping whose keys name groups. Erasure finds every such mapping by this type."""
Interval: TypeAlias = list[float] | None
Figures: TypeAlias = Mapping[str, Any]
"""Any of the types below, for code that takes a measure by its name."""
GapVerdict = Literal["gap", "no_detectable_gap", "too_little_data"]
Verdict = Literal["reduced", "not_reduced", "no_detectable_gap", "too_little_data"]
Control = Literal["feedback", "history"]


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


UNTESTED = Tested(verdict="too_little_data", gap_p_value=None, gap=None)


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


class GroupLists(TypedDict, total=False):
    """With feedback, it also holds `NAME` and `NAME_interval` for each of the LIST_MEASURES."""

    users: int
    """Those who are judged; without feedback, those who have a list."""
    enough_data: bool
    listed: int
    without_list: int
    """How many users have feedback and no list."""
    without_feedback: float | None
    """The share of the users with a list who have no feedback."""
    feedback_per_user: float | None
    like_for_like: float | None
    like_for_like_interval: Interval
    popular: float | None
    """What the list of the most popular items scores, in the block's measure."""
    novelty: float | None
    """The mean of −log2(the share of users who had an item), over the items of a user's list."""
    history_popularity: float | None
    list_popularity: float | None
    """The mean share of users who had an item, over the items of a user's list."""
    popularity_lift: float | None
    """The percent by which `list_popularity` exceeds `history_popularity`."""
    popularity_lift_interval: Interval
    baseline: SideBySide
    """Only for all users together."""
    without_baseline: int
    """How many judged users have no list under the baseline. Only for all users together."""


class ListGrouping(Tested):
    """The verdict and the gap are like for like; `raw` is the same test on raw means."""

    measure: str
    controlled_for: Control | None
    """Whose size users are compared at equal values of."""
    comparable: bool
    """False if the groups share no level of activity, so that it cannot be held equal."""
    raw: Tested
    groups: ByGroup[GroupLists]
    baseline: NotRequired[SideBySide]


class ProviderShare(TypedDict):
    provider: str
    name: str | None
    """An item's own name, where each item is a provider."""
    items: int
    target: float
    share: float
    baseline_share: NotRequired[float]


class Lorenz(TypedDict):
    """For each fraction of `providers`, from the least shown or least due: what they hold."""

    providers: list[float]
    exposure: list[float]
    target: list[float]


class ProviderChange(TypedDict):
    """How many providers gained and lost exposure, and those who did so most."""

    gained: int
    lost: int
    moved: float
    """The share of all exposure that passed from those who lost to those who gained."""
    most_gained: list[ProviderShare]
    most_lost: list[ProviderShare]


class ProviderFigures(TypedDict):
    spec: str
    target: Target
    count: int
    shortfall: float
    random_shortfall: float
    gini: float | None
    target_gini: float
    never_shown: int
    never_shown_target: float
    """The summed target of the providers that are never shown."""
    unshown: list[ProviderShare]
    """Of the providers that are never shown, those with the largest targets."""
    below: list[ProviderShare]
    above: list[ProviderShare]
    lorenz: Lorenz
    over_visits: NotRequired[bool]
    """Whether each list counts as often as its user is expected to visit."""
    below_target: NotRequired[int]
    """How many providers get under nine tenths of their target."""
    baseline: NotRequired["ProviderFigures"]
    change: NotRequired[ProviderChange]
    """From the `baseline`."""
    columns: NotRequired[dict[str, "ProviderFigures"]]
    """With several columns of providers, each one's figures. The others here are the first's."""


class ListBlock(TypedDict):
    """One system's lists. Without feedback or a grouping, the verdict is `too_little_data`."""

    verdict: GapVerdict
    n: int
    measure: str
    click_rate: bool
    """Whether the feedback is clicks on the lists themselves."""
    all: GroupLists
    groupings: dict[str, ListGrouping]
    providers: ProviderFigures | None


def each_column(figures: Figures | None) -> list[Any]:
    """The ProviderFigures of every column of providers, be it none, one or several."""
    return [*figures.get("columns", {"": figures}).values()] if figures else []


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
