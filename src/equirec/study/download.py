"""Getting the authors' workbook, once, from a pinned commit of their repository."""

import os
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from platformdirs import user_cache_dir

from equirec.errors import InputError, Option
from equirec.storage.folder import write_files

FILE_NAME = "Rpol-Rindv-Rgrp-DataSet-590Avaliacoes.xlsx"
SHA256 = "78bc3dbf307592ec5fed1901c8481e4d71a2f1d126a9c2fb28608151de7d6f6f"
URL = (
    "https://raw.githubusercontent.com/ravarmes/srh-backend-fairness/"
    f"4c321395b86f2d34f2e1c6f2336028fd1d06f143/docs/fairness/{FILE_NAME}"
)
_TIMEOUT_SECONDS = 15


def fetch_workbook() -> Path:
    """The cached copy. EQUIREC_CACHE names another folder, and EQUIREC_WORKBOOK_URL a mirror."""
    url = os.environ.get("EQUIREC_WORKBOOK_URL") or URL
    file = Path(os.environ.get("EQUIREC_CACHE") or user_cache_dir("equirec"), FILE_NAME)
    if file.is_file() and sha256(file.read_bytes()).hexdigest() == SHA256:
        return file
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read()
    except (OSError, ValueError, HTTPException) as error:
        raise _failure(f"could not be downloaded from {url} ({error}).") from error
    if sha256(content).hexdigest() != SHA256:
        raise _failure(f"from {url} was refused: its SHA256 is not {SHA256}.")
    write_files(file.parent, {FILE_NAME: content})
    return file


def _failure(problem: str) -> InputError:
    return InputError(
        f"The authors' workbook {problem}\nGet it from\n  {URL}\nand add ",
        Option("workbook", FILE_NAME),
    )
