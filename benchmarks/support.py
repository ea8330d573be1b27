"""What the benchmarks share. It needs only the standard library, so the peers can import it."""

import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


def data_folder(name: str) -> Path:
    """A data set under EQUIREC_TEST_DATA, such as `ml-1m`."""
    root = os.environ.get("EQUIREC_TEST_DATA")
    if not root or not (Path(root) / name).is_dir():
        sys.exit(f"Set EQUIREC_TEST_DATA to a folder that holds {name}/.")
    return (Path(root) / name).resolve()


def timed(work: Callable[[], Result], repeats: int = 3, warm: bool = True) -> tuple[float, Result]:
    """The median seconds of `repeats` calls (after an untimed one if `warm`), and the result."""
    if warm:
        work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def in_turns(
    jobs: Iterable[Callable[[], Result]], rounds: int = 5
) -> tuple[list[float], list[Result]]:
    """Each job's least seconds and its result. A first, untimed round compiles and fills caches."""
    jobs = list(jobs)
    results = [job() for job in jobs]
    seconds = [[timed(job, 1, warm=False)[0] for job in jobs] for _ in range(rounds)]
    return [min(column) for column in zip(*seconds, strict=True)], results


def time_command(
    arguments: Sequence[str], folder: str | None = None, **variables: str
) -> tuple[float, float]:
    """The seconds and the peak megabytes of one `equirec` command, start-up included."""
    program = (
        "import atexit, sys; from benchmarks.support import peak_megabytes; "
        "atexit.register(lambda: print(peak_megabytes(), file=sys.stderr)); "
        "from equirec.cli import main; main()"
    )
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables["PYTHONPATH"] = os.pathsep.join(paths)
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, float(done.stderr.split()[-1])


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    status = Path("/proc/self/status")
    if status.exists():
        # Linux's ru_maxrss would start from the parent's figure.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return _peak(resource.RUSAGE_SELF)


def peak_megabytes_of_children() -> float:
    """The most memory that any one finished child process held."""
    return _peak(resource.RUSAGE_CHILDREN)


def _peak(who: int) -> float:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def duration(seconds: float) -> str:
    """Three significant digits, in seconds or milliseconds."""
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown whose columns line up."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)
