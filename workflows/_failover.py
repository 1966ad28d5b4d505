"""Moving a new host, such as a cluster, to where what lives in it can get capacity.

Each host that is built stays until the question is settled, so a long wait goes round the hosts
without rebuilding any. Then all but one are doomed.
"""

import asyncio

from temporalio import workflow

from moorage.decisions.backoff import cycle_pause, history_used, rationed
from moorage.decisions.statuses import finish_status
from moorage.decisions.verdict import verdict
from moorage.model.errors import TERMINAL, CAPACITY_ERRORS, ErrorInfo
from moorage.model.report import ResourceStatus
from moorage.model.resource import Observation
from moorage.model.state import StateUpdate, TrackedResource
from moorage.workflows._apply import Rollout, Site
from moorage.workflows._temporal import despite_cancel, now, post


class Relocation:
    def __init__(self, rollout: Rollout, host: str) -> None:
        self._rollout, self._host, self._nodes = rollout, host, rollout.nodes
        self._descendants = rollout.descendants(host)
        self._working_children = [
            key for key in self._descendants if self._nodes[key].parent == host
        ]
        self._sites = [rollout.known_ref]
        self._barren: dict[str, ErrorInfo] = {}
        """Why no further host could be built."""
        self._decided = False

    @classmethod
    def for_new_hosts(cls, rollout: Rollout) -> list["Relocation"]:
        """Only a host with nothing in it may move: a new one, or one that was still moving."""
        hosts = dict.fromkeys(node.parent for node in rollout.nodes.values() if node.parent)
        moves = [cls(rollout, host) for host in hosts]
        moves = [move for move in moves if move._is_possible()]
        for move in moves:
            rollout.impatient.update(move._working_children)
        return moves

    async def run(self) -> None:
        known_ref = self._rollout.known_ref
        await workflow.wait_condition(lambda: known_ref.results.keys() >= {*self._descendants})
        if not self._is_stranded(known_ref):
            return
        staking = asyncio.create_task(self._stake_claim())
        try:
            await self._commit(await self._search())
        except asyncio.CancelledError:
            self._rollout.run.report.resources[self._host] = self._best().results[self._host].status
            if any(map(self._holds_gpus, self._sites)):
                await despite_cancel(staking)
            raise
        finally:
            staking.cancel()
        inside = {self._host, *self._working_children}
        again = [
            key
            for key in self._descendants
            if key not in inside
            and key in known_ref.results
            and known_ref.results[key].status.error is None
        ]
        await self._rollout.settle(again, known_ref)

    def withdraw_verdicts(self) -> None:
        """After a cancel: one region's lack of capacity is no verdict while others are untried."""
        for key in [] if self._decided else self._working_children:
            if (status := self._rollout.run.report.resources[key]).state == "no_capacity":
                status.state, status.error = "cancelled", None

    def _is_possible(self) -> bool:
        steps = self._rollout.steps
        new = all(steps[key].action == "create" for key in [self._host, *self._working_children])
        observed_states = self._rollout.known_ref.observed_states
        bare = observed_states[self._host].movable and not any(
            observed_states[k].current for k in self._working_children
        )
        needs_machines = any(self._nodes[key].gpus for key in self._working_children)
        return (new or bare) and needs_machines and len(self._regions()) > 1

    def _regions(self) -> list[str]:
        """The host's regions in which every tenant has a candidate."""
        limits = [self._nodes[key].regions for key in self._working_children]
        regions = dict.fromkeys(self._nodes[self._host].regions or [])
        first = next(iter(regions), None)
        return [r for r in regions if r == first or all(x is None or r in x for x in limits)]

    async def _search(self) -> Site:
        began = min(
            self._rollout.known_ref.results[key].status.started or now()
            for key in self._working_children
        )
        wait = max(self._nodes[key].strategy.wait for key in self._working_children)
        if await self._go_further():
            return self._best()
        if any(self._nodes[key].preempt for key in self._working_children):
            self._rollout.may_preempt.update(self._working_children)
            settled = await self._go_round()
            self._rollout.may_preempt.difference_update(self._working_children)
            if settled:
                return self._best()
        used = _history_used()
        while (left := began + wait - now()) > 0:
            await self._show_waiting("capacity to come back", until=began + wait)
            # These rounds are in the run's own history, and a run cannot continue as new.
            cost, used = _history_used() - used, _history_used()
            pause = rationed(cycle_pause(now() - began), left=left, used=used, cost=cost)
            await workflow.sleep(pause, summary="Until the next round")
            if await self._go_round() or await self._go_further():
                break
        return self._best()

    async def _go_further(self) -> bool:
        """Try the regions that have no host yet. True once one needs no more tries."""
        while not any(map(self._holds_gpus, self._sites)) and (site := await self._build_next()):
            await self._fill(site)
            if not self._is_stranded(site):
                return True
        return False

    async def _go_round(self) -> bool:
        """Try each host that is still in question. True once one needs no more tries."""
        for site in self._sites:
            if self._holds_gpus(site) or not any(map(self._holds_gpus, self._sites)):
                await self._fill(site)
                if not self._is_stranded(site):
                    return True
        return False

    async def _build_next(self) -> Site | None:
        built = [self._region_of(site) for site in self._sites]
        regions = [region for region in self._regions() if region not in built]
        if not regions or any(error.class_ in TERMINAL for error in self._barren.values()):
            return None
        known_ref = self._rollout.known_ref
        site = Site(dict(known_ref.results), provisional=True, regions={self._host: regions})
        for key in self._working_children:
            del site.results[key]
        await self._show_waiting(f"{self._host} to be ready in another region")
        await self._rollout.settle([self._host], site)
        error = site.results[self._host].status.error
        self._barren = {", ".join(regions): error} if error else {}
        if error:
            return None
        self._sites.append(site)
        return site

    def _region_of(self, site: Site) -> str:
        host = site.results[self._host]
        return host.region or host.status.outputs.get("region", "")

    async def _fill(self, site: Site) -> None:
        missing = [key for key in self._working_children if not self._is_ready(key, site)]
        await self._rollout.settle(missing, site)

    def _is_ready(self, key: str, site: Site) -> bool:
        return key in site.results and site.results[key].status.state == "ready"

    def _is_stranded(self, site: Site) -> bool:
        """A tenant lacks capacity there, and nothing is wrong that would follow it elsewhere."""
        statuses = [site.results[key].status for key in self._working_children]
        if any(status.error and status.error.class_ in TERMINAL for status in statuses):
            return False
        return any(
            status.error and any(attempt.outcome in CAPACITY_ERRORS for attempt in status.attempts)
            for status in statuses
        )

    def _holds_gpus(self, site: Site) -> bool:
        return any(observed.ref.gpus for observed in _standing(site, self._working_children))

    def _best(self) -> Site:
        """The first in order of preference, unless another is whole or holds GPUs."""

        def merit(site: Site) -> tuple[bool, bool]:
            return all(
                self._is_ready(key, site) for key in self._working_children
            ), self._holds_gpus(site)

        return max(self._sites, key=merit)

    async def _stake_claim(self) -> None:
        """GPUs settle where the host stays, so a cancel must not take them as provisional."""
        await workflow.wait_condition(lambda: any(map(self._holds_gpus, self._sites)))
        chosen = next(filter(self._holds_gpus, self._sites))
        chosen.provisional = False
        await post(self._rollout.run.stack, StateUpdate(resources=self._fates(chosen)))

    def _fates(self, chosen: Site) -> list[TrackedResource]:
        """They go in one post, so that no crash can leave both hosts, or neither."""
        return [
            TrackedResource(
                ref=observed.ref, role="current" if site is chosen else "pending_deletion"
            )
            for site in self._sites
            for observed in _standing(site, [self._host, *self._working_children])
        ]

    async def _commit(self, chosen: Site) -> None:
        known_ref, inside = self._rollout.known_ref, [self._host, *self._working_children]
        resources, self._decided = self._fates(chosen), True
        statuses = {key: self._final_row(key, chosen) for key in inside}
        for key in inside:
            known_ref.results[key] = chosen.results[key]
            known_ref.observed_states[key] = chosen.observed_states.get(
                key, known_ref.observed_states[key]
            )
        self._rollout.run.report.resources.update(statuses)
        await post(self._rollout.run.stack, StateUpdate(resources=resources, statuses=statuses))

    def _final_row(self, key: str, chosen: Site) -> ResourceStatus:
        status = chosen.results[key].status
        if key == self._host:
            return status
        status.attempts = self._rollout.attempts.get(key, [])
        regions = [self._region_of(site) for site in self._sites]
        if status.error:
            errors = [site.results[key].status.error for site in self._sites]
            failures = {
                r: error for r, error in zip(regions, errors, strict=True) if error
            } | self._barren
            error = verdict([({"region": region}, error) for region, error in failures.items()])
            finish_status(status, None, error, now())
        elif chosen is not self._sites[0] and status.state == "ready":
            region = self._region_of(chosen)
            status.warnings.append(f"placed in {region}, as {regions[0]} had no capacity")
        return status

    async def _show_waiting(self, waiting_for: str, until: float | None = None) -> None:
        statuses = self._rollout.run.report.resources
        for key in self._working_children:
            if statuses[key].error:
                waiting = {"state": "waiting", "waiting_for": waiting_for, "waits_until": until}
                status = statuses[key].model_copy(
                    update={**waiting, "error": None, "finished": None}
                )
                await self._rollout.run.show(key, status)


def _history_used() -> float:
    info = workflow.info()
    return history_used(info.get_current_history_length(), info.get_current_history_size())


def _standing(site: Site, keys: list[str]) -> list[Observation]:
    results = (site.results.get(key) for key in keys)
    return [result.observed for result in results if result and result.observed]
