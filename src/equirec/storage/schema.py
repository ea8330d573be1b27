"""What the parts of a model file must satisfy. Kernels check no bounds, so opening does.

Every field must have the type and the shape of its annotation, as `storable` describes. A class
whose values are used as positions adds a line to CONDITIONS, under its stored name.
"""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import fields
from functools import reduce
from itertools import cycle
from operator import or_
from types import UnionType
from typing import Any, Protocol, Union, get_args, get_origin, runtime_checkable

import numpy as np

from equirec.arrays import Ints
from equirec.options import RunOptions
from equirec.storable import STORABLE, STORED_NAMES, shape_of

_RANKERS = ("Popular", "ImplicitALS", "ItemKNN", "Blend")
_RATERS = ("ALS", "Bayes", "Baseline", "Collaborative", "Content", "Weighted", "Mixed", "Cascade")
_BASES = ("Popularity", "Ranker", "NeighbourRanker", "BlendRanker", "OwnRanker")

KINDS = {
    "FairRecommender": {"trained": "Trained", "groups": "Groups Groupings", "settings": "dict"},
    "Adjuster": {"catalogue": "Catalogue", "calibration": "Calibration"},
    "Reranker": {"trained": "TrainedRanker", "groups": "Groups Groupings", "settings": "dict"},
    **{kind: {"trained": "TrainedRanker", "settings": "dict"} for kind in _RANKERS},
    **{kind: {"trained": "Trained", "settings": "dict"} for kind in _RATERS},
}
"""The parts of each kind of file, beside any options and report."""

CONDITIONS: dict[str, Callable[[Any], Any]] = {
    "Catalogue": lambda c: (
        len(c.item_ids)
        and _distinct(c.user_ids)
        and _distinct(c.item_ids)
        and all(len(column) == len(c.item_ids) for column in c.attributes.values())
    ),
    "Ratings": lambda r: _in_order(r.users, r.items, r.n_users) and _within(r.items, 0, r.n_items),
    "Tags": lambda t: _divides(t.starts, len(t.codes)) and _within(t.codes, 0, len(t.names)),
    "Groups": lambda g: not g.of_items and _within(g.codes, -1 if g.rules else 0, len(g.names)),
    "Groupings": lambda g: len(g.each) > 1 and _within(g.codes, -1, g.count),
    "ClusterRule": lambda rule: len(rule.centroids),
    "FactorModel": lambda model: _pads(model.items.shape[1], model.factors + 2),
    "Prior": lambda prior: prior.pull is None,
    "Ranker": lambda ranker: (
        _pads(ranker.items.shape[1], len(ranker.precision))
        and ranker.weight > 1
        and np.isfinite(ranker.precision).all()
    ),
    "Interactions": lambda events: _in_time(events) and CONDITIONS["Ratings"](events.pairs),
    "Clock": lambda clock: clock.half_life > 0,
    "Similarities": lambda s: _divides(s.starts, len(s.items)) and _are_neighbours(s),
    "Successors": lambda s: CONDITIONS["Similarities"](s) and _within(s.tables, 0, 3),
    "ItemTerms": lambda t: (
        _divides(t.starts, len(t.terms))
        and 0 <= t.n_terms <= len(t.terms)
        and _within(t.terms, 0, t.n_terms)
        and (t.weights >= 1e-9).all()
    ),
    "Parts": lambda parts: parts.size > 0 and _pads(*[parts.spectrum.shape[1]] * 2),
    "BlendRanker": lambda blend: _fits(blend),
    "Offers": lambda offers: _divides(offers.starts, len(offers.items)),
    "Rescored": lambda r: (
        (r.weights is None if r.parts is None else _fits(r)) and (r.usual is None or len(r.usual))
    ),
    "Widened": lambda w: _fits(w) and w.depth > 0 and STORED_NAMES[type(w.base)] in _BASES,
    "TrainedRanker": lambda t: (
        not hasattr(t.ranker, "offers") or _within(t.ranker.offers.items, 0, t.history.n_items)
    ),
    "PricedSets": lambda s: (
        _divides(s.starts, len(s.prices))
        and all(map(_within, s.members, s.starts, s.starts[1:]))
        and 0 < s.columns <= len(s.members)
    ),
    "Pricing": lambda p: (
        _within(p.codes, -1, len(p.strengths) - 1)
        and (p.steps is None if p.base_chances is None else len(p.base_chances))
    ),
    "Calibration": lambda c: _within(c.codes, -1, len(c.steps)) and _weighs(c.blend, c.advisers),
}
"""What must be true of an object whose types and shapes are right."""

_THROUGHOUT = ("users", "items")
# As in Python itself, a whole number will do for a float or a truth value.
_ACCEPTED: dict[Any, Any] = {float: (int, float), bool: int, Any: object}


def check_content(content: dict[str, Any]) -> None:
    """Raise an exception unless a file has the parts of its kind, and they all fit together."""
    sizes: ChainMap[str, int] = ChainMap()
    for part, names in KINDS[content["kind"]].items():
        kinds = [(STORABLE | {"dict": dict})[name] for name in names.split()]
        _check(content[part], reduce(or_, kinds), sizes, part)
    if groups := content.get("groups"):
        count = getattr(groups, "count", None) or len(groups.names)
        steps = getattr(content["trained"].adjustment, "steps", range(count))
        if content["kind"] != "Reranker" and len(steps) != count:
            raise ValueError("Calibration.steps does not fit the groups")
    if content["kind"] == "Reranker":
        ranker, pricing = content["trained"].ranker, content["trained"].adjustment
        if not hasattr(ranker, "offers") or len(pricing.strengths) != count + 1:
            raise ValueError("the ranker or its strengths do not fit a Reranker")
        _check(content["options"]["recommender"], str | None, sizes, "recommender")
    if content["kind"] in ("FairRecommender", "Adjuster"):
        _check(RunOptions(**content["options"]).recommender, str, sizes, "recommender")


def _check(value: Any, hint: Any, sizes: ChainMap[str, int], place: str) -> None:
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    fitting = [option for option in options if _is_a(value, get_origin(option) or option)]
    if not fitting or (isinstance(value, int) and abs(value) >= 2**63):
        raise ValueError(f"{place} cannot be this {type(value).__name__}")
    inner = [each for each in get_args(fitting[0]) if each is not ...] or [Any]
    if isinstance(value, dict):
        value, inner = list(value.values()), inner[-1:]
    if isinstance(value, tuple | list):
        # The grouping `user` has a name for every user, and one text stands for all.
        for each, each_hint in zip(
            value[:1] if {*map(type, value)} == {str} else value, cycle(inner)
        ):
            _check(each, each_hint, sizes, place)
    elif name := STORED_NAMES.get(type(value)):
        sizes = sizes.new_child()
        for field in fields(value):
            part, place = getattr(value, field.name), f"{name}.{field.name}"
            shape = shape_of(field)
            _check(part, get_args(field.type)[0] if shape else field.type, sizes, place)
            if part is not None and shape:
                _check_shape(part, sizes, place, *shape)
        if name in CONDITIONS and not CONDITIONS[name](value):
            raise ValueError(f"the values in {name} do not fit together")


def _is_a(value: Any, kind: Any) -> bool:
    if Protocol in getattr(kind, "__bases__", ()):
        kind = runtime_checkable(kind)
    return not isinstance(kind, type) or isinstance(value, _ACCEPTED.get(kind, kind))


def _check_shape(value: Any, sizes: ChainMap[str, int], place: str, dtype: str, shape: str) -> None:
    found = value.shape if dtype else (value if isinstance(value, int) else len(value),)
    if (dtype and value.dtype != dtype) or len(found) != shape.count(",") + 1:
        raise ValueError(f"{place} is not {dtype}[{shape}]")
    for term, length in zip(shape.split(","), found, strict=True):
        name, _, extra = term.partition("+")
        size, scope = length - int(extra or 0), sizes.maps[-1] if name in _THROUGHOUT else sizes
        if size < 0 or size != (int(name) if name.isdigit() else scope.setdefault(name, size)):
            raise ValueError(f"{place} has the size {length:,}, which does not fit its {term}")


def _within(positions: Ints, low: int, stop: int) -> Any:
    return not len(positions) or (positions.min() >= low and positions.max() < stop)


def _in_order(users: Ints, items: Ints, n_users: int) -> Any:
    """Whether the users are in range and ascend, and each one's items strictly."""
    changes = np.flatnonzero(users[1:] != users[:-1])
    rises = items[1:] > items[:-1]
    rises[changes] = users[changes + 1] > users[changes]
    return rises.all() and _within(np.append(users[:1], users[-1:]), 0, n_users)


def _in_time(events: Any) -> Any:
    """Whether every count is above 0, and a pair has several events only if they have times."""
    return (events.counts > 0).all() and (
        events.times is not None or len(events.pairs) == len(events)
    )


def _are_neighbours(similarities: Any) -> Any:
    """A kernel takes a sum of 0 for an item that it has not reached, so no term may vanish."""
    starts, items = similarities.starts, similarities.items
    return _within(items, 0, len(starts) - 1) and (similarities.values >= 1e-25).all()


def _divides(starts: Ints, count: int) -> Any:
    return starts[0] == 0 and starts[-1] == count and (starts[1:] >= starts[:-1]).all()


def _distinct(ids: Any) -> bool:
    """Look-alikes may stand apart: earlier versions merged only the forms of an accent."""
    return not ids.has_nulls() and ids.str.normalize("NFC").n_unique() == len(ids)


def _pads(width: int, used: int) -> bool:
    """Whether `width` is `used`, padded to whole vectors of 16."""
    return width % 16 == 0 and 0 < used <= width < used + 16


def _fits(ranker: Any) -> bool:
    """Whether the weights are for whole vectors of the signals that the parts give."""
    lanes = ranker.weights.shape[1]
    return _pads(lanes, lanes) and lanes <= ranker.parts.lanes


def _weighs(blend: Any, models: Any) -> bool:
    """Whether the blend has a weight for each auxiliary model."""
    present = {"shift", "stretch", "baseline", models.bayes and "bayes", models.errors and "biases"}
    return present - {None} <= blend.weights.keys()
