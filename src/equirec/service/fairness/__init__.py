"""Live fairness: what was served, judged by what users then did."""

from dataclasses import replace

from equirec.service.core import Service
from equirec.service.errors import invalid_field
from equirec.service.fairness import of_lists, of_ratings
from equirec.service.rows import FairnessQuery
from equirec.service.store.runs import get_run


def measure(
    service: Service, project_id: str, query: FairnessQuery, sliced: bool = True
) -> of_ratings.Fairness | of_lists.ListFairness:
    """By each of the query's groupings; or, given none, by the live run's."""
    service.recorder.catch_up(project_id)
    with service.reading(project_id) as (connection, project):
        specs = query.group
        if not specs and project.live_run:
            specs = get_run(connection, project.live_run).specs
        if project.kind == "interactions":
            lost = project.lost_lists + service.recorder.lost(project.number)
            judge = of_lists.LogJudge(connection, replace(project, lost_lists=lost), specs)
            return of_lists.measure(judge, query, sliced)
        for name in query.model_dump(exclude={"group", "period"}, exclude_none=True, by_alias=True):
            raise invalid_field(name, "only a project of interactions has this filter")
        return of_ratings.measure(connection, project, specs, query.period)
