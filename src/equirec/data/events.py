"""What the type of an event means, and what negative events leave of a user's history."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.data.attributes import fold
from equirec.data.ids import cell_text
from equirec.data.interactions import Interactions, ends_pair, type_bits
from equirec.errors import InputError, Option


class Effect(IntEnum):
    """What a row does. Of the several types that one row may have, the highest decides."""

    GLANCE = 0
    """Positive, but too slight to bring a blocked item back."""
    CHOICE = 1
    NEITHER = 2
    UNDO = 3
    BLOCK = 4
    """As UNDO, and the item leaves the user's lists."""


UNTYPED, NOT_CHOSEN, DISLIKE, RETURN = "interaction", "not chosen", "dislike", "return"
"""The types of rows that only a flag, a rating or a count describes."""

_WORDS = {
    Effect.GLANCE: "view pageview pv click clickout select open visit detail play listen watch "
    "read stream start begin",
    Effect.CHOICE: "like love thumbsup upvote fav favorite favourite bookmark save wishlist follow "
    "subscribe share comment download install add cart addtocart basket checkout purchase buy "
    "bought order transaction sale conversion book paid complete finish deliver ship fulfill "
    "confirm processing rate rating review",
    Effect.NEITHER: "impression shown display expose exposure serve skip ignore viewitemlist "
    "productlistviewed",
    Effect.UNDO: "cancel cancellation remove removefromcart delete void unlike unfollow unsave",
    Effect.BLOCK: "dislike hate thumbsdown downvote hide hidden dismiss block notinterested "
    "return refund",
}
_EFFECTS = {word: effect for effect, words in _WORDS.items() for word in words.split()}
_FILLERS = (
    "is was has to from item product page video song flag at on date amount quantity qty reason"
)
_ENDINGS = ("", "s", "d", "ed", "led", "ped")


@lru_cache(maxsize=4096)
def plain_effect(word: str) -> Effect | None:
    """The effect of plain English, such as `add_to_cart`. Every part of it must be known."""
    parts = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", word[:100]).lower())
    if (whole := _effect_of("".join(parts))) is not None:
        return whole
    effects = [_effect_of(part) for part in parts if part not in _FILLERS.split()]
    known = [effect for effect in effects if effect is not None]
    # Two negatives, as in `remove_dislike`, may cancel.
    is_plain = len(known) == len(effects) > 0 and sum(e > Effect.CHOICE for e in known) < 2
    return max(known) if is_plain else None


def _effect_of(word: str) -> Effect | None:
    stems = (word.removesuffix(ending) for ending in _ENDINGS)
    return next((_EFFECTS[stem] for stem in stems if stem in _EFFECTS), None)


def type_name(word: str) -> str:
    """As types are compared and stored: `AddToCart` and `add to cart` are `add_to_cart`."""
    return re.sub(r"[ ,]+", "_", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", word)))


@dataclass(frozen=True)
class EventTypes:
    """The types that the options name. If there are `positive` ones, no other is positive."""

    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    goal: tuple[str, ...] = ()

    @classmethod
    def of(cls, positive: Any = None, negative: Any = None, goal: Any = None) -> "EventTypes":
        """Each is a word, several with commas between, or a list of those."""
        types = cls(*map(_names, (positive, negative, goal)))
        for word in sorted({*types.positive, *types.goal} & {*types.negative}):
            raise InputError(f"The type {word!r} cannot be both positive and negative.")
        return types

    def __contains__(self, word: str) -> bool:
        return type_name(word) in (*self.positive, *self.negative, *self.goal)

    def effect(self, label: str) -> Effect | None:
        """None if it is not known. A row of several types has `|` between them."""
        effects = [self._effect(word) for word in label.split("|")]
        return None if None in effects else max(e for e in effects if e is not None)

    def is_positive(self, label: str) -> bool:
        """Or not known."""
        return (self.effect(label) or 0) <= Effect.CHOICE

    def of_header(self, header: str) -> Effect | None:
        """The effect of a flag with this header. Every row may have been `shown`."""
        effect = self.effect(header) if header in self else plain_effect(header)
        return None if effect == Effect.NEITHER and "skip" not in header.lower() else effect

    def deciding(self, label: str) -> str:
        """A row that is not positive keeps only the type that makes it so."""
        word = max(label.split("|"), key=lambda word: self._effect(word) or 0)
        return label if self.is_positive(word) else word

    def require_known(self, words: Iterable[str], where: str, *others: str | Option) -> None:
        """Name every unknown type at once. `others` are further remedies."""
        words = sorted({word for label in set(words) for word in label.split("|")})
        if unknown := [word for word in words if self.effect(word) is None]:
            chosen = [word for word in words if self.is_positive(word)]
            raise InputError(
                f"{where} has types of event whose meaning is not known: "
                f"{', '.join(repr(word[:60]) for word in unknown[:20])}. List every type that "
                "shows interest, and the others are left out. Name those that take it back with ",
                Option("negative"),
                ".\nIf all of these show interest, add ",
                Option("positive", ",".join(chosen[:30])),
                *others,
            )

    def _effect(self, word: str) -> Effect | None:
        if word in (UNTYPED, NOT_CHOSEN):
            return Effect.CHOICE if word == UNTYPED else Effect.NEITHER
        plain = plain_effect(word)
        if type_name(word) in self.negative:
            return Effect.UNDO if plain == Effect.UNDO else Effect.BLOCK
        if word in self:
            return Effect.GLANCE if plain == Effect.GLANCE else Effect.CHOICE
        return max(plain or Effect.NEITHER, Effect.NEITHER) if self.positive else plain


def _names(given: Any) -> tuple[str, ...]:
    several = given if isinstance(given, list | tuple | set | frozenset) else [given]
    words = (type_name(word) for each in several for word in (cell_text(each) or "").split(","))
    return tuple(dict.fromkeys(filter(None, words)))


def graded(ratings: Floats, least: float | None) -> dict[str, Mask]:
    """The rows whose ratings are no hits, by the type that this gives them."""
    is_low = ratings <= 0 if least is None else ~(ratings >= least)
    return {DISLIKE: is_low & (ratings < 0), NOT_CHOSEN: is_low & ~(ratings < 0)}


def settle(
    rows: Interactions, codes: Ints, labels: Sequence[str], effects: Sequence[int]
) -> tuple[Interactions, int]:
    """The positive events that stand, and how many were undone. Row r is a `labels[codes[r]]`.

    `rows` are sorted, and may repeat a pair. At the same time as a positive row, or without times,
    a negative one counts as the later. A blocked item comes back when its user chooses it again.
    """
    parts = [
        {*label.split("|")} - {UNTYPED} if effect <= Effect.CHOICE else set()
        for label, effect in zip(labels, effects, strict=True)
    ]
    names = tuple(sorted(set().union(*parts)))
    bits = np.array([type_bits(part, names) for part in parts], np.int32)
    rows = replace(rows, types=bits[codes] if names else None, type_names=names)
    by_row = np.array(effects, np.int8)[codes]
    stands, is_blocking = by_row <= Effect.CHOICE, np.zeros(len(rows), np.bool_)
    if (positives := int(np.count_nonzero(stands))) == len(rows):
        return rows, 0
    ends = np.flatnonzero(ends_pair(rows.users, rows.items)) + 1
    times = np.zeros(len(rows), np.int64) if rows.times is None else rows.times
    _undo(ends, times, by_row, stands, is_blocking)
    blocked = replace(rows.take(is_blocking).pairs, times=None)
    return replace(rows.take(stands), blocked=blocked or None), positives - int(stands.sum())


@kernel
def _undo(ends: Ints, times: Ints, effects: Ints, stands: Mask, is_blocking: Mask) -> None:
    """Clear `stands` for the undone rows, and mark one row of each pair that stays blocked.

    A return is of the purchase, and not of a view after it. So a choice is undone before a glance.
    """
    stacks, depths, start = np.empty((2, len(times)), np.int32), np.zeros(2, np.int64), 0
    for end in ends:
        depths[:], ahead, block = 0, start, -1
        for row in range(start, end):
            if effects[row] < Effect.UNDO.value:
                continue
            while ahead < end and times[ahead] <= times[row]:
                if stands[ahead]:
                    stacks[effects[ahead], depths[effects[ahead]]] = ahead
                    depths[effects[ahead]] += 1
                ahead += 1
            kind = 1 if depths[1] else 0
            if depths[kind]:
                depths[kind] -= 1
                stands[stacks[kind, depths[kind]]] = False
            block = row if effects[row] == Effect.BLOCK.value else block
        if block >= 0:
            is_blocking[block] = True
            for row in range(block, end):
                is_choice = stands[row] and effects[row] == Effect.CHOICE.value
                is_blocking[block] &= not (is_choice and times[row] > times[block])
        start = end
