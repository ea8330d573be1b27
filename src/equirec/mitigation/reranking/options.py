"""The options of `rerank`, and of a run on interactions."""

from dataclasses import dataclass, field
from typing import Literal

from equirec.errors import InputError, Option
from equirec.options import (
    MAX_SEED,
    Objective,
    Split,
    Target,
    as_specs,
    require_choice,
    require_number,
    require_whole,
    use_plain_numbers,
)

LONGEST_LIST = 200
SCORE_BUDGET = 2.0
"""The percent of summed score that lists may lose, where there is no feedback."""

Rule = Literal["levelled", "spend", "hold", "score"]
"""What set the strengths: a gap between groups, a share of the gain, `base`'s shortfall, or a
share of the outside score."""


@dataclass(frozen=True, kw_only=True)
class RerankOptions:
    """Whose lists to level, whose exposure to raise, and what that may cost."""

    group: list[str] = field(default_factory=list)
    recommender: str | None = None
    """None if the candidates come from outside."""
    n: int = 10
    providers: str | None = None
    target: Target = "demand"
    spend: float | None = None
    max_harm: float | None = None
    objective: Objective = "fairness"
    repeats: bool = False
    split: Split = "random"
    seed: int = 0

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        vars(self)["group"] = [] if self.group in (None, [], ()) else as_specs(self.group)
        require_whole("n", self.n, 1, LONGEST_LIST)
        require_whole("seed", self.seed, 0, MAX_SEED)
        require_choice("target", self.target, Target)
        require_choice("objective", self.objective, Objective)
        require_choice("split", self.split, Split)
        for name in ("spend", "max_harm"):
            if vars(self)[name] is not None:
                require_number(name, vars(self)[name], 0, 100)
        if self.repeats not in (True, False):
            raise InputError(Option("repeats"), f" must be True or False, not {self.repeats!r}.")
        vars(self)["repeats"] = bool(self.repeats)
