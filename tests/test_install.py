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


def test_the_demo_runs_from_a_wheel_and_compiles_once_without_writing_there(source, tmp_path):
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

    first, second = (
        run(site / "bin" / "equirec", "demo", "--json", cwd=tmp_path, env=environment | places)
        for _ in range(2)
    )

    assert json.loads(first.stdout)["verdict"] == "reduced"
    assert first.stdout == second.stdout
    assert ("Compiling" in first.stderr, "Compiling" in second.stderr) == (True, False)
