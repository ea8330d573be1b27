"""The built-in solver against HiGHS, and against one NumPy pass over a large table."""

import tracemalloc
from functools import partial

import numpy as np

from benchmarks.support import duration, print_table, timed
from equirec import assign


def losses(rows: int, k: int) -> np.ndarray:
    """Synthetic: each row has a level of its own, and odd rows are served worse."""
    random = np.random.default_rng(0)
    table = random.random((rows, k))
    table += (random.gamma(2, 0.15, rows) + 0.2 * (np.arange(rows) % 2))[:, None]
    return table


def against_highs() -> None:
    table, groups, lines = losses(1000, 25), np.arange(1000) % 2, []
    for solver, repeats in (("auto", 21), ("highs", 1)):
        solve = partial(assign, table, groups, solver=solver, time_limit=15)
        seconds, result = timed(solve, repeats, warm=repeats > 1)
        figures = f"{result.r_grp:.1e}", f"{result.mean_loss:.4f}", result.optimal
        lines.append([solver, duration(seconds), *figures])
    print_table(["1,000 × 25, two groups", "Time", "R_grp", "Mean loss", "Proved"], lines)


def against_numpy() -> None:
    table, lines = losses(1_000_000, 100), []
    one_pass, _ = timed(lambda: table.min(axis=1))
    for count in (2, 1000, 100_000, len(table)):
        solve = partial(assign, table, np.arange(len(table)) % count)
        seconds, result = timed(solve)
        tracemalloc.start()
        solve()
        memory = 1 + tracemalloc.get_traced_memory()[1] / table.nbytes
        tracemalloc.stop()
        ratios = f"{seconds / one_pass:.1f}", f"{memory:.2f}"
        lines.append(
            [f"{count:,}", duration(seconds), *ratios, f"{result.r_grp - result.bound:.0e}"]
        )
    print(f"\n1,000,000 × 100. NumPy's row minima take {duration(one_pass)}.\n")
    print_table(["Groups", "Time", "NumPy passes", "Peak memory / input", "R_grp − bound"], lines)


if __name__ == "__main__":
    against_highs()
    against_numpy()
