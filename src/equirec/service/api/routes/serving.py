"""Routes for lists and predictions: all that a `read` key can reach."""

from typing import Annotated

import polars as pl
from fastapi import APIRouter, Body, Query, Request, Response

from equirec.service import access
from equirec.service.api import lists, replies
from equirec.service.api.callers import Caller, Listable, Readable, TheService
from equirec.service.rows import Candidates, ListQuery, Pair
from equirec.service.serving import answers
from equirec.service.settings import MAX_PAIRS

router = APIRouter(tags=["serving"])


# For the OpenAPI document: `lists.ListsFirst` gives the same answer before a request gets here.
@router.get(lists.PATH, response_model=replies.Recommendations)
async def read_recommendations(
    request: Request, project_id: Listable, user: str, query: Annotated[ListQuery, Query()]
) -> Response:
    """The user's list. It leaves out what they have had, and what is gone or unavailable."""
    return await lists.answer(request)


@router.post("/v1/projects/{project}/predictions", response_model=replies.Predictions)
def predict(
    service: TheService,
    project_id: Readable,
    key: Caller,
    pairs: Annotated[
        list[Pair], Body(max_length=MAX_PAIRS, examples=[[{"user": "7", "item": "42"}]])
    ],
) -> Response:
    """One row for each pair, in order."""
    frame = pl.DataFrame(pairs, schema={"user": pl.String, "item": pl.String})
    served = answers.predict(service, project_id, frame)
    return Response(served.to_json(access.holds(key, "write")), media_type="application/json")


@router.post("/v1/projects/{project}/rerank", response_model=replies.Recommendations)
def rerank(service: TheService, project_id: Readable, key: Caller, asked: Candidates) -> Response:
    """A user's candidates from your own ranker, in fair order. For a project of interactions.

    The live model scores them. Your order decides only among the items that it does not know.
    """
    served = answers.rerank(service, project_id, asked)
    return Response(served.to_json(access.holds(key, "write")), media_type="application/json")
