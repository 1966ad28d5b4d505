"""`Doctor`: asks a worker whether its credentials work."""

from temporalio import workflow

from moorage.model.messages import CHECK_UP, Diagnosis, DiagnoseTask
from moorage.workflows._temporal import call, find_route


@workflow.defn(name="Doctor")
class DoctorWorkflow:
    @workflow.run
    async def run(self, task: DiagnoseTask | None = None) -> Diagnosis:
        route = await find_route("")
        return await call(route, CHECK_UP, task or DiagnoseTask(), "Try the worker's credentials")
