"""`equirec run` on ratings, beside the quickest assembly of peers: python -m benchmarks.run_ratings

Each is one process that goes from MovieLens 1M's CSV files to everyone's lists, start-up included.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.peers.environment import ROOT, peers_python
from benchmarks.support import data_folder, duration, in_turns, print_table
from equirec.reading.columns.kinds import RATINGS, USERS
from equirec.reading.single import read_table


def _equirec(folder: Path) -> float:
    command = [sys.executable, "-m", "equirec", "run", "ratings.csv", "--users", "users.csv"]
    options = ["--group", "gender", "--out", "result"]
    subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)
    return json.loads((folder / "result" / "report.json").read_text())["held_out"]["fair"]["rmse"]


def _assembly(folder: Path, rows: str) -> float:
    command = [peers_python(), "-m", "benchmarks.peers.assembly_ratings", folder, rows]
    return float(subprocess.check_output(command, cwd=ROOT))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ratings = read_table(RATINGS, data_folder("ml-1m"))
        ratings.cast({"rating": int, "timestamp": int}).write_csv(folder / "ratings.csv")
        read_table(USERS, data_folder("ml-1m")).write_csv(folder / "users.csv")
        jobs = {
            "`equirec run`": lambda: _equirec(folder),
            "Cornac, implicit and Fairlearn": lambda: _assembly(folder, "ratings"),
            "The same, with Fairlearn given each user's mean": lambda: _assembly(folder, "users"),
        }
        times, errors = in_turns(jobs.values())
    print_table(
        ["Job", "Time", "Time ÷ equirec's", "Held-out RMSE"],
        (
            [name, duration(seconds), f"{seconds / times[0]:.2f}×" * bool(place), f"{rmse:.3f}"]
            for place, (name, seconds, rmse) in enumerate(zip(jobs, times, errors, strict=True))
        ),
    )


if __name__ == "__main__":
    main()
