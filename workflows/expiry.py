"""Writing a stack's expiry on its marks, which a busy cluster can put off for half an hour."""

from temporalio import workflow

from moorage.model.messages import MARK, Done, LabelTask
from moorage.workflows._temporal import call, find_route, linger_for


@workflow.defn(name="Expiry")
class ExpiryWorkflow:
    @workflow.run
    async def run(self, task: LabelTask) -> Done:
        return await call(await find_route(task.stack), MARK, task, "Write the expiry on the marks")


async def write_expiry(task: LabelTask) -> list[str]:
    """Gives warnings for the report."""
    writing = await workflow.start_child_workflow(
        ExpiryWorkflow.run,
        task,
        id=f"{task.stack}/expiry-{workflow.uuid4().hex[:6]}",
        parent_close_policy=workflow.ParentClosePolicy.ABANDON,
        memo={"stack": task.stack},
        static_summary="Write the expiry on the marks",
    )
    done = await linger_for(writing, "Until the marks are written")
    if done is None:
        return ["the new expiry goes on the last marks when the cloud allows, if a worker runs"]
    return [f"a mark still has its old expiry: {done.error.message}"] if done.error else []
