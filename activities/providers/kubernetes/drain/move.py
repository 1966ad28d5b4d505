"""The drain that ends a move by `keep`. It surges first, and may be postponed."""

from functools import partial

from moorage.activities.providers.kubernetes.drain.cordons import Cordons
from moorage.activities.providers.kubernetes.drain.drain import CLOCK, Drain
from moorage.activities.providers.kubernetes.drain.pods import name_of, pods_on
from moorage.activities.providers.kubernetes.drain.postponement import postponed_by, unreadable
from moorage.activities.providers.kubernetes.drain.surge import (
    CannotSurge,
    Surge,
    is_handed_over,
    replaced_by,
    serves,
    why_unready,
)
from moorage.activities.providers.kubernetes.objects import is_deleting
from moorage.activities.support.polling import Poller, duration
from moorage.model.base import Json
from moorage.model.errors import CloudError, ErrorInfo

_SURGE_CLOCK = "surge"
_SURGE_ADVICE = "Let the new pods run on the new pool, or raise the pool's `timeout`."


class Postponed(Exception):
    """A voluntary move must not go on now. The message is a phrase that follows "as"."""


class MoveDrain(Drain):
    def __init__(self, cordons: Cordons, poller: Poller, warnings: list[str]) -> None:
        super().__init__(cordons, poller, warnings)
        self._surge = Surge(self._cluster, self._pool)
        self._voluntary = False
        self._awaited = ""
        """What keeps the surge from being Ready."""
        self._out_of_time = False
        self._skipped: set[str] = set()
        """The pods that get no surge pod."""
        poller.restart(_SURGE_CLOCK)

    async def empty_step(self, *, voluntary: bool) -> bool:
        """As `empty`, but it returns after each pause, as either pool may lose machines."""
        self._voluntary = voluntary
        if voluntary and not self._chosen:  # A move that is postponed at once cordons nothing.
            nodes = await self._with_retries(self._cordons.nodes)
            self._check(await self._with_retries(partial(pods_on, self._cluster, nodes)))
        pods = await self._with_retries(partial(self._evict_from, None))
        if self._awaited:
            await self._await_surge()
            return False
        if pods:
            await self._pause(min(map(name_of, pods)))
        return self._is_fresh()

    async def finish(self, *, failed: bool) -> None:
        staying = set() if failed else self._being_removed
        self._warnings += await self._cordons.lift(but=staying, surged=True)

    def _check(self, pods: list[Json]) -> None:
        if self._voluntary and (cause := postponed_by(pods)):
            raise Postponed(cause)

    def _go_undrained(self, cause: ErrorInfo) -> None:
        if self._voluntary:
            raise Postponed(unreadable(cause.message))
        super()._go_undrained(cause)

    async def _evict_round(self, pods: list[Json]) -> None:
        self._check(pods)
        self._awaited = ""
        try:
            if await self._surge_step([pod for pod in pods if not is_deleting(pod)]):
                return
        except CloudError as error:  # It must not pass for an outage, which skips the budgets.
            if not self._out_of_time:
                self._awaited = str(error)
                return
        # Until the replaced pods have gone, a budget has room that is not for others to use.
        await super()._evict_round(list(filter(is_handed_over, pods)) or pods)

    async def _surge_step(self, pods: list[Json]) -> bool:
        """Take one step of the surge. False if it has nothing left to do."""
        new = await self._standing_in_for(pods)
        obstacles = [] if self._out_of_time else await self._start_missing(pods, new)
        obstacles += [
            f"the new pod for `{name}` {why_unready(pod)}"
            for name, pod in new.items()
            if not serves(pod)
        ]
        self._awaited = min(obstacles, default="")
        if new and not obstacles:
            # A ReplicaSet asks no budget before it deletes a pod, so they are asked here.
            self._refusals = await self._evict(pods, dry_run=True)
            if not self._refusals:
                for pod in new.values():
                    await self._surge.hand_over(pod)
        return bool(new or obstacles)

    async def _standing_in_for(self, pods: list[Json]) -> dict[str, Json]:
        """The surge pods by the names of their old pods, once any others are disposed of."""
        names = set(map(name_of, pods))
        new: dict[str, Json] = {}
        for pod in await self._surge.pods():
            old, has_failed = replaced_by(pod), pod["status"].get("phase") == "Failed"
            if has_failed or old in new or (self._out_of_time and not serves(pod)):
                await self._surge.withdraw(pod)
            elif old in names:
                new[old] = pod
            else:
                await self._surge.hand_over(pod)
        return new

    async def _start_missing(self, pods: list[Json], new: dict[str, Json]) -> list[str]:
        """Add to `new` a surge pod for each Ready pod that lacks one. Returns any refusals."""
        refusals = []
        for pod in pods:
            name = name_of(pod)
            if name in new or name in self._skipped or is_handed_over(pod) or not serves(pod):
                continue
            try:
                if started := await self._surge.start(pod):
                    new[name] = started
                else:
                    self._skipped.add(name)
            except CannotSurge as cause:
                self._skipped.add(name)
                self._warn(str(cause))
            except CloudError as error:
                refusals.append(f"the new pod for `{name}` cannot be made: {error}")
        return refusals

    async def _await_surge(self) -> None:
        self._poller.restart(CLOCK)  # The evictions get their full time afterwards.
        deadline = duration(self._limit)
        awaited = f"new pods for those on `{self._pool}`, for at most {deadline}: {self._awaited}"
        try:
            await self._poller.pause(_SURGE_CLOCK, awaited, self._limit)
        except CloudError:
            late = f"the new pods were not Ready within {deadline}: {self._awaited}"
            if self._voluntary:
                message = f"`{self._pool}` keeps its nodes, as {late}"
                raise CloudError("timeout", message, _SURGE_ADVICE) from None
            self._warn(f"the drain of `{self._pool}` went ahead, though {late}")
            self._out_of_time = True
