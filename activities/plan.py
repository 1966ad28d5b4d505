"""The activities that observe a stack and plan its changes."""

from temporalio import activity

from moorage.activities.planning.inspector import Inspector
from moorage.activities.planning.mover import Mover
from moorage.activities.planning.planner import Planner
from moorage.activities.pricing import add_price
from moorage.activities.providers.desired import desired_from
from moorage.activities.providers.kubernetes.drain.cordons import lift_leftover_cordons
from moorage.activities.support.context import context
from moorage.decisions.plan import plan_step
from moorage.model.keep import KeepStep
from moorage.model.messages import Inspection, InspectTask, PlanResult, PlanTask


@activity.defn(name="survey")  # The name of its span, which dashboards may rely on.
async def make_plan(task: PlanTask) -> PlanResult:
    registry, store = context().registry, context().store
    record = task.record or await store.read(task.graph.stack)
    planned = await Planner(registry, store, task, record).run()
    if task.record and not (task.options.down or planned.off_record or planned.error):
        planned.plan.warnings += await lift_leftover_cordons(registry, store, record)
    return planned


@activity.defn
async def inspect_again(task: InspectTask) -> Inspection:
    """For a resource whose inputs have become known, or have changed, since the plan."""
    resource, earlier = task.resource, task.earlier
    current = [earlier.current.ref] if earlier.current else []
    step: KeepStep = "heal" if earlier.action.move == "heal" else "try_return"
    steps = {resource.node.key: step} if earlier.action.move else {}
    deleting_first = steps if earlier.action.deletes_first else {}
    inspector = Inspector(
        context().registry,
        resource.stack,
        resource.identity,
        known=[*current, *earlier.resumable, *earlier.others],
        recorded={ref.address for ref in current},
        pending_deletion={ref.id for ref in earlier.leftovers},
        given_up={ref.address for ref in earlier.moved_from},
        mover=Mover(context().registry, steps, deleting_first=deleting_first),
    )
    existing = await inspector.inspect(resource.node, resource, replace=task.replace)
    if observed := existing.current:
        desired = desired_from(resource, inspector.registry.secrets, observed.ref.kind)
        await add_price(inspector.registry, desired.spec, observed)
    return Inspection(existing=existing, step=plan_step(resource.node, existing))
