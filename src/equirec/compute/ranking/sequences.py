"""Events in each user's order, and those that stand near an item's."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import kernel
from equirec.compute.simd import prefetch


@kernel
def in_time(users: Ints, items: Ints, times: Ints, draws: Ints, starts: Ints) -> tuple[Ints, Ints]:
    """A row of user, item and moment for each event, by user and time; and the rows by item."""
    events, places = np.empty((len(users), 3), np.int32), np.empty(len(users), np.int64)
    ends, first, moment = starts[:-1].copy(), 0, 0
    for last in range(1, len(users) + 1):
        if last == len(users) or users[last] != users[first]:
            order = first + np.argsort(times[first:last] + draws[first:last])
            for step, event in enumerate(order):
                moment += times[event] != times[order[step - 1]]
                row, item = first + step, items[event]
                events[row, 0], events[row, 1], events[row, 2] = users[event], item, moment
                places[ends[item]] = row
                ends[item] += 1
            first = last
    return events, places


@kernel
def nearby_events(
    starts: Ints,
    places: Ints,
    events: Ints,
    after: Floats,
    backwards: float,
    per_user: Floats,
    per_item: Floats,
) -> tuple[Ints, Ints, Floats]:
    """A row for each item, with a term for every event near one of its own `places`."""
    edges, most = np.zeros(len(starts), np.int64), 2 * len(after) * (starts[-1] - starts[0])
    others, values, count = np.empty(most, np.int32), np.empty(most, np.float32), 0
    for row in range(len(starts) - 1):
        for place in range(starts[row], starts[row + 1]):
            own, coming = places[place], places[min(place + 8, len(places) - 1)]
            for near in range(coming - len(after) * (backwards > 0), coming + len(after) + 5, 5):
                prefetch(events, near)
            user, moment = events[own, 0], events[own, 2]
            for way, usual in ((1, 1.0), (-1, backwards)):
                for distance in range(len(after)):
                    other = own + way * (distance + 1)
                    if not 0 <= other < len(events) or events[other, 0] != user:
                        break
                    share = (1 + backwards) / 2 if events[other, 2] == moment else usual
                    if not share:
                        break
                    others[count] = item = events[other, 1]
                    values[count] = share * after[distance] * per_user[user] * per_item[item]
                    count += 1
        edges[row + 1] = count
    return edges, others, values
