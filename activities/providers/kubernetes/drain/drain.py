"""Moving the pods off a pool's nodes before the nodes go. Nothing here removes a machine."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import TypeVar

from moorage.activities.providers.capabilities import Machine, Surplus
from moorage.activities.providers.kubernetes.drain.cordons import (
    PATIENCE,
    TRIES,
    Cordons,
    is_cordoned,
    is_ours,
)
from moorage.activities.providers.kubernetes.drain.pods import (
    budget_over,
    gpus_used,
    name_of,
    pods_on,
    tolerates_cordon,
)
from moorage.activities.providers.kubernetes.errors import NoApiServer, OverBudget
from moorage.activities.providers.kubernetes.objects import holds, is_deleting
from moorage.activities.support.polling import Poller, duration
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo

T = TypeVar("T")

LONGEST_DRAIN = 15 * 60
CLOCK = "drain"
_BUDGET_ADVICE = (
    "Give the pod's replacement somewhere to run, or relax its PodDisruptionBudget, "
    "and run `moorage up` again."
)
_POD_ADVICE = "Let the pod end, or delete it yourself, and run `moorage up` again."


class Undrainable(Exception):
    """There is no API server to drain through. Any warning has been given."""


class Drain:
    """One activity's drain of one pool. Its steps are safe to repeat, or raise `Undrainable`."""

    def __init__(self, cordons: Cordons, poller: Poller, warnings: list[str]) -> None:
        self._cordons, self._cluster, self._pool = cordons, cordons.cluster, cordons.pool.name
        self._poller, self._warnings = poller, warnings
        self._limit = min(poller.timeout, LONGEST_DRAIN)
        self._undrainable = False
        self._chosen: set[str] = set()
        self._being_removed: set[str] = set()
        self._initial_pods: dict[str, set[str]] = {}
        """The uids of the pods that each node had when it was first read."""
        self._refusals: dict[str, CloudError] = {}
        """Why each pod could not be evicted at the last try."""
        self._begun = self._waited = False
        poller.restart(CLOCK)  # Time lost to a killed worker does not count against the drain.

    async def choose(self, surpluses: list[Surplus]) -> list[Machine]:
        """Choose the machines to remove.

        Nodes that are already cordoned by moorage come first, so that a retry drains no extra ones.
        Then come those whose loss disrupts least.
        """
        nodes = await self._with_retries(self._cordons.nodes)
        pods = await self._with_retries(partial(pods_on, self._cluster, nodes))
        by_machine = {_machine_of(node): node for node in nodes}

        def cost(machine: Machine) -> tuple[bool, bool, bool, int, int, bool, str]:
            if (node := by_machine.get(machine.id)) is None:
                return True, machine.running, False, 0, 0, False, machine.id
            node_pods = [pod for pod in pods if pod["spec"]["nodeName"] == name_of(node)]
            state = not is_ours(node), machine.running, holds(node, "Ready")
            load = sum(map(gpus_used, node_pods)), len(node_pods)
            return *state, *load, not is_cordoned(node), machine.id

        return [m for each in surpluses for m in sorted(each.machines, key=cost)[: each.count]]

    async def empty(self, machines: Collection[Machine] | None = None) -> bool:
        """Cordon and empty these machines' nodes, or all nodes.

        Returns False if it had to wait, as the caller's observation is then stale. Raises `timeout`
        at the deadline.
        """
        ids = None if machines is None else {machine.id for machine in machines}
        while pods := await self._with_retries(partial(self._evict_from, ids)):
            await self._pause(min(map(name_of, pods)))
        return self._is_fresh()

    async def leave_choice_to_cloud(self, refusal: CloudError, advice: str) -> None:
        """Let the cloud pick the machines to remove. Raises if it could pick a protected pod's."""
        nodes = await self._with_retries(self._cordons.nodes)
        if protected := await budget_over(self._cluster, await pods_on(self._cluster, nodes)):
            pod, budget = protected
            message = (
                f"`{self._pool}` keeps its nodes, as the cloud could take the one with `{pod}`, "
                f"which the PodDisruptionBudget `{budget}` protects: {refusal}"
            )
            raise CloudError("denied", message, advice) from refusal
        self._warn(f"the cloud chose which nodes of `{self._pool}` went, drained or not: {advice}")

    def give_up_nodes(self) -> None:
        """The cloud has been asked to remove the chosen nodes, so they stay cordoned."""
        self._being_removed |= self._chosen

    async def finish(self, *, failed: bool) -> None:
        """Uncordon the nodes that stay. After a failure any node may stay, so uncordon all."""
        self._warnings += await self._cordons.lift(but=set() if failed else self._being_removed)

    def _is_fresh(self) -> bool:
        """Whether there has been no pause since this was last asked."""
        waited, self._waited = self._waited, False
        if not waited:
            self._poller.restart(CLOCK)
        return not waited

    def _warn(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.append(warning)

    async def _evict_from(self, ids: set[str] | None) -> list[Json]:
        """Evict once, and return the pods found.

        Nodes are listed again, as more may have joined.
        """
        nodes = [
            node for node in await self._cordons.nodes() if ids is None or _machine_of(node) in ids
        ]
        self._chosen = set(map(name_of, nodes))
        await self._cordons.put(nodes)
        pods = self._without_rescheduled(nodes, await pods_on(self._cluster, nodes))
        await self._evict_round(pods)
        return pods

    async def _evict_round(self, pods: list[Json]) -> None:
        staying = [pod for pod in pods if not is_deleting(pod)]
        if not self._begun:
            # Dry-run first, so that a drain that is blocked from the start evicts no working pod.
            self._refusals = await self._evict(staying, dry_run=True)
            self._begun = not self._refusals
        if self._begun:
            self._refusals = await self._evict(staying)
        else:
            await self._evict([pod for pod in staying if not holds(pod, "Ready")])

    def _without_rescheduled(self, nodes: list[Json], pods: list[Json]) -> list[Json]:
        """A pod that tolerates the cordon may be put back for ever, so it is evicted only once."""
        for name in set(map(name_of, nodes)) - self._initial_pods.keys():
            node_pods = (pod for pod in pods if pod["spec"]["nodeName"] == name)
            self._initial_pods[name] = {pod["metadata"]["uid"] for pod in node_pods}
        return [
            pod
            for pod in pods
            if pod["metadata"]["uid"] in self._initial_pods[pod["spec"]["nodeName"]]
            or not tolerates_cordon(pod)
        ]

    async def _evict(self, pods: list[Json], *, dry_run: bool = False) -> dict[str, CloudError]:
        refusals: dict[str, CloudError] = {}
        for pod in pods:  # In turn, as evictions under one budget would conflict.
            try:
                await self._cluster.evict(pod, dry_run=dry_run)
            except CloudError as error:
                if error.info.class_ in ("denied", "transient"):
                    self._refusals |= refusals
                    raise
                refusals[name_of(pod)] = error
        return refusals

    async def _with_retries(self, call: Callable[[], Awaitable[T]]) -> T:
        """Retry a call. Once an eviction has been refused, an outage no longer skips the drain."""
        began, failures = time.monotonic(), 0
        while not self._undrainable:
            # This call goes to the cloud, so its errors do not mean that the API server is down.
            retried = ("throttled", "conflict", "transient", "internal")
            try:
                await self._cluster.api_server()
                retried = ("throttled", "conflict", "invalid", "quota")
                return await call()
            except NoApiServer:
                break
            except CloudError as error:
                cause, failures = error.info, failures + 1
                if self._refusals or cause.class_ in retried:
                    await self._pause(None, error)
                    began, failures = time.monotonic(), 0
                elif failures < TRIES and time.monotonic() - began < PATIENCE:
                    await asyncio.sleep(0.5 * failures)
                else:
                    self._go_undrained(cause)
                    break
        self._undrainable = True
        raise Undrainable

    def _go_undrained(self, cause: ErrorInfo) -> None:
        advice = f" ({cause.advice})" if cause.advice else ""
        self._warn(f"`{self._pool}` was not drained: {cause.message}{advice}")

    async def _pause(self, pod: str | None, error: CloudError | None = None) -> None:
        obstacle, advice = f"`{pod}` has not stopped", _POD_ADVICE
        if self._refusals:
            pod, error = min(self._refusals.items(), key=lambda each: each[0])
            obstacle = f"`{pod}` cannot be evicted: {error}"
            advice = _BUDGET_ADVICE if isinstance(error, OverBudget) else _POD_ADVICE
        elif error:
            obstacle, advice = str(error), error.info.advice or "Run `moorage up` again."
        deadline, self._waited = duration(self._limit), True
        awaited = f"`{self._pool}` to drain, for at most {deadline}: {obstacle}"
        try:
            await self._poller.pause(CLOCK, awaited, self._limit)
        except CloudError:
            message = f"`{self._pool}` did not drain within {deadline}, and keeps its nodes"
            raise CloudError("timeout", f"{message}: {obstacle}", advice) from None


def _machine_of(node: Json) -> str:
    return str(node["spec"].get("providerID", "")).rpartition("/")[2]
