"""The options of a run: one model behind the command, the Python API and the service."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from equirec.errors import InputError, Option, TooLargeError

Method = Literal["calibrated", "perturb"]
Objective = Literal["fairness", "accuracy"]
GroupLoss = Literal["users", "ratings"]
Split = Literal["random", "time"]
Solver = Literal["auto", "highs", "gurobi"]
RankBy = Literal["relevance", "rating"]
Target = Literal["demand", "catalogue", "equal"]

MAX_CANDIDATES = 10_000
MAX_GROUPINGS = 100
MAX_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How to measure the gap between groups, and how to close it."""

    group: str
    recommender: str = "als"
    method: Method = "calibrated"
    k: int = 100
    objective: Objective = "fairness"
    tolerance: float | None = None
    max_harm: float = 0.0
    group_loss: GroupLoss = "users"
    split: Split = "random"
    as_published: bool = False
    solver: Solver = "auto"
    time_limit: float = 60.0
    folds: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        use_plain_numbers(self)
        if not isinstance(self.group, str) or not self.group.strip():
            raise InputError(Option("group"), " must name a grouping, such as 'gender' or '95-5'.")
        require_choice("method", self.method, Method)
        require_choice("objective", self.objective, Objective)
        require_choice("group_loss", self.group_loss, GroupLoss)
        require_choice("split", self.split, Split)
        require_choice("solver", self.solver, Solver)
        require_whole("k", self.k, 1, MAX_CANDIDATES)
        require_whole("folds", self.folds, 2, 20)
        require_whole("seed", self.seed, 0, MAX_SEED)
        require_number("max_harm", self.max_harm, 0, 100)
        require_number("time_limit", self.time_limit, 0.001, 86_400)
        if self.tolerance is not None:
            require_number("tolerance", self.tolerance, 0)
        if self.max_harm and self.method == "perturb":
            raise InputError("A harm budget belongs to method 'calibrated', not to 'perturb'.")
        if self.solver != "auto" and self.method == "calibrated":
            raise InputError(
                f"The solver '{self.solver}' assigns the candidates of method 'perturb'. Add ",
                Option("method", "perturb"),
                ", or leave the solver out: 'calibrated' needs none.",
            )
        if self.objective == "accuracy" and (self.max_harm or self.tolerance is not None):
            raise InputError("A tolerance or a harm budget needs objective 'fairness'.")


def as_specs(group: str | Iterable[str]) -> list[str]:
    """One SPEC or several, each once."""
    specs = list(group) if isinstance(group, Iterable) and not isinstance(group, str) else [group]
    if not specs or not all(isinstance(spec, str) and spec.strip() for spec in specs):
        raise InputError(Option("group"), " must name a grouping, such as 'gender', or list some.")
    if len(specs) > MAX_GROUPINGS:
        raise TooLargeError(f"One report can cover {MAX_GROUPINGS} groupings, not {len(specs)}.")
    return list(dict.fromkeys(map(str, specs)))


def use_plain_numbers(settings: Any) -> None:
    """Turn a dataclass's NumPy scalars into Python's, which cannot overflow."""
    for name, value in vars(settings).items():
        if isinstance(value, Real) and not isinstance(value, bool):
            vars(settings)[name] = int(value) if isinstance(value, Integral) else float(value)


def require_choice(name: str, value: object, choices: Any) -> None:
    """Refuse a value that is not among those of a Literal type."""
    if value not in get_args(choices):
        raise InputError(
            _subject(name), f" must be one of {', '.join(get_args(choices))}, not {value!r}."
        )


def require_number(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Refuse anything but a finite number from `low` to `high`."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and abs(value) != math.inf):
        allowed = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        kind = "a finite number" if low == -math.inf else f"a number {allowed}"
        raise InputError(_subject(name), f" must be {kind}, not {value!r}.")


def require_whole(name: str, value: Any, low: int, high: float = math.inf) -> None:
    """Refuse anything but a whole number from `low` to `high`."""
    if not isinstance(value, Integral):
        raise InputError(_subject(name), f" must be a whole number, not {value!r}.")
    require_number(name, value, low, high)


def _subject(name: str) -> str | Option:
    return Option(name) if name.isidentifier() else name
