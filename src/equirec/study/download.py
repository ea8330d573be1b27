"""Getting the authors' workbook, once, from a pinned commit of their repository."""

import os
from pathlib import Path

from equirec.errors import InputError, Option

FILE_NAME = "Rpol-Rindv-Rgrp-DataSet-590Avaliacoes.xlsx"
SHA256 = "78bc3dbf307592ec5fed1901c8481e4d71a2f1d126a9c2fb28608151de7d6f6f"
URL = (
    "https://raw.githubusercontent.com/ravarmes/srh-backend-fairness/"
    f"4c321395b86f2d34f2e1c6f2336028fd1d06f143/docs/fairness/{FILE_NAME}"
)
_TIMEOUT_SECONDS = 15


def fetch_workbook() -> Path:
    """The cached copy. EQUIREC_CACHE names another folder, and EQUIREC_WORKBOOK_URL a mirror."""
    import pooch

    url = os.environ.get("EQUIREC_WORKBOOK_URL") or URL
    folder = Path(os.environ.get("EQUIREC_CACHE") or pooch.os_cache("equirec"))
    folder.mkdir(parents=True, exist_ok=True)
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)
    try:
        return Path(
            pooch.retrieve(url, f"sha256:{SHA256}", FILE_NAME, folder, downloader=downloader)
        )
    except OSError as error:
        raise _failure(f"could not be downloaded from {url} ({type(error).__name__}).") from error
    except ValueError as error:
        raise _failure(f"from {url} was refused: {error}") from error


def _failure(problem: str) -> InputError:
    return InputError(
        f"The authors' workbook {problem}\nGet it from\n  {URL}\nand add ",
        Option("workbook", FILE_NAME),
    )
