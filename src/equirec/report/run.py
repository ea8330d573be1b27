"""The report of `run` and `adjust`: what the adjustment did, and what it cost."""

from dataclasses import asdict, replace

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.compute.parallel import map_threads
from equirec.data.dataset import Dataset
from equirec.errors import InputError
from equirec.groups.forming import form_groups
from equirec.report.judging import Judged, Panel, by_group, is_individual, r_grp, rmse_change
from equirec.report.list_quality import list_quality
from equirec.report.outcome import Outcome, Scored
from equirec.report.plain import Document, interval, plain
from equirec.report.provenance import provenance
from equirec.report.result import Report

MAX_ATTRIBUTES = 12
MAX_ATTRIBUTE_VALUES = 30


def run_report(outcome: Outcome) -> Report:
    """Measure an outcome."""
    options, groups = outcome.options, outcome.groups
    seen, unseen = _judge(outcome.in_sample), _judge(outcome.held_out)
    map_threads(lambda judged: judged.overall, [*seen.values(), *unseen.values()])
    panel = Panel(outcome.held_out.ratings, groups, options.group_loss, options.seed)
    seen_panel = replace(panel, ratings=outcome.in_sample.ratings)
    document = {
        "verdict": outcome.verdict,
        "gap_p_value": outcome.gap_p_value,
        "individual": is_individual(groups),
        "held_out": {variant: panel.block(judged) for variant, judged in unseen.items()},
        "in_sample": {variant: seen_panel.block(judged) for variant, judged in seen.items()},
        "effects": _effects(panel, unseen),
        "trade_off": [
            {"kind": other.kind, "setting": other.setting}
            | _trade_off(panel, other.user_losses, unseen["base"].by_user[0])
            for other in outcome.alternatives
        ],
        "attributes": _other_attributes(panel, unseen, outcome.data),
        "lists": outcome.lists and list_quality(outcome.lists, groups),
        "method": outcome.method,
    }
    notes = [*groups.notes, *outcome.notes]
    return Report(
        plain(document | provenance(outcome.command, asdict(options), outcome.data, notes))
    )


def _judge(scored: Scored) -> dict[str, Judged]:
    return {name: Judged(scored.ratings, values) for name, values in scored.predictions.items()}


def _effects(panel: Panel, judged: dict[str, Judged]) -> Document:
    """The percent by which each group's RMSE under `fair` differs from that under the others."""
    columns: Document = {}
    for name, other in judged.items():
        if name != "fair":
            percents, bounds = panel.change(other.by_user[0], judged["fair"].by_user[0])
            columns[f"against_{name}"] = percents.tolist()
            columns[f"against_{name}_interval"] = map(interval, bounds.tolist())
    return by_group(panel.groups, columns)


def _trade_off(panel: Panel, user_losses: Floats, base_losses: Floats) -> Document:
    rated = panel.counts > 0
    losses = panel.means(user_losses)
    changes = rmse_change(panel.means(base_losses), losses)
    return {
        "rmse": np.sqrt(np.average(user_losses[rated], weights=panel.counts[rated])),
        "r_grp": r_grp(losses),
        "worst_change": np.fmax.reduce(changes),
    }


def _other_attributes(panel: Panel, judged: dict[str, Judged], data: Dataset) -> Document:
    """The same predictions, seen through each other column of the users file."""
    found: Document = {}
    for column in data.user_attributes:
        spec = spec_for(column)
        if spec is None or spec.casefold() == panel.groups.spec.strip().casefold():
            continue
        try:
            other = replace(panel, groups=form_groups(spec, data, panel.ratings))
        except InputError:
            continue  # One value, or nearly as many as users: nothing to compare.
        found[spec] = {variant: _summary(other, judged[variant]) for variant in ("base", "fair")}
        if len(found) == MAX_ATTRIBUTES:
            break
    return found


def spec_for(column: pl.Series) -> str | None:
    """The column itself if it has few values, or its quartiles if they are numbers."""
    values = column.drop_nulls()
    if values.n_unique() <= MAX_ATTRIBUTE_VALUES:
        return column.name
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        return None
    cuts = np.unique(np.quantile(numbers.to_numpy(), (0.25, 0.5, 0.75), method="higher"))
    return f"{column.name}:{','.join(f'{cut:.12g}' for cut in cuts)}"


def _summary(panel: Panel, judged: Judged) -> Document:
    losses = panel.means(judged.by_user[0])
    ratio_bounds = panel.resample(judged.by_user[:1]).ratio_interval(0)
    columns = {"users": panel.sizes.tolist(), "loss": losses.tolist()}
    return {
        "r_grp": r_grp(losses),
        "gap": panel.gap(losses, ratio_bounds),
        "groups": by_group(panel.groups, columns),
    }
