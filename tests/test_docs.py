"""The README and the manual: every example runs, and every link leads somewhere."""

import os
import re
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

import equirec
from equirec.cli import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
# These need a running service, so tests/service and tests/srh run them.
SERVED = {"service.md", "srh.md", "operations.md", "console.md"}
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_EXAMPLES = [
    page for page in PAGES if page.name not in SERVED and BLOCK.search(page.read_text())
]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}


def run(arguments, folder):
    done = subprocess.run(arguments, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, f"{arguments[-1]}\n{done.stderr}"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    run(["equirec", "demo"], folder)
    return folder


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, demo, tmp_path):
    """A page's blocks run in order. Neighbouring blocks of one language share a process."""
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    for language, blocks in groupby(BLOCK.findall(page.read_text()), key=lambda block: block[0]):
        program = [sys.executable, "-c"] if language == "python" else ["bash", "-euc"]
        run([*program, "\n".join(code for _, code in blocks)], tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            }


def test_the_reference_lists_every_export_and_command():
    api, commands = (
        (ROOT / "docs" / "reference" / name).read_text() for name in ("api.md", "commands.md")
    )
    assert set(equirec.__all__) <= set(re.findall(r"`(\w+)`", api))
    assert set(COMMANDS) <= set(re.findall(r"^\| `([\w-]+)` \|", commands, re.MULTILINE))
