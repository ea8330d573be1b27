"""Starting an experiment, reading it, and keeping an arm."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from equirec.report.lists.experiment_page import experiment_page
from equirec.service import experiments
from equirec.service.console.visit import PAGE_SIZE, Admin, Writer, go_to
from equirec.service.rows import Arm, NewExperiment
from equirec.service.store.runs import list_runs

router = APIRouter(prefix="/console/projects/{project}/experiments")


class _Form(BaseModel):
    control: str = Field(pattern=r"^\w+ (base|fair)$")
    challenger: str = Field(pattern=r"^\w+ (base|fair)$")
    share: float = Field(50, gt=0, lt=100)


@router.get("")
def show_experiments(visit: Writer) -> Response:
    with visit.reading() as (connection, project):
        project.require("events")
        runs = [run for run in list_runs(connection, project, PAGE_SIZE).data if run.has_model]
    choices = {
        f"{run.id} {variant}": f"{run.id[:8]}{' (live)' * run.live}: {variant} lists"
        for run in runs
        for variant in ("fair", "base")
    }
    found = experiments.describe_experiments(visit.service, visit.project_id)
    return visit.show("experiments", experiments=found, choices=choices)


@router.post("")
def start_experiment(visit: Admin) -> Response:
    with visit.keeping_refusal():
        form = visit.parse(_Form)
        arms = {
            name: Arm.model_validate(dict(zip(("run", "variant"), text.split(), strict=True)))
            for name, text in (("control", form.control), ("challenger", form.challenger))
        }
        new = NewExperiment(arms=arms, shares=[100 - form.share, form.share])
        started = experiments.start_experiment(visit.service, visit.project_id, new)
        return go_to(visit.url(f"/experiments/{started.id}"))
    return show_experiments(visit)


@router.get("/{experiment}")
def show_experiment(visit: Writer, experiment: str) -> Response:
    measured = experiments.measure_experiment(visit.service, visit.project_id, experiment)
    return visit.show("experiment", experiment=measured, page=experiment_page(dict(measured)))


@router.post("/{experiment}/stop")
def stop_experiment(visit: Admin, experiment: str) -> Response:
    with visit.keeping_refusal():
        keep = visit.fields.get("keep")
        experiments.stop_experiment(visit.service, visit.project_id, experiment, keep)
        return go_to(visit.url(f"/experiments/{experiment}"))
    return show_experiment(visit, experiment)
