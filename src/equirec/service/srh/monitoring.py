"""The two monitoring routes that give nothing away."""

from starlette.responses import Response

from equirec import __version__
from equirec.service.srh.call import Call
from equirec.service.srh.envelopes import bare


def health(call: Call) -> Response:
    """Checking the caller's token has just shown that the database answers."""
    return bare({"status": "UP", "components": {"db": {"status": "UP"}, "ping": {"status": "UP"}}})


def info(call: Call) -> Response:
    about = {"name": "equirec", "description": "SRH's protocol on equirec", "version": __version__}
    return bare({"app": about})
