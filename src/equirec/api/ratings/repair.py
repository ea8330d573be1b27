"""What `run`, `adjust` and the study share: a method, and the groups and scale that it may see."""

from equirec.data.dataset import Dataset, Scale
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.fairness.ratings.calibrated import Calibrated
from equirec.fairness.ratings.method import Method
from equirec.groups.combinations import Groupings
from equirec.groups.forming import Groups, form_groups
from equirec.options import RunOptions


def method_of(options: RunOptions) -> type[Method]:
    if options.method == "calibrated":
        return Calibrated
    from equirec.fairness.ratings.perturb import Perturb  # With its solvers, it is slow to import.

    return Perturb


def repairable_groups(spec: str, data: Dataset, seen: Ratings, options: RunOptions) -> Groups:
    groups = form_groups(spec, data, seen, options.seed)
    if groups.of_items:
        raise InputError(f"'{spec}' groups items, which only `audit` can compare.")
    method_of(options).check(groups, options)
    return groups


def repairable_groupings(data: Dataset, seen: Ratings, options: RunOptions) -> Groupings:
    return Groupings.of([repairable_groups(spec, data, seen, options) for spec in options.specs])


def visible_scale(scale: Scale, visible: Ratings) -> Scale:
    """The declared scale, or that of the `visible` ratings, so held-out ones cannot move it."""
    if scale.declared:
        return scale
    return Scale(float(visible.values.min()), float(visible.values.max()), False)
