"""`equirec run` on synthetic ratings of growing size: python -m benchmarks.scale [MILLIONS...]"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.support import duration, print_table, time_command
from equirec.data.sample import synthetic


def write_inputs(folder: Path, n_ratings: int, n_users: int, n_items: int) -> list[str]:
    """The files, and the arguments of `run` that name them."""
    for name, table in synthetic(n_ratings, n_users, n_items).items():
        table.write_csv(folder / f"{name}.csv")
    ratings, users, items = (str(folder / f"{name}.csv") for name in ("ratings", "users", "items"))
    return [ratings, "--users", users, "--items", items, "--group", "gender"]


def main() -> None:
    rows, first = [], None
    for millions in map(float, sys.argv[1:] or (1, 10)):
        # As in MovieLens: about 140 ratings a user, and items that grow more slowly than users.
        shape = int(millions * 1e6), int(7_000 * millions), int(4_000 * millions**0.5)
        with tempfile.TemporaryDirectory() as scratch:
            run = ["run", *write_inputs(Path(scratch), *shape), "--out", scratch]
            if first is None:
                time_command(run)  # so that nothing timed compiles
            seconds, megabytes = time_command(run)
            verdict = json.loads(Path(scratch, "report.json").read_text())["verdict"]
        first = first or seconds
        figures = duration(seconds), f"{seconds / first:.1f}×", f"{megabytes:,.0f} MB", verdict
        rows.append([*(f"{count:,}" for count in shape), *figures])
    print_table(["Ratings", "Users", "Items", "Time", "÷ first", "Peak memory", "Verdict"], rows)


if __name__ == "__main__":
    main()
