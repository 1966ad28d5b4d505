"""`serve`, `worker` and `sim`: commands that run until they are stopped."""

import asyncio
import contextlib
import os
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from moorage.cli.exits import BadInput, Exit
from moorage.cli.screen import Screen
from moorage.cli.sessions import in_session
from moorage.contracts.addresses import TASK_QUEUE
from moorage.runtime import signals
from moorage.runtime.locating import cluster_settings
from moorage.spec.fields import Duration

if TYPE_CHECKING:
    from moorage.runtime.session import Session


def serve(simulate: str | None, log_level: str) -> Exit:
    with contextlib.ExitStack() as held:
        if simulate is not None:
            from moorage.cli.simulation import simulated

            held.enter_context(simulated(simulate))
        elif settings := cluster_settings(os.environ):
            raise BadInput(
                f"`serve` runs its own server, but Temporal is set to {settings['target_host']}",
                "use `moorage worker` for that one",
            )
        return _work(log_level, advertise=True)


def worker(health: tuple[str, int] | None, heartbeat: str | None, log_level: str) -> Exit:
    seconds = None if heartbeat is None else _heartbeat_seconds(heartbeat)
    return _work(log_level, advertise=False, health=health, heartbeat=seconds)


def sim(scenario: str, port: int) -> Exit:
    from moorage.cli.simulation import read_scenario
    from moorage.sim import Simulator

    try:
        simulator = Simulator(read_scenario(scenario), port)
    except OSError as error:
        raise BadInput(f"cannot listen on port {port}: {error.strerror}") from None

    async def announce_and_wait() -> None:
        _print_exports(simulator.environment())
        Screen().note(f"The simulated cloud is at {simulator.url}. Ctrl-C stops it.")
        await asyncio.Event().wait()

    with simulator, contextlib.suppress(KeyboardInterrupt):
        signals.run(announce_and_wait())
    return Exit.DONE


def _heartbeat_seconds(given: str) -> float:
    with contextlib.suppress(ValidationError):
        if 1 <= (seconds := TypeAdapter[float](Duration).validate_python(given)) <= 120:
            return seconds
    raise BadInput(f"--heartbeat: `{given}` is not a duration from 1s to 2m")


def _work(
    log_level: str,
    *,
    advertise: bool,
    health: tuple[str, int] | None = None,
    heartbeat: float | None = None,
) -> Exit:
    screen = Screen()

    async def job(session: "Session") -> Exit:
        from moorage.runtime.health import serving_health
        from moorage.runtime.journal import log_as_json
        from moorage.runtime.serving import begin_serving, keep_serving

        log_as_json(log_level, session.registry.secrets)
        session.crew.heartbeat = heartbeat
        begin_serving(session)
        address = session.client.service_client.config.target_host
        if advertise and session.server:
            _print_exports({"TEMPORAL_ADDRESS": address})
            screen.note(f"The web UI is at {session.server.ui}", "bold")
        cloud = "a simulated cloud" if session.registry.simulated else "the real cloud"
        screen.note(f"Serving the task queue `{TASK_QUEUE}` at {address}, for {cloud}.")
        with serving_health(session, *health) if health else contextlib.nullcontext():
            await keep_serving(session)

    with contextlib.suppress(KeyboardInterrupt):
        in_session(screen, job, attend=False, traced=False)
    screen.note("Stopped. Unfinished runs resume with the next worker.")
    return Exit.DONE


def _print_exports(variables: Mapping[str, str]) -> None:
    lines = (f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    print("\n".join(lines), flush=True)
