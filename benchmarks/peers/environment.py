"""The peers' own virtual environment, so that their dependencies never meet equirec's."""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REQUIREMENTS = Path(__file__).with_name("requirements.txt")

_FOLDER = ROOT / ".venv-peers"


def peers_python() -> Path:
    """Its interpreter. The peers are installed on first use, and again when their pins change."""
    python, installed = _FOLDER / "bin" / "python", _FOLDER / REQUIREMENTS.name
    pins = REQUIREMENTS.read_text()
    if not installed.exists() or installed.read_text() != pins:
        print(f"Installing the peers into {_FOLDER}.", file=sys.stderr)
        venv.create(_FOLDER, with_pip=True, symlinks=True)
        if subprocess.run([python, "-m", "pip", "install", "-q", "-r", REQUIREMENTS]).returncode:
            sys.exit("The peers could not be installed; pip's message is above.")
        installed.write_text(pins)
    return python
