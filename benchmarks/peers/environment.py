"""The peers' own virtual environment, so that their dependencies never meet equirec's."""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def peers_python(requirements: Path = REQUIREMENTS, *options: str) -> Path:
    """Its interpreter. The peers are installed on first use, and again when their pins change.

    Each file of `requirements` has an environment of its own, and `options` go to pip.
    """
    folder = ROOT / f".venv-{requirements.stem.replace('requirements', 'peers')}"
    python, installed = folder / "bin" / "python", folder / requirements.name
    pins = requirements.read_text()
    if not installed.exists() or installed.read_text() != pins:
        print(f"Installing the peers into {folder}.", file=sys.stderr)
        venv.create(folder, with_pip=True, symlinks=True)
        install = [python, "-m", "pip", "install", "-q", *options, "-r", requirements]
        if subprocess.run(install).returncode:
            sys.exit("The peers could not be installed; pip's message is above.")
        installed.write_text(pins)
    return python
