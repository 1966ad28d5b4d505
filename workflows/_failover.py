"""Moving a new host, such as a cluster, to where what lives in it can get capacity.

Each host that is built stays until the question is settled, so a long wait goes round the hosts
without rebuilding any. Then all but one are doomed.
"""

import asyncio

from temporalio import workflow

from moorage.decisions.backoff import cycle_pause, history_used, rationed
from moorage.decisions.statuses import settle_row
from moorage.decisions.verdict import verdict
from moorage.model.errors import INCURABLE, SHORTAGES, Fault
from moorage.model.report import Row
from moorage.model.resource import Seen
from moorage.model.state import Post, Thing
from moorage.workflows._apply import Rollout, Site
from moorage.workflows._temporal import despite_cancel, now, post


class Relocation:
    def __init__(self, rollout: Rollout, host: str) -> None:
        self._rollout, self._host, self._nodes = rollout, host, rollout.nodes
        self._descendants = rollout.descendants(host)
        self._tenants = [key for key in self._descendants if self._nodes[key].parent == host]
        self._sites = [rollout.home]
        self._barren: dict[str, Fault] = {}
        """Why no further host could be built."""
        self._decided = False

    @classmethod
    def for_new_hosts(cls, rollout: Rollout) -> list["Relocation"]:
        """Only a host with nothing in it may move: a new one, or one that was still moving."""
        hosts = dict.fromkeys(node.parent for node in rollout.nodes.values() if node.parent)
        moves = [cls(rollout, host) for host in hosts]
        moves = [move for move in moves if move._is_possible()]
        for move in moves:
            rollout.impatient.update(move._tenants)
        return moves

    async def run(self) -> None:
        home = self._rollout.home
        await workflow.wait_condition(lambda: home.results.keys() >= {*self._descendants})
        if not self._is_stranded(home):
            return
        staking = asyncio.create_task(self._stake_claim())
        try:
            await self._commit(await self._search())
        except asyncio.CancelledError:
            self._rollout.run.report.resources[self._host] = self._best().results[self._host].row
            if any(map(self._holds_gpus, self._sites)):
                await despite_cancel(staking)
            raise
        finally:
            staking.cancel()
        inside = {self._host, *self._tenants}
        again = [
            key
            for key in self._descendants
            if key not in inside and key in home.results and home.results[key].row.error is None
        ]
        await self._rollout.settle(again, home)

    def withdraw_verdicts(self) -> None:
        """After a cancel: one region's lack of capacity is no verdict while others are untried."""
        for key in [] if self._decided else self._tenants:
            if (row := self._rollout.run.report.resources[key]).state == "no_capacity":
                row.state, row.error = "cancelled", None

    def _is_possible(self) -> bool:
        steps = self._rollout.steps
        new = all(steps[key].action == "create" for key in [self._host, *self._tenants])
        findings = self._rollout.home.findings
        bare = findings[self._host].movable and not any(findings[k].current for k in self._tenants)
        needs_machines = any(self._nodes[key].gpus for key in self._tenants)
        return (new or bare) and needs_machines and len(self._regions()) > 1

    def _regions(self) -> list[str]:
        """The host's regions in which every tenant has a candidate."""
        limits = [self._nodes[key].regions for key in self._tenants]
        regions = dict.fromkeys(self._nodes[self._host].regions or [])
        first = next(iter(regions), None)
        return [r for r in regions if r == first or all(x is None or r in x for x in limits)]

    async def _search(self) -> Site:
        began = min(self._rollout.home.results[key].row.started or now() for key in self._tenants)
        wait = max(self._nodes[key].strategy.wait for key in self._tenants)
        if await self._go_further():
            return self._best()
        if any(self._nodes[key].preempt for key in self._tenants):
            self._rollout.may_preempt.update(self._tenants)
            settled = await self._go_round()
            self._rollout.may_preempt.difference_update(self._tenants)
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
        if not regions or any(why.class_ in INCURABLE for why in self._barren.values()):
            return None
        home = self._rollout.home
        site = Site(dict(home.results), provisional=True, regions={self._host: regions})
        for key in self._tenants:
            del site.results[key]
        await self._show_waiting(f"{self._host} to be ready in another region")
        await self._rollout.settle([self._host], site)
        why = site.results[self._host].row.error
        self._barren = {", ".join(regions): why} if why else {}
        if why:
            return None
        self._sites.append(site)
        return site

    def _region_of(self, site: Site) -> str:
        host = site.results[self._host]
        return host.region or host.row.outputs.get("region", "")

    async def _fill(self, site: Site) -> None:
        missing = [key for key in self._tenants if not self._is_ready(key, site)]
        await self._rollout.settle(missing, site)

    def _is_ready(self, key: str, site: Site) -> bool:
        return key in site.results and site.results[key].row.state == "ready"

    def _is_stranded(self, site: Site) -> bool:
        """A tenant lacks capacity there, and nothing is wrong that would follow it elsewhere."""
        rows = [site.results[key].row for key in self._tenants]
        if any(row.error and row.error.class_ in INCURABLE for row in rows):
            return False
        return any(
            row.error and any(attempt.outcome in SHORTAGES for attempt in row.attempts)
            for row in rows
        )

    def _holds_gpus(self, site: Site) -> bool:
        return any(seen.handle.gpus for seen in _standing(site, self._tenants))

    def _best(self) -> Site:
        """The first in order of preference, unless another is whole or holds GPUs."""

        def merit(site: Site) -> tuple[bool, bool]:
            return all(self._is_ready(key, site) for key in self._tenants), self._holds_gpus(site)

        return max(self._sites, key=merit)

    async def _stake_claim(self) -> None:
        """GPUs settle where the host stays, so a cancel must not take them as provisional."""
        await workflow.wait_condition(lambda: any(map(self._holds_gpus, self._sites)))
        chosen = next(filter(self._holds_gpus, self._sites))
        chosen.provisional = False
        await post(self._rollout.run.stack, Post(things=self._fates(chosen)))

    def _fates(self, chosen: Site) -> list[Thing]:
        """They go in one post, so that no crash can leave both hosts, or neither."""
        return [
            Thing(handle=seen.handle, role="current" if site is chosen else "doomed")
            for site in self._sites
            for seen in _standing(site, [self._host, *self._tenants])
        ]

    async def _commit(self, chosen: Site) -> None:
        home, inside = self._rollout.home, [self._host, *self._tenants]
        things, self._decided = self._fates(chosen), True
        rows = {key: self._final_row(key, chosen) for key in inside}
        for key in inside:
            home.results[key] = chosen.results[key]
            home.findings[key] = chosen.findings.get(key, home.findings[key])
        self._rollout.run.report.resources.update(rows)
        await post(self._rollout.run.stack, Post(things=things, rows=rows))

    def _final_row(self, key: str, chosen: Site) -> Row:
        row = chosen.results[key].row
        if key == self._host:
            return row
        row.attempts = self._rollout.attempts.get(key, [])
        regions = [self._region_of(site) for site in self._sites]
        if row.error:
            whys = [site.results[key].row.error for site in self._sites]
            failures = {r: why for r, why in zip(regions, whys, strict=True) if why} | self._barren
            why = verdict([({"region": region}, why) for region, why in failures.items()])
            settle_row(row, None, why, now())
        elif chosen is not self._sites[0] and row.state == "ready":
            region = self._region_of(chosen)
            row.warnings.append(f"placed in {region}, as {regions[0]} had no capacity")
        return row

    async def _show_waiting(self, waiting_for: str, until: float | None = None) -> None:
        rows = self._rollout.run.report.resources
        for key in self._tenants:
            if rows[key].error:
                waiting = {"state": "waiting", "waiting_for": waiting_for, "waits_until": until}
                row = rows[key].model_copy(update={**waiting, "error": None, "finished": None})
                await self._rollout.run.show(key, row)


def _history_used() -> float:
    info = workflow.info()
    return history_used(info.get_current_history_length(), info.get_current_history_size())


def _standing(site: Site, keys: list[str]) -> list[Seen]:
    results = (site.results.get(key) for key in keys)
    return [result.seen for result in results if result and result.seen]
