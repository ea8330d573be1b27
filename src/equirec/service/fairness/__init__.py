"""Live fairness: what was served, judged by what users then did."""

from equirec.service.core import Service
from equirec.service.fairness import of_lists, of_ratings
from equirec.service.fairness.slices import Period
from equirec.service.store.runs import get_run


def measure(
    service: Service, project_id: str, specs: list[str], period: Period = "day"
) -> of_ratings.Fairness | of_lists.ListFairness:
    """By each of these groupings; or, given none, by the live run's."""
    with service.reading(project_id) as (connection, project):
        if not specs and project.live_run:
            specs = get_run(connection, project.live_run).specs
        kind = of_ratings if project.kind == "ratings" else of_lists
        return kind.measure(connection, project, specs, period)
