"""What `run`, `adjust` and the study share: a method, and the groups and scale that it may see."""

from equirec.data.dataset import Dataset, Scale
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.groups.forming import Groups, form_groups
from equirec.mitigation.calibrated import Calibrated
from equirec.mitigation.method import Method
from equirec.mitigation.perturb import Perturb
from equirec.options import RunOptions

METHODS: dict[str, type[Method]] = {"calibrated": Calibrated, "perturb": Perturb}


def repairable_groups(data: Dataset, seen: Ratings, options: RunOptions) -> Groups:
    groups = form_groups(options.group, data, seen, options.seed)
    if groups.of_items:
        raise InputError(f"'{options.group}' groups items, which only `audit` can compare.")
    METHODS[options.method].check(groups, options)
    return groups


def visible_scale(scale: Scale, visible: Ratings) -> Scale:
    """The declared scale, or that of the `visible` ratings, so held-out ones cannot move it."""
    if scale.declared:
        return scale
    return Scale(float(visible.values.min()), float(visible.values.max()), False)
