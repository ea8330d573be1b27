"""`equirec`, but a run waits for as long as the current folder holds a file called `gate`.

A test can then act during a run, however fast training is and however busy the machine.
"""

import time
from pathlib import Path

from equirec.api.fair import FairRecommender
from equirec.cli import main

fit = FairRecommender.fit


def fit_past_the_gate(self, data, *, progress, scheduler):
    Path("at the gate").touch()
    while Path("gate").exists():
        progress("Training", 0.5)
        time.sleep(0.05)
    fit(self, data, progress=progress, scheduler=scheduler)
    Path("trained").touch()


# The server's worker is a new interpreter, which imports this file too.
FairRecommender.fit = fit_past_the_gate

if __name__ == "__main__":
    main()
