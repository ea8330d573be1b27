"""The options of `rerank`, and of a run on interactions."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from equirec.errors import InputError, Option, TooLargeError
from equirec.options import (
    MAX_SEED,
    Objective,
    Split,
    Target,
    as_providers,
    as_specs,
    require_choice,
    require_number,
    require_text,
    require_whole,
    use_plain_numbers,
)

USUAL_BASE = "implicit-als"
LONGEST_LIST = 200
MAX_FLOORS = 20

Rule = Literal["levelled", "spend", "hold", "score"]
"""What set the strengths: a gap between groups, a share of the gain, `base`'s shortfall, or a
share of the outside score."""


class Repeats(TypedDict):
    """How many `candidates` were users' own items, and their shares of the given top n."""

    candidates: int
    places: float
    hits: float | None


@dataclass(frozen=True, kw_only=True)
class RerankOptions:
    """Whose lists to level, whose exposure to raise, and what that may cost."""

    group: list[str] = field(default_factory=list)
    recommender: str | None = None
    """None if the candidates come from outside."""
    n: int = 10
    providers: str | list[str] | None = None
    target: Target = "demand"
    floors: dict[str, float] = field(default_factory=dict)
    """The least percent of all exposure for the items that each key names."""
    visits: str = "auto"
    keep_order: bool = False
    spend: float | None = None
    max_harm: float | None = None
    objective: Objective = "fairness"
    repeats: bool = False
    split: Split | None = None
    """None stands for `time` where timestamps allow it, and else `random`."""
    seed: int = 0

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        vars(self)["group"] = [] if self.group in (None, [], ()) else as_specs(self.group)
        require_whole("n", self.n, 1, LONGEST_LIST)
        require_whole("seed", self.seed, 0, MAX_SEED)
        require_choice("target", self.target, Target)
        require_choice("objective", self.objective, Objective)
        require_choice("split", self.split or "random", Split)
        require_text("visits", self.visits)
        vars(self).update(providers=as_providers(self.providers), floors=_as_floors(self.floors))
        for name in ("spend", "max_harm"):
            if vars(self)[name] is not None:
                require_number(name, vars(self)[name], 0, 100)
        for name in ("repeats", "keep_order"):
            if (value := vars(self)[name]) not in (True, False):
                raise InputError(Option(name), f" must be True or False, not {value!r}.")
            vars(self)[name] = bool(value)


def parse_floors(texts: Iterable[str]) -> dict[str, float]:
    """From texts such as `size=small:25%` and `new:5%`."""
    floors: dict[str, float] = {}
    for text in texts:
        name, _, share = (part.strip() for part in text.rpartition(":"))
        try:
            percent = float(share.removesuffix("%").replace(",", "."))
        except ValueError:
            name = ""
        if not name or (percent <= 1 and not share.endswith("%")):
            raise InputError(
                f"Write a floor as COLUMN=VALUE:PERCENT%, such as size=small:25%, not {text!r}."
            )
        if floors.setdefault(name, percent) != percent:
            raise InputError(f"The floor for {name!r} is given twice, with different shares.")
    return floors


def _as_floors(given: Any) -> dict[str, float]:
    if not isinstance(given := given or {}, Mapping):
        raise InputError(Option("floors"), " must be a mapping such as {'size=small': 25}.")
    if len(given) > MAX_FLOORS:
        raise TooLargeError(f"There can be {MAX_FLOORS} floors, not {len(given)}.")
    by_column: Counter[str] = Counter()
    for name, percent in given.items():
        if not isinstance(name, str) or not ("=" in name or name.strip().lower() == "new"):
            raise InputError(f"A floor is for COLUMN=VALUE, or for new items as new, not {name!r}.")
        require_number(f"The floor for {name!r}", percent, 0, 100)
        by_column[column := name.partition("=")[0].strip().lower()] += percent
        if by_column[column] > 100 + 1e-9:
            raise InputError(f"The floors by '{column}' add up to more than 100%.")
    return {name: float(percent) for name, percent in given.items()}
