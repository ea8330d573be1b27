"""The time of `equirec reproduce`, and `perturb` against `calibrated` on held-out ratings."""

import subprocess
import sys
import tempfile
from functools import partial
from itertools import product

import numpy as np

from benchmarks.support import data_folder, duration, peak_megabytes, print_table, timed
from equirec import FairRecommender, load
from equirec.report.words import change

SEEDS = (3, 4, 5)
FIGURES = (("in_sample", "r_grp"), ("held_out", "r_grp"), ("held_out", "rmse"))


def time_study() -> None:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "equirec", "reproduce", "--data", data_folder("songs")]
        run = partial(subprocess.run, [*command, "--out", out], check=True, capture_output=True)
        print(f"equirec reproduce, start-up and files included: {duration(timed(run)[0])}")


def compare_methods() -> None:
    data, lines = load(data_folder("ml-1m")), []
    perturb = FairRecommender("collaborative", group="gender", method="perturb")
    seconds, _ = timed(partial(perturb.fit, data), repeats=1)
    print(f"perturb on MovieLens 1M, k = 100: {duration(seconds)}, {peak_megabytes():.0f} MB\n")

    for case in product(("collaborative", "als"), ("gender", "age"), ("perturb", "calibrated")):
        name, group, method = case
        reports = [
            FairRecommender(name, group=group, method=method, seed=seed).fit(data).report
            for seed in SEEDS
        ]
        changes = [
            np.mean([r[part]["fair"][key] / r[part]["base"][key] - 1 for r in reports])
            for part, key in FIGURES
        ]
        reduced = sum(report.verdict == "reduced" for report in reports)
        lines.append(
            [*case, *(change(100 * each) for each in changes), f"{reduced} of {len(SEEDS)}"]
        )
    header = ["R_grp in-sample", "R_grp held out", "RMSE held out", "Verdict `reduced`"]
    print_table(["Base", "Groups", "Method", *header], lines)


if __name__ == "__main__":
    time_study()
    compare_methods()
