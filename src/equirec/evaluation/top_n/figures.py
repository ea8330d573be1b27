"""What judging lists gives, typed as it stands in `report.json`."""

from typing import Literal, NotRequired, TypedDict

from equirec.evaluation.figures import ByGroup, GapVerdict, Interval, SideBySide, Tested
from equirec.options import Target

Control = Literal["feedback", "history"]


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
