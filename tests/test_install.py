"""The package as it is installed, outside the checkout. Its dependencies are this environment's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def run(*arguments, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


def shipped(package):
    files = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in files if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def test_a_git_url_installs_every_file(source, tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = [
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *step, cwd=source)
    run(*PIP, "install", *OFFLINE, "--target", tmp_path, f"git+{source.as_uri()}")
    assert shipped(tmp_path / "equirec") == shipped(ROOT / "src" / "equirec")


def test_a_wheel_compiles_once_without_writing_there(source, tmp_path):
    """An audit needs few kernels. smoke.py runs the whole demo from a built package."""
    site = tmp_path / "site"
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source)
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, *tmp_path.glob("*.whl"))
    # Root can write anywhere, so a file takes the place of each cache folder instead.
    for module in list((site / "equirec").rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    places = {
        "PYTHONPATH": str(site),
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    rows = (f"u{n % 60},i{n},{1 + n % 5},{3 + n % 7 / 10}\n" for n in range(600))
    (tmp_path / "predictions.csv").write_text("user,item,rating,prediction\n" + "".join(rows))
    users = (f"u{n},{'FM'[n % 2]}\n" for n in range(60))
    (tmp_path / "users.csv").write_text("user,gender\n" + "".join(users))
    audit = "audit predictions.csv --users users.csv --group gender --out report --json"

    first, second = (
        run(site / "bin" / "equirec", *audit.split(), cwd=tmp_path, env=environment | places)
        for _ in range(2)
    )

    assert json.loads(first.stdout)
    assert "gender" in (tmp_path / "report" / "report.html").read_text("utf-8")
    assert first.stdout == second.stdout
    assert ("Compiling" in first.stderr, "Compiling" in second.stderr) == (True, False)
