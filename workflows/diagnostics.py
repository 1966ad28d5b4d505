"""`Doctor`: asks a worker whether its credentials work."""

from temporalio import workflow

from moorage.model.messages import CHECK_UP, Checkup, CheckupTask
from moorage.workflows._temporal import call, find_route


@workflow.defn(name="Doctor")
class DoctorWorkflow:
    @workflow.run
    async def run(self, task: CheckupTask | None = None) -> Checkup:
        route = await find_route("")
        return await call(route, CHECK_UP, task or CheckupTask(), "Try the worker's credentials")
