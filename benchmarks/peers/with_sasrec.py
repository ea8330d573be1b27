"""RecTools' SASRec on a folder's `events.csv`: `with_sasrec FOLDER DATA`.

It writes `lists.csv`, and prints its processor seconds and its epochs. It runs on one thread, which
wastes least.
"""

import sys
import time
from pathlib import Path

import pandas as pd
import torch
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

SETTINGS = {
    "ml-100k": {"session_max_len": 100, "epochs": 150, "dropout_rate": 0.3, "batch_size": 32},
    "complete-journey": {
        "session_max_len": 200,
        "epochs": 30,
        "loss": "sampled_softmax",
        "n_negatives": 64,
        "batch_size": 32,
    },
}
SHORT_HISTORIES = {"session_max_len": 15, "epochs": 30, "dropout_rate": 0.5}

folder, settings = Path(sys.argv[1]), SETTINGS.get(sys.argv[2], SHORT_HISTORIES)
torch.set_num_threads(1)
seed_everything(0)
events = pd.read_csv(folder / "events.csv").rename(columns={"user": "user_id", "item": "item_id"})
events = events.assign(weight=1.0, datetime=pd.to_datetime(2 * 10**9 - events["back"], unit="s"))
start = time.process_time()
quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
model = SASRecModel(
    n_factors=64,
    n_heads=2,
    lr=0.002,
    get_trainer_func=lambda: Trainer(max_epochs=settings["epochs"], accelerator="cpu", **quiet),
    **settings,
)
model.fit(Dataset.construct(events[events["back"] >= 2]))
given = Dataset.construct(events[events["back"] >= 1])
lists = model.recommend(
    events["user_id"].unique(), given, 10, True, on_unsupported_targets="ignore"
)
print(time.process_time() - start, settings["epochs"])
lists.rename(columns={"user_id": "user", "item_id": "item"}).to_csv(
    folder / "lists.csv", index=False
)
