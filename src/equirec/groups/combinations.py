"""Several groupings of the same users, and the combinations of their groups that occur."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.groups.forming import Groups
from equirec.storable import storable


@storable("Groupings")
class Groupings:
    """`codes` gives each user's combination, of `count`. The code -1 means no group at all.

    With one grouping, the combinations are its groups. No table of combinations is kept, so one
    that only an erased user had leaves with them.
    """

    each: tuple[Groups, ...]
    codes: Annotated[Ints, "i4[users]"]
    count: int

    @classmethod
    def of(cls, groupings: Sequence[Groups]) -> "Groupings":
        codes, count = groupings[0].codes, len(groupings[0].names)
        for groups in groupings[1:]:
            keys = (codes.astype(np.int64) + 1) * (len(groups.names) + 1) + groups.codes + 1
            found = np.unique(keys[keys > 0])
            codes, count = np.searchsorted(found, keys, "right").astype(np.int32) - 1, len(found)
        return cls(tuple(groupings), codes, count)

    def __iter__(self) -> Iterator[Groups]:
        return iter(self.each)

    def __len__(self) -> int:
        return len(self.each)

    def groups_of(self, groups: Groups) -> Ints:
        """Each combination's code in one of the groupings."""
        codes = np.full(self.count + 1, -1, np.int32)
        codes[self.codes] = groups.codes
        return codes[:-1]

    def place(self, user: str, attributes: Mapping[str, str], values: Floats) -> int:
        """The combination of a newcomer with these attributes and ratings; -1 if nobody has it."""
        return self._combination([groups.place(user, attributes, values) for groups in self])

    def with_newcomers(
        self, newcomers: Iterable[tuple[str, Mapping[str, str], Floats]]
    ) -> "Groupings":
        """With further users after the others. Each is given by the arguments of `place`."""
        rows = [[groups.place(*newcomer) for groups in self] for newcomer in newcomers]
        table = np.array([[*row, self._combination(row)] for row in rows], np.int32)
        *columns, combinations = table.reshape(-1, len(self) + 1).T
        each = tuple(
            replace(groups, codes=np.append(groups.codes, codes))
            for groups, codes in zip(self, columns, strict=True)
        )
        return Groupings(each, np.append(self.codes, combinations), self.count)

    def keep_users(self, kept: Mask) -> "Groupings":
        """Those of the kept users. A group with no member left goes, with its name."""
        each = []
        for groups in (groups.keep_users(kept) for groups in self):
            codes, used = renumbered(groups.codes)
            each.append(replace(groups, codes=codes, names=tuple(groups.names[n] for n in used)))
        codes, used = renumbered(self.codes[kept])
        return Groupings(tuple(each), codes, len(used))

    def _combination(self, codes: Sequence[int]) -> int:
        return codes[0] if len(self) == 1 else self._by_codes.get(tuple(codes), -1)

    @cached_property
    def _by_codes(self) -> dict[tuple[int, ...], int]:
        rows = zip(*(self.groups_of(groups).tolist() for groups in self), strict=True)
        return {row: code for code, row in enumerate(rows) if max(row) >= 0}


def renumbered(codes: Ints) -> tuple[Ints, Ints]:
    """The codes without gaps in their numbers, and the old number of each. -1 stays."""
    used = np.unique(codes[codes >= 0])
    return np.searchsorted(used, codes, "right").astype(np.int32) - 1, used
