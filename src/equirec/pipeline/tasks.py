"""Many users' lists, as tasks for this machine or a Dask cluster."""

from typing import Any, Protocol, TypeVar

import numpy as np

from equirec.arrays import Ints
from equirec.compute.ranking.shortlist import Barred
from equirec.compute.workers import Workers

Block = TypeVar("Block", covariant=True)

_USERS_IN_A_TASK = 20_000


class ListMaker(Protocol[Block]):
    def top(self, users: Ints, barred: Barred) -> Block: ...


def in_tasks(workers: Workers, maker: ListMaker[Block], users: Ints, barred: Barred) -> list[Block]:
    """`maker.top` for one block of users after another."""
    if len(users) <= (_USERS_IN_A_TASK if workers.client is None else 0):
        return [maker.top(users, barred)]
    blocks = np.array_split(np.arange(len(users)), len(users) // _USERS_IN_A_TASK + 2)
    tasks = [(users[rows], barred.of_rows(rows).trimmed()) for rows in blocks if len(rows)]
    return list(workers.map(_top_of_block, maker, tasks))


def _top_of_block(maker: ListMaker[Any], block: tuple[Ints, Barred]) -> Any:
    return maker.top(*block)
