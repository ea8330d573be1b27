"""What a table is for."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Kind:
    """Without a header, a table's columns are `required`, then `optional`."""

    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    or_interactions: bool = False
    """Whether interactions would do in place of these ratings."""
    takes_any_rating: bool = False
    """Whether a rating of 0 or less, on a scale of several steps, is an interaction too."""

    @property
    def roles(self) -> tuple[str, ...]:
        return (*self.required, *self.optional)

    @property
    def is_members(self) -> bool:
        return len(self.required) == 1

    @property
    def is_interactions(self) -> bool:
        return "count" in self.optional

    @property
    def is_lists(self) -> bool:
        return "rank" in self.optional

    def is_numbered(self, role: str) -> bool:
        """Whether a column's number can be meant for it. Most lists have no times."""
        return role != "timestamp" or not self.is_lists

    @property
    def may_be_matrix(self) -> bool:
        return self.is_interactions or self.required[-1] == "rating"


IDS = ("user", "item")

RATINGS = Kind("ratings", (*IDS, "rating"), ("timestamp",))
RATINGS_OR_INTERACTIONS = replace(RATINGS, or_interactions=True)
FEEDBACK = replace(RATINGS, name="feedback")
PREDICTIONS = Kind("predictions", (*IDS, "rating", "prediction"), ("timestamp",))
PAIRS = Kind("pairs", IDS)
SCORED_PAIRS = Kind("pairs", (*IDS, "prediction"))
INTERACTIONS = Kind("interactions", IDS, ("count", "timestamp", "rating", "type"))
IMPLICIT = replace(INTERACTIONS, takes_any_rating=True)
HISTORY = replace(INTERACTIONS, name="history")
LATER = replace(INTERACTIONS, name="feedback")
LISTS = Kind("lists", IDS, ("rank", "score", "timestamp"))
BASELINE = Kind("baseline", IDS, ("rank", "score"))
CANDIDATES = replace(BASELINE, name="candidates")
USERS = Kind("users", ("user",))
ITEMS = Kind("items", ("item",), ("name", "tags"))
