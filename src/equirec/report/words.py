"""Figures in words. What could not be measured says so, and never shows as 0 or NaN."""

import math
from collections.abc import Callable, Iterable, Sequence

from equirec.evaluation.figures import Figures, Gap

UNKNOWN = "n/a"
TOO_LITTLE = "too little data"
MARKS = {"worst": " (worst)", "best": " (best)"}
MAX_GROUPS_SHOWN = 40
_MOST_UNRANKED = 8
_BOUNDLESS = 10_000

Style = Callable[[float | None], str]


def number(value: float | None) -> str:
    """Three decimals, or three significant digits for a value too small for that."""
    if value is None:
        return UNKNOWN
    if abs(value) >= 100:
        return f"{value:,.1f}"
    if value and abs(value) < 1e-6:
        return f"{value:.2e}"
    return f"{value:.{max(3, 2 - math.floor(math.log10(abs(value) or 1)))}f}"


def style_of(template: str) -> Style:
    return lambda value: UNKNOWN if value is None else template.format(value)


decimal = style_of("{:z.3f}")
signed = style_of("{:+z.3f}")
tenths = style_of("{:,.1f}")
percent = style_of("{:z,.1f}%")
rate = style_of("{:.2%}")


def change(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return "0.0%" if round(value, 1) == 0 else f"{value:+,.1f}%"


def share(value: float | None) -> str:
    return percent(None if value is None else 100 * value)


def percent_change(before: float | None, after: float | None) -> float | None:
    if before is None or after is None or (not before and after):
        return None
    return 100 * (after / before - 1) if before else 0.0


def movement(before: float | None, after: float | None) -> str:
    """Such as `fell by 84.0%`."""
    moved = percent_change(before, after)
    if moved is None:
        return "could not be compared"
    if round(moved, 1) == 0:
        return "did not change"
    return f"{'rose' if moved > 0 else 'fell'} by {percent(abs(moved))}"


def span(bounds: Sequence[float], style: Style = number) -> str:
    return f"{style(bounds[0])} to {style(bounds[1])}"


def estimate(entry: Figures, key: str, style: Style = number) -> str:
    """A group's figure with its interval."""
    return with_interval(entry[key], entry[f"{key}_interval"], style)


def with_interval(value: float | None, bounds: Sequence[float] | None, style: Style) -> str:
    if value is None:
        return TOO_LITTLE
    if bounds and style(bounds[0]) == style(bounds[1]):
        return style(value)
    return f"{style(value)} ({span(bounds, style) if bounds else TOO_LITTLE})"


def estimated(entry: Figures) -> list[str]:
    """The names of the figures that come with an interval."""
    return [key for key in entry if f"{key}_interval" in entry]


def give_or_take(entry: Figures, key: str) -> str:
    """A figure with the longer arm of its interval, for a crowded table."""
    value, bounds = entry[key], entry.get(f"{key}_interval")
    margin = f" ±{max(bounds[1] - value, value - bounds[0]):.3f}" if bounds else ""
    return decimal(value) + margin


def gap_size(gap: Gap | None) -> str:
    """Unbounded if one group has no error, or no hit, so that no percentage exists."""
    if gap is None:
        return UNKNOWN
    return "unbounded" if gap["percent"] is None else percent(gap["percent"])


def gap_with_interval(gap: Gap | None, lead: str = "95% interval ") -> str:
    """Such as `4.6% (95% interval 2.9% to 6.3%)`. `lead` goes before the interval."""
    if gap is None:
        return TOO_LITTLE
    if gap["percent"] is None:
        return gap_size(gap)
    bounds = TOO_LITTLE
    if ends := gap["interval"]:
        # A gap that was found must not seem to start at 0.
        low = "just over 0%" if 0 < ends[0] < 0.05 else percent(ends[0])
        is_open = ends[1] is None or ends[1] > _BOUNDLESS
        bounds = f"{lead}{low} {'or more' if is_open else f'to {percent(ends[1])}'}"
    return f"{gap_size(gap)} ({bounds})"


def p_value(value: float | None) -> str:
    if value is None:
        return "no test was possible"
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def measure_title(key: str) -> str:
    """Of a measure of lists."""
    is_acronym = key in ("ndcg", "map", "mrr", "auc")
    return key.upper() if is_acronym else key.replace("_", " ").capitalize()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def quoted(name: str) -> str:
    return f'"{name}"'


def capitalised(text: str) -> str:
    """With a capital first letter, and the others as they are."""
    return text[0].upper() + text[1:]


def sentences(*parts: str) -> str:
    """One paragraph, without the parts that are empty."""
    return " ".join(filter(None, map(str.strip, parts)))


def joined(parts: Sequence[str]) -> str:
    """Such as `a, b and c`."""
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def listed(names: Sequence[str], most: int = 5) -> str:
    shown = [quoted(name) for name in names[:most]]
    if len(names) > most:
        shown.append(f"{len(names) - most:,} more")
    return joined(shown)


def shown_groups(
    groups: Figures, key: str = "loss", always: Iterable[str] = ()
) -> tuple[list[str], str]:
    """The groups that fit on a page, and a sentence about any others.

    A few keep their own order. Many are ranked by `key`, from the largest.
    """
    if len(groups) <= _MOST_UNRANKED:
        return list(groups), ""
    ranked = sorted(groups, key=lambda name: groups[name][key] or 0, reverse=True)
    if len(groups) <= MAX_GROUPS_SHOWN:
        return ranked, ""
    named = set(always)
    ranked = [name for name in ranked if groups[name]["enough_data"] or name in named] or ranked
    del ranked[MAX_GROUPS_SHOWN // 2 : -MAX_GROUPS_SHOWN // 2]
    return ranked, (
        f" Of {len(groups):,} groups, these {len(ranked)} are the worst and the best served; "
        "the JSON report has them all."
    )
