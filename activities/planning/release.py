"""Planning a pool that the stack file wants only until some Jobs end."""

from collections.abc import Mapping
from functools import partial

from moorage.activities.destroy.release import workloads_on
from moorage.activities.providers.registry import Registry
from moorage.activities.support.polling import with_retries
from moorage.decisions.destruction import EndOfJobs, authorize
from moorage.model.errors import CloudError, ErrorInfo
from moorage.model.graph import ResourceNode
from moorage.model.messages import ObservedState, Release
from moorage.model.plan import Step
from moorage.model.resource import Observation


async def plan_release(
    registry: Registry,
    node: ResourceNode,
    states: Mapping[str, ObservedState],
    step: Step,
    *,
    by_a_timer: bool,
) -> tuple[ObservedState, Step]:
    """Given the pool's usual state and step, those that hold now."""
    existing = states[node.key]
    done = [each for key in node.released_by if (each := states[key].with_jobs_done)]
    if existing.error or len(done) < len(node.released_by):
        names = " and ".join(f"`{key}`" for key in node.released_by)
        policy = f"it is deleted once the Jobs of {names} have ended"
        step.reason = "; ".join(filter(None, [step.reason, policy]))
        if by_a_timer and step.action == "create":  # Its stack file may have an older Job.
            step.needs_consent |= any(_may_have_ended(states[key]) for key in node.released_by)
        return existing, step
    if obstacle := await _obstacle(registry, existing, done):
        existing.warnings.append(f"it is not released yet, as {obstacle}")
        step.reason = "; ".join(filter(None, [step.reason, existing.warnings[-1]]))
        return existing, step

    pools = existing.working if existing.current else []
    ending = "; ".join(each.note for each in done)
    release = Release(pools=pools, manifests=[each.ref for each in done], reason=ending)
    step = Step(
        key=node.key,
        kind=node.kind,
        action="delete" if pools else "none",
        name=", ".join(ref.name for ref in pools) or None,
        reason=f"it is released, as {ending}. A changed Job gets it again",
        removes=pools,
    )
    leftovers = [*existing.leftovers, *existing.resumable]
    return ObservedState(release=release, leftovers=leftovers, gone=existing.gone), step


def _may_have_ended(manifest: ObservedState) -> bool:
    current = manifest.current
    return current is not None and (current.jobs is None or current.jobs.have_ended)


async def _obstacle(registry: Registry, existing: ObservedState, done: list[Observation]) -> str:
    """What the gate would say. It asks again, of each pool, just before the delete."""
    if existing.current is None:
        return ""
    pods: list[str] = []
    try:
        for pool in existing.working:
            pods += await with_retries(partial(workloads_on, registry, pool))
    except CloudError as error:
        return f"its pods cannot be checked: {error}"
    ruling = authorize(existing.current, None, [EndOfJobs([each.jobs for each in done], pods)])
    return ruling.message if isinstance(ruling, ErrorInfo) else ""
