"""Measures one step in a process of its own: `step FOLDER DATA LIBRARY FUNCTION`."""

import importlib
import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.peers.split import Split
from benchmarks.support import peak_megabytes, peak_megabytes_of_children, timed

# Cornac's fit varies threefold between runs, so quick steps get many chances.
_MOST_RUNS = 60
_ENOUGH_SECONDS = 3
# The peers compile nothing, so warming up makes no difference to a step this long.
_SLOW_SECONDS = 15


def main(folder: Path, data: str, library: str, function: str) -> None:
    split = Split(**np.load(folder / f"{data}.npz"))
    step = getattr(importlib.import_module(f"benchmarks.peers.with_{library}"), function)(split)
    # The first run compiles and warms caches. The quickest is the one least disturbed.
    times: list[float] = []
    while len(times) < 2 or (len(times) < _MOST_RUNS and sum(times[1:]) < _ENOUGH_SECONDS):
        result = None
        seconds, result = timed(step.work, repeats=1, warm=False)
        times.append(seconds)
        if library != "equirec" and seconds > _SLOW_SECONDS:
            break
    megabytes = max(peak_megabytes(), peak_megabytes_of_children())
    figures = {"seconds": min(times), "megabytes": megabytes, "accuracy": step.judge(result)}
    (folder / "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
