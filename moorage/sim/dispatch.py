"""Serves one call: routes it, injects faults, applies it and records it."""

import threading
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Literal

from moorage.sim.ledger import Call
from moorage.sim.rules import CallRule
from moorage.sim.wire import Action, Cloud, Refusal, Reply, Request
from moorage.sim.world import World

Moment = Literal["before", "after"]


@dataclass
class Hook:
    moment: Moment
    rule: CallRule
    callback: Callable[[Call], object]
    times: int


class Dispatcher:
    def __init__(self, world: World, clouds: Sequence[Cloud]) -> None:
        self.hooks: list[Hook] = []
        self.stopping = threading.Event()
        self._world = world
        self._clouds = clouds

    def answer(self, request: Request) -> Reply | None:
        """The reply to send, or None to drop the connection."""
        with self._world.locked():
            routes = ((cloud, cloud.route(request)) for cloud in self._clouds)
            cloud, action = next((route for route in routes if route[1]), (None, None))
        if cloud is None or action is None:
            message = f"The simulator does not serve {request.method} {request.path}."
            return Reply.json({"error": {"code": 501, "message": message}}, 501)
        return self._call(cloud, request, action)

    def _call(self, cloud: Cloud, request: Request, action: Action) -> Reply | None:
        world = self._world
        body = deepcopy(action.body)
        call = Call(
            world.clock.elapsed, action.name, action.place, action.target, action.write, body
        )
        self._run_hooks("before", call)
        with world.locked():
            world.records.calls.append(call)
            reply = self._attempt(cloud, request, action, call)
            if call.applied and world.faults.loses_reply(action):
                reply = None
            call.status = reply.status if reply else None
            applied, delay = call.applied, world.faults.delay(action)
        if applied:
            self._run_hooks("after", call)
        if delay:
            self.stopping.wait(delay)
        return reply

    def _attempt(self, cloud: Cloud, request: Request, action: Action, call: Call) -> Reply | None:
        faults = self._world.faults
        call.throttled = faults.throttles(action)
        if refusal := cloud.throttle(action) if call.throttled else faults.error(action):
            call.error = refusal.message
            return cloud.refuse(action, refusal)
        if lateness := faults.lateness(action):
            self._world.clock.after(lateness, lambda: _apply(cloud, action, call))
            return None
        reply = _apply(cloud, action, call)
        if call.applied and (refusal := faults.error_after(action)):
            call.error = refusal.message
            return cloud.refuse(action, refusal)
        answer = faults.maybe_stale(request, action, reply)
        call.stale = answer != reply
        return answer

    def _run_hooks(self, moment: Moment, call: Call) -> None:
        if not self.hooks:
            return
        with self._world.locked():
            due = [
                hook
                for hook in self.hooks
                if hook.moment == moment and hook.times > 0
                if hook.rule.matches(call.name, call.place, call.target)
            ]
            for hook in due:
                hook.times -= 1
        for hook in due:
            hook.callback(call)


def _apply(cloud: Cloud, action: Action, call: Call) -> Reply:
    try:
        reply = action.run()
    except Refusal as refusal:
        call.error = refusal.message
        return cloud.refuse(action, refusal)
    call.applied = True
    return reply
