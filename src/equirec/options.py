"""The options of a run: one model behind the command, the Python API and the service."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from equirec.errors import InputError, Option, TooLargeError

if TYPE_CHECKING:
    from equirec.arrays import Floats

Method = Literal["calibrated", "perturb"]
Objective = Literal["fairness", "accuracy"]
GroupLoss = Literal["users", "ratings"]
Split = Literal["random", "time"]
Solver = Literal["auto", "highs", "gurobi"]
RankBy = Literal["relevance", "rating"]
Period = Literal["day", "week", "month"]
Target = Literal["demand", "catalogue", "equal"]

MAX_CANDIDATES = 10_000
MAX_GROUPINGS = 100
MAX_PROVIDER_COLUMNS = 10
MAX_SEED = 2**32 - 1


class Tolerance(NamedTuple):
    """How much inequality to accept: a value of R_grp or, if `is_gap`, a gap in percent."""

    value: float
    is_gap: bool = False

    @classmethod
    def of(cls, given: float | str) -> "Tolerance":
        """From a number, or from text such as `0.001` or `5%`."""
        value: Any = given
        if isinstance(given, str):
            with suppress(ValueError):
                value = float(given.strip().removesuffix("%"))
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 1e100:
            raise InputError(
                Option("tolerance"),
                f" must be a number of at least 0 (R_grp) or a gap such as '5%', not {given!r}.",
            )
        return cls(float(value), isinstance(given, str) and "%" in given)

    def allows(self, losses: "Floats") -> bool:
        """Whether groups with these mean squared errors are level enough."""
        if self.is_gap:
            return bool(losses.max() <= losses.min() * (1 + self.value / 100 + 1e-12) ** 2)
        return bool(losses.var() <= self.value)


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How to measure the gap between groups, and how to close it."""

    group: str | list[str]
    """One SPEC, or a list of two or more."""
    recommender: str = "als"
    method: Method = "calibrated"
    k: int = 100
    objective: Objective = "fairness"
    tolerance: float | str | None = None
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
        specs = self.specs
        vars(self)["group"] = specs if len(specs) > 1 else specs[0]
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
        if tolerance := self.tolerated:
            vars(self)["tolerance"] = (
                f"{tolerance.value:g}%" if tolerance.is_gap else tolerance.value
            )
        if self.method == "perturb" and len(specs) > 1:
            raise InputError(
                "Method 'perturb' levels one grouping. Leave the method out to level several, or "
                "level their intersection with ",
                Option("group", "+".join(specs)),
                ".",
            )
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

    @property
    def specs(self) -> list[str]:
        return as_specs(self.group)

    @property
    def tolerated(self) -> Tolerance | None:
        return None if self.tolerance is None else Tolerance.of(self.tolerance)


def as_specs(group: str | Iterable[str]) -> list[str]:
    """One SPEC or several, each once."""
    specs = list(group) if isinstance(group, Iterable) and not isinstance(group, str) else [group]
    if not specs or not all(isinstance(spec, str) and spec.strip() for spec in specs):
        raise InputError(Option("group"), " must name a grouping, such as 'gender', or list some.")
    if len(specs) > MAX_GROUPINGS:
        raise TooLargeError(f"One report can cover {MAX_GROUPINGS} groupings, not {len(specs)}.")
    return list(dict.fromkeys(map(str, specs)))


def as_providers(providers: str | Iterable[str] | None) -> str | list[str] | None:
    """None, one column, or a list of two or more."""
    is_several = isinstance(providers, Iterable) and not isinstance(providers, str)
    specs: list[Any] = [*providers] if is_several else [providers]  # type: ignore[misc]
    if providers is None or not specs:
        return None
    if not all(isinstance(spec, str) and spec.strip() for spec in specs):
        raise InputError(Option("providers"), " must name a column of the items, such as 'seller'.")
    if len(specs := list(dict.fromkeys(specs))) > MAX_PROVIDER_COLUMNS:
        raise TooLargeError(
            f"Providers can stand in {MAX_PROVIDER_COLUMNS} columns at once, not {len(specs)}."
        )
    return specs if len(specs) > 1 else specs[0]


def require_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(Option(name), f" must be text, not {value!r}.")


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
