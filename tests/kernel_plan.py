"""Write `compute/kernels.jsonl` from what the commands call: python -m tests.kernel_plan"""

import json
import subprocess
import sys
import tempfile

from equirec.compute.ahead import PLAN

GROUPS = "--users users.csv --group gender"
SONGS = "--items songs.csv --providers artist"
LISTS = f"--history history.csv --feedback clicks.csv {GROUPS} --items artists.csv"
JOBS = {
    "run interactions": f"run history.csv {GROUPS} {SONGS} --out plays",
    "rerank": f"rerank top-60.csv {LISTS} --providers artist --out reranked",
    "recommend": "recommend plays --user u1",
    "similar": "similar plays --item s1",
    "session": "recommend plays --session s1 --session s7 --cap artist=1 --explain",
    "audit-lists": f"audit-lists lists.csv {LISTS} --providers artist",
    "run ratings": f"run ratings.csv {GROUPS} --out rated",
    "recommend ratings": "recommend rated --user u1",
    "audit": f"audit predictions.csv {GROUPS}",
    "adjust": f"adjust predictions.csv {GROUPS} --ratings ratings.csv --out adjusted",
    "timed": "run ratings.csv --implicit --providers item --out timed",
    "demo": "demo --out again",
}
RECORDER = """
import json, sys
from numba.core import event
from equirec.cli import main
from equirec.compute import compiled

class Depth(event.Listener):
    depth = 0
    def on_start(self, _): Depth.depth += 1
    def on_end(self, _): Depth.depth -= 1

def record(cache, signature, context, load=compiled._QuickCache.load_overload):
    if not Depth.depth:
        name = f"{cache._py_func.__module__}.{cache._py_func.__name__}"
        print(json.dumps([name, [*map(compiled.spelled, signature)]]), file=log, flush=True)
    return load(cache, signature, context)

event.register("numba:compile", Depth())
compiled._QuickCache.load_overload, log = record, open("calls", "w")
main(sys.argv[1:])
"""


def recorded(folder):
    """The jobs of each kernel and its types, in the order of first use."""
    jobs = {}
    for job, command in {"": "demo --out .", **JOBS}.items():
        program = [sys.executable, "-c", RECORDER, *command.split()]
        subprocess.run(program, cwd=folder, check=True, capture_output=True)
        with open(f"{folder}/calls") as calls:  # noqa: PTH123
            for call in dict.fromkeys(calls) if job else ():
                jobs.setdefault(call, []).append(job)
    return [json.dumps([names, *json.loads(call)]) for call, names in jobs.items()]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PLAN.write_text("".join(f"{line}\n" for line in recorded(scratch)))
