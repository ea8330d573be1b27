"""Routes for whoever runs the service. They need no key, and tell nothing of any project."""

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import PlainTextResponse

from equirec import __version__
from equirec.service.api.callers import TheService
from equirec.service.api.metrics import count_workers
from equirec.service.api.problems import FULL
from equirec.service.api.replies import Health

router = APIRouter(tags=["operations"])


@router.get("/health")
def read_health(service: TheService) -> Health:
    """200 while the database answers, and 503 while it does not or its disk is full."""
    if service.database.lacks_space():
        raise HTTPException(503, FULL, {"Retry-After": "2"})
    with service.database.read() as connection:
        return Health(status="ok", version=__version__, workers=count_workers(service, connection))


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(request: Request) -> PlainTextResponse:
    """In Prometheus's text format."""
    return PlainTextResponse(
        request.app.state.metrics.render(), media_type="text/plain; version=0.0.4"
    )
