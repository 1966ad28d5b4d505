"""A pool is drained before it is deleted."""

import asyncio

from tests.safety.draining.support import (
    GKE,
    both,
    machines,
    slow,
    warnings,
)
from tests.support.kubernetes import deployment
from tests.support.stacks import cluster, stack
from tests.support.temporal import histories
from tests.support.waiting import until
from tests.support.world import explain


@slow
@both
async def test_a_replaced_pool_hands_its_pods_over_within_their_budget(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=2))
    old = await site.joined(2)
    await site.serve(2)
    await site.budget("chat")
    at_delete, at_stop = [], []
    linked.sim.before(cloud.delete, lambda _: at_delete.extend(site.running()))

    def may_stop(pod):
        pods = site.pods().values()
        staying = [each for each in pods if "deletionTimestamp" not in each["metadata"]]
        at_stop.append(sum(each["status"]["phase"] == "Running" for each in staying))
        return True

    site.api.kubelet.may_stop = may_stop
    report = await linked.ready(cloud.stack(nodes=2, **cloud.other), yes=True)

    assert at_delete and not set(at_delete) & set(old)
    assert len(at_stop) >= 2 and min(at_stop) >= 1
    assert (machines(linked, cloud), warnings(report)) == ([2], "")


@slow
@both
async def test_a_blocked_drain_keeps_the_old_pool_until_the_budget_allows(linked, site, cloud):
    await linked.ready(cloud.stack(nodes=3))
    first, second, theirs = await site.joined(3)
    await site.guarded("db", first)
    await site.pod("training", second)
    site.cordon(theirs)
    changed = cloud.stack(nodes=3, timeout="5s", **cloud.other)

    cordons = site.cordons_from_now()
    report = await linked.up(changed, yes=True)

    assert await histories(linked.client, once_they_hold=b"to drain, for at most 5s")
    assert [first, second, theirs] in cordons
    error = report.resources["gpus"].error
    assert report.outcome == "failed", explain(report)
    for words in ("within 5s", f"{site.api.namespace}/db", "db-budget"):
        assert words in error.message
    assert "PodDisruptionBudget" in error.advice
    assert (machines(linked, cloud), linked.ledger.writes(cloud.delete)) == ([3, 3], [])
    assert (site.cordoned(), sorted(site.pods())) == ([theirs], ["db", "training"])

    site.relax("db")
    await linked.ready(cloud.stack(nodes=3, **cloud.other), yes=True)
    assert (machines(linked, cloud), site.pods()) == ([3], {})


async def test_a_dropped_pool_is_drained_of_all_that_kubectl_would_move(linked, site):
    await linked.ready(GKE.stack())
    (node,) = await site.joined(1)
    daemons = deployment("agent", tolerations=[{"operator": "Exists"}], nodeSelector={"use": "gpu"})
    del daemons["spec"]["replicas"]
    site.api.create("daemonsets", daemons | {"kind": "DaemonSet"})
    await asyncio.gather(
        site.pod("mirror", node, annotations={"kubernetes.io/config.mirror": "1"}),
        *(site.pod(name, node) for name in ("done", "bare")),
        until(lambda: len(site.running()) == 4),
    )
    site.api.patch("pods", "done/status", {"status": {"phase": "Succeeded"}})
    skipped = set(site.pods()) - {"bare"}
    at_delete = []
    linked.sim.before(GKE.delete, lambda _: at_delete.append((set(site.pods()), site.cordoned())))

    await linked.ready(stack(main=cluster()), yes=True)

    assert (at_delete, machines(linked, GKE)) == ([(skipped, [node])], [])


@slow
async def test_a_pod_that_tolerates_the_cordon_is_evicted_only_once(linked, site):
    await linked.ready(GKE.stack())
    await site.joined(1)
    await site.serve(1, [{"operator": "Exists"}])
    (first,) = site.pods()

    await linked.ready(stack(main=cluster()), yes=True)

    assert first not in site.pods()
    assert machines(linked, GKE) == []


@slow
async def test_a_pod_that_does_not_stop_keeps_a_dropped_pool_for_its_last_timeout(linked, site):
    await linked.ready(GKE.stack(timeout="6s"))
    await site.pod("slow", *await site.joined(1))
    site.api.kubelet.may_stop = lambda pod: False

    report = await linked.up(stack(main=cluster()), yes=True)

    message = report.resources["gpus"].error.message
    assert "within 6s" in message and "/slow` has not stopped" in message
    assert (machines(linked, GKE), site.cordoned()) == ([1], [])
