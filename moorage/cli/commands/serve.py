"""`serve`, `worker`, `gateway` and `sim`: commands that run until they are stopped."""

import asyncio
import contextlib
import os
import secrets
import shlex
import stat
import sys
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from moorage.cli.console import Screen
from moorage.cli.exits import BadInput, Exit
from moorage.cli.sessions import in_session
from moorage.model.ids import TASK_QUEUE
from moorage.runtime import memory, signals
from moorage.runtime.client.connect import cluster_settings
from moorage.runtime.gateway.profile import TOKEN_HEADER, read_profile, write_profile
from moorage.runtime.ports import HOST
from moorage.stackfile.fields import Duration

if TYPE_CHECKING:
    from moorage.runtime.client.session import Session


def serve(simulate: str | None, log_level: str) -> Exit:
    with contextlib.ExitStack() as held:
        if simulate is not None:
            from moorage.cli.simulation import prepare_serving, simulated

            prepare_serving(held.enter_context(simulated(simulate)), Screen())
        elif settings := cluster_settings(os.environ):
            raise BadInput(
                f"`serve` runs its own server, but Temporal is set to {settings['target_host']}",
                "use `moorage worker` for that one",
            )
        return _work(log_level, advertise=True)


def worker(health: tuple[str, int] | None, heartbeat: str | None, log_level: str) -> Exit:
    seconds = None if heartbeat is None else _heartbeat_seconds(heartbeat)
    return _work(log_level, advertise=False, health=health, heartbeat=seconds)


def gateway(folder: Path, temporal: str, pages: str, host: str, ports: tuple[int, int]) -> Exit:
    from moorage.runtime.gateway.compose import run_gateway

    def ready() -> None:
        Screen().note(
            f"The gateway to {temporal} is open. `moorage gateway --show` gives its token."
        )

    with contextlib.suppress(KeyboardInterrupt):
        signals.run(run_gateway(folder, temporal, pages, host, ports, ready))
    return Exit.DONE


def show_gateway(folder: Path) -> Exit:
    """The addresses are those that docker-compose.yml publishes."""
    if not (profile := read_profile(folder)):
        raise BadInput(f"no gateway has left a token in {folder}")
    ui, token = f"http://{HOST}:8233", profile[1]
    variable = f"TEMPORAL_GRPC_META_{TOKEN_HEADER.upper().replace('-', '_')}"
    _print_exports({"TEMPORAL_ADDRESS": f"{HOST}:7233", variable: token, "MOORAGE_UI_URL": ui})
    Screen().note(f"The web UI is at {ui}/?token={token}", "bold")
    return Exit.DONE


def sim(scenario: str, port: int) -> Exit:
    from moorage.cli.simulation import prepare_serving, read_scenario
    from moorage.sim import Simulator

    try:
        simulator = Simulator(read_scenario(scenario), port)
    except OSError as error:
        raise BadInput(f"cannot listen on port {port}: {error.strerror}") from None
    prepare_serving(simulator, Screen())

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
    memory.limit_fragmentation()
    screen = Screen()

    async def job(session: "Session") -> Exit:
        from moorage.runtime.worker.health import serving_health
        from moorage.runtime.worker.json_log import log_as_json
        from moorage.runtime.worker.serve import begin_serving, keep_serving

        log_as_json(log_level, session.registry.secrets)
        session.workers.heartbeat = heartbeat
        await begin_serving(session)
        memory.exempt_from_collection()
        async with contextlib.AsyncExitStack() as held:
            address = session.client.service_client.config.target_host
            if advertise:
                address = await held.enter_async_context(_advertised(session, screen))
            cloud = "a simulated cloud" if session.registry.simulated else "the real cloud"
            screen.note(f"Serving the task queue `{TASK_QUEUE}` at {address}, for {cloud}.")
            if health:
                held.enter_context(serving_health(session, *health))
            await keep_serving(session)
        return Exit.DONE

    with contextlib.suppress(KeyboardInterrupt):
        in_session(screen, job, attend=False, traced=False)
    screen.note("Stopped. Unfinished runs resume with the next worker.")
    return Exit.DONE


@contextlib.asynccontextmanager
async def _advertised(session: "Session", screen: Screen) -> AsyncIterator[str]:
    """Opens the gateway for the `temporal` CLI, and gives its address."""
    from moorage.runtime.gateway.embedded import displaying
    from moorage.runtime.gateway.rpc import serving_rpc, through

    assert session.server and session.ui
    token, ui = secrets.token_hex(24), session.ui
    async with serving_rpc(through(displaying(session.client)), token, HOST, 0) as port:
        address = f"{HOST}:{port}"
        profile = write_profile(session.server.folder, address, token)
        _print_exports({"TEMPORAL_ADDRESS": address, "TEMPORAL_CONFIG_FILE": str(profile)})
        if _is_logged():
            screen.note(f"The web UI is at {ui.address} and its link is in {ui.file}", "bold")
        else:
            screen.note(f"The web UI is at {ui.address}/?token={ui.token}", "bold")
        yield address


def _is_logged() -> bool:
    """Whether standard error goes to CI, a file, or a socket such as the journal's."""
    mode = os.fstat(sys.stderr.fileno()).st_mode
    return bool(os.environ.get("CI")) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode)


def _print_exports(variables: Mapping[str, str]) -> None:
    lines = (f"export {name}={shlex.quote(value)}" for name, value in variables.items())
    print("\n".join(lines), flush=True)
