"""Time equirec beside its peers on MovieLens 1M and Gowalla, and print a Markdown table."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.clicks import gowalla
from benchmarks.peers.environment import REQUIREMENTS, ROOT, peers_python
from benchmarks.peers.rows import ROWS
from benchmarks.peers.split import Split
from benchmarks.support import data_folder, duration, print_table
from equirec.compute.parallel import thread_count

_THREAD_SETTINGS = ("EQUIREC_THREADS", "OMP_NUM_THREADS", "LK_NUM_THREADS", "LK_NUM_PROCS")


@cache
def write_split(folder: Path, data: str) -> None:
    if data == "gowalla":
        split = Split(*(half.sort("user", "item").to_numpy().astype(int) for half in gowalla()))
    else:
        split = Split.of(data_folder(data))
    np.savez(folder / f"{data}.npz", **vars(split))


@cache
def measure(folder: Path, data: str, library: str, function: str) -> dict[str, Any]:
    write_split(folder, data)
    python = sys.executable if library == "equirec" else peers_python()
    print(f"Timing {library}: {function}", file=sys.stderr)
    settings = dict.fromkeys(_THREAD_SETTINGS, str(thread_count()))
    settings["EQUIREC_TEST_DATA"] = str(Path(os.environ["EQUIREC_TEST_DATA"]).resolve())
    command = [python, "-m", "benchmarks.peers.step", folder, data, library, function]
    if subprocess.run(command, cwd=ROOT, env=os.environ | settings, stdout=sys.stderr).returncode:
        sys.exit(f"{library}: {function} failed; its message is above.")
    return json.loads((folder / "figures.json").read_text())


def lines_of(name: str, folder: Path) -> list[list[str]]:
    title, entries, data = ROWS[name]
    measured = [measure(folder, data, library, function) for _, library, function in entries]
    return [
        [
            "" if position else title,
            label,
            duration(figures["seconds"]),
            f"{figures['seconds'] / measured[0]['seconds']:.1f}×" if position else "",
            f"{figures['megabytes']:,.0f} MB",
            figures["accuracy"],
        ]
        for position, ((label, *_), figures) in enumerate(zip(entries, measured, strict=True))
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"only these: {', '.join(ROWS)}")
    names = parser.parse_args().rows or list(ROWS)
    if unknown := [name for name in names if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(ROWS)}")
    if not parser.parse_args().rows and not Path(data_folder("ml-1m").parent, "gowalla").is_dir():
        print("There is no gowalla/ beside ml-1m/, so its rows are left out.", file=sys.stderr)
        names = [name for name in names if ROWS[name].data != "gowalla"]
    with tempfile.TemporaryDirectory() as scratch:
        lines = [line for name in names for line in lines_of(name, Path(scratch))]
    print_table(["Step", "Library", "Time", "Time ÷ equirec's", "Peak memory", "Accuracy"], lines)
    peers = [pin for pin in REQUIREMENTS.read_text().splitlines() if not pin.startswith("#")][:5]
    print(
        f"\nMovieLens 1M, one random 80/20 split; Gowalla, its "
        f"given one; {thread_count()} threads on {platform.machine()}, Python "
        f"{platform.python_version()}; "
        f"{', '.join(peers).replace('==', ' ')}. Each step has a process of its own, with its data "
        "already loaded, and the time is the least of two to sixty runs (one, for a peer that "
        "takes over 15 s). Memory is the peak of its largest process, imports and data included."
    )


if __name__ == "__main__":
    main()
