"""A seeded shop, in which an item is mostly followed by the next of its aisle."""

import numpy as np
import polars as pl

AISLES, IN_AN_AISLE = 12, 40


def shop_items():
    numbers = np.arange(AISLES * IN_AN_AISLE)
    return pl.DataFrame(
        {
            "item": [f"i{number}" for number in numbers],
            "name": [f"Thing {number}" for number in numbers],
            "tags": [f"aisle {n // IN_AN_AISLE}|{'odd' if n % 2 else 'even'}|all" for n in numbers],
            "seller": [f"S{number % 7}" if number % 31 else None for number in numbers],
            "brand": [f"B{number // IN_AN_AISLE}" for number in numbers],
            "price": numbers % 50 + 0.5,
        }
    )


def shop_events(users=900, lengths=(6, 16)):
    random, rows = np.random.default_rng(0), []
    for user in range(users):
        aisles, moment = random.integers(AISLES, size=2), 1_700_000_000 + random.integers(10**7)
        for step in range(random.integers(*lengths)):
            if not step or random.random() < 0.3:
                aisle, place = random.choice(aisles), random.integers(IN_AN_AISLE)
            place = (place + 1) % IN_AN_AISLE
            rows.append((f"u{user}", f"i{aisle * IN_AN_AISLE + place}", moment + 60 * step))
    return pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row")
