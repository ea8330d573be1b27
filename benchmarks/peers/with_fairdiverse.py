"""FairDiverse's re-rankers: python -m benchmarks.peers.with_fairdiverse FILE SHARE...

FILE holds `scores` (users × items) and each item's `owner`. For each SHARE, a re-ranker's λ is
bisected until the less shown half of the providers gets it. Prints every trial as JSON.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

os.environ["TQDM_DISABLE"] = "1"

import numpy as np
from fairdiverse.recommendation.rerank_model import PMMF, CPFair, min_regularizer

from benchmarks.peers.provider_shares import LENGTH, figures

_STEPS = 7

with np.load(sys.argv[1]) as given:
    scores, owners = given["scores"], given["owners"]
count, trials = int(owners.max()) + 1, {}


def trial(name: str, kind: type, weight: float, **settings: float) -> float:
    if (name, weight) not in trials:
        config = {"dataset": "data", "item_num": len(owners), "group_num": count, "lambda": weight}
        model = kind(config | settings)
        model.M = model.M.astype(float)  # Spares it a conversion for every user.
        if kind is PMMF:
            model.weights = np.full(count, 1 / count)
        start = time.process_time()
        lists = np.array(model.rerank(scores, LENGTH))
        seconds = time.process_time() - start
        trials[name, weight] = [name, *figures(lists, scores, owners), seconds]
    return trials[name, weight][1]


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    folder = Path("recommendation", "processed_dataset", "data")
    folder.mkdir(parents=True)
    (folder / "iid2pid.json").write_text(json.dumps(dict(enumerate(owners.tolist()))))
    for name, kind in (("CP-Fair", CPFair), ("min-regularizer", min_regularizer)):
        for share in map(float, sys.argv[2:]):
            low, high = -2.0, 3.0
            for _ in range(_STEPS):
                middle = (low + high) / 2
                is_short = trial(name, kind, 10**middle) < share
                low, high = (middle, high) if is_short else (low, middle)
    trial("P-MMF", PMMF, 0.1, learning_rate=0.001, gamma=0.1)
print(json.dumps([*trials.values()]))
