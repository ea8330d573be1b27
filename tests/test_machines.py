"""Machines that differ from a developer's: forks, quotas, signals, locks and nowhere to write."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import equirec
from equirec.compute import ahead
from equirec.compute.ahead import PLAN
from equirec.compute.compiled import spelled
from equirec.compute.parallel import cpu_quota
from equirec.storage.folder import write_files
from tests.kernel_plan import recorded
from tests.reading.support import read_items

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, forks and signals")


def python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


AS_ON_MACOS = (
    "from equirec.compute import forks\n"
    "forks.sys, forks.Path = types.SimpleNamespace(platform='darwin'), lambda _: Path(os.devnull)\n"
)


@pytest.mark.parametrize("system", ["", AS_ON_MACOS], ids=["Linux", "macOS"])
def test_a_forked_pool_gets_an_error_that_names_spawn(system):
    done = python(
        f"import equirec, multiprocessing, os, types\nfrom pathlib import Path\n{system}"
        "data = equirec.sample()\n"
        "def fit(seed): equirec.FairRecommender(group='gender', seed=seed).fit(data)\n"
        "multiprocessing.get_context('fork').Pool(1).map(fit, [0])"
    )
    assert "get_context('spawn')" in done.stderr


def test_where_code_pages_cannot_be_guessed_one_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "chardetng_py", None)
    (file := tmp_path / "ratings.csv").write_text("user,item,rating\na,Café,1\nb,x,2\n", "cp1252")
    with pytest.raises(equirec.InputError, match=r"line 2.*encoding.*cp1252"):
        equirec.load(file)
    assert "Café" in list(equirec.load(file, encoding="cp1252").item_ids)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_movielens_needs_no_guess_of_its_code_page(tmp_path, monkeypatch, encoding):
    monkeypatch.setitem(sys.modules, "chardetng_py", None)
    (file := tmp_path / "movies.dat").write_text("73::Misérables, Les (1995)::Drama\n", encoding)
    assert read_items(file)["name"][0] == "Misérables, Les (1995)"


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "twice.py").write_text(
        "from equirec.compute.compiled import kernel\n@kernel\ndef twice(x): return 2 * x"
    )
    (tmp_path / "__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), "/dev/null")
    done = python("import twice; print(twice.twice(21))", cwd=tmp_path, env=os.environ | nowhere)
    assert done.stdout == "42\n"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_a_containers_quota_is_read(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


def test_sigterm_while_saving_leaves_the_whole_result_and_nothing_else(tmp_path):
    done = python(
        "import os, signal, sys\n"
        "from equirec.storage.folder import write_files\n"
        "os.fsync = lambda file: signal.raise_signal(signal.SIGTERM)\n"
        "write_files(sys.argv[1], {'a': '1', 'b': '2'})",
        tmp_path,
    )
    assert done.returncode == -signal.SIGTERM
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_sigterm_ends_a_long_write_at_once_and_leaves_nothing(tmp_path):
    done = python(
        "import itertools, signal, sys\n"
        "from equirec.storage.folder import write_files\n"
        "endless = (signal.raise_signal(signal.SIGTERM) or b'1' for _ in itertools.count())\n"
        "write_files(sys.argv[1], {'a': '1', 'b': endless})",
        tmp_path,
    )
    assert (done.returncode, list(tmp_path.iterdir())) == (-signal.SIGTERM, [])


def test_a_file_that_windows_holds_open_leaves_the_earlier_result_whole(tmp_path, monkeypatch):
    write_files(tmp_path, {"model.zip": "old", "lists.csv": "old"})
    replace = Path.replace

    def replace_unless_open(source, target):
        if target.name == "lists.csv":
            raise PermissionError("It is being used by another process")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    with pytest.raises(PermissionError):
        write_files(tmp_path, {"model.zip": "new", "lists.csv": "new"})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old", "old"]


def test_unbuffered_output_that_is_cut_short_is_an_error(tmp_path):
    code = (
        "import resource, signal, sys\n"
        "from equirec.cli import main\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
        "main(['run', '--help'])"
    )
    with (tmp_path / "out").open("w") as out:
        done = subprocess.run([sys.executable, "-uBc", code], stdout=out, stderr=subprocess.PIPE)
    assert done.returncode != 0
    assert b"File too large" in done.stderr


def test_a_cache_that_names_a_moved_class_is_compiled_anew(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "from equirec.compute.compiled import kernel\n@kernel\ndef first(pair): return pair[0]"
    )
    for home in ("old_home", "new_home"):
        module = tmp_path / f"{home}.py"
        module.write_text("import collections\nPair = collections.namedtuple('Pair', 'a b')")
        program = f"import kernels, {home}; print(kernels.first({home}.Pair(7, 8)))"
        output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
        assert output == "7\n"
        module.unlink()


def test_no_thread_is_left_to_finish_the_lazy_import_of_numpy_in_polars():
    done = python(
        "import polars._dependencies as lazy, equirec.reading.loading, numpy\n"
        "print(lazy.numpy is numpy)"
    )
    assert done.stdout == "True\n"


def test_a_cached_kernel_follows_what_it_uses_from_other_files_and_nothing_else(tmp_path):
    head = "import collections\nfrom equirec.compute.compiled import kernel\n"
    sources = {
        "sizes": "STEP = 1\nUNUSED = 0\nPair = collections.namedtuple('Pair', 'a b')",
        "inner": "@kernel\ndef grow(x): return 2 * x",
        "outer": "from inner import grow\nfrom sizes import STEP\n"
        "@kernel\ndef run(pair): return grow(pair.a) + STEP",
    }
    program = (
        "from outer import run; from sizes import Pair\n"
        "print(run(Pair(a=10, b=0)), len(run.stats.cache_hits))"
    )
    for name, old, new, printed in (
        ("sizes", "", "", "21 0"),
        ("sizes", "UNUSED = 0", "UNUSED = 1", "21 1"),
        ("inner", "2 * x", "3 * x", "31 0"),
        ("sizes", "STEP = 1", "STEP = 2", "32 0"),
        ("sizes", "a b", "b a", "32 0"),
    ):
        sources[name] = sources[name].replace(old, new)
        for module, text in sources.items():
            (tmp_path / f"{module}.py").write_text(head + text)
        done = subprocess.check_output([sys.executable, "-Bc", program], cwd=tmp_path, text=True)
        assert done.strip() == printed


def test_the_plan_lists_the_kernels_that_the_commands_call(tmp_path):
    assert PLAN.read_text().splitlines() == recorded(tmp_path), "Run python -m tests.kernel_plan"


def test_planned_types_are_read_as_they_were_written():
    for line in PLAN.read_text().splitlines():
        _, name, spellings = json.loads(line)
        assert ahead._named(name).py_func
        assert [spelled(ahead._type_of(each)) for each in spellings] == spellings


def test_compile_leaves_a_job_nothing_to_compile(tmp_path):
    command = [sys.executable, "-m", "equirec"]
    subprocess.run([*command, "compile"], check=True)
    done = subprocess.run([*command, "demo"], cwd=tmp_path, capture_output=True, check=True)
    assert b"Compiling" not in done.stderr
