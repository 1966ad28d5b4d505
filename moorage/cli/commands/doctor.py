"""`doctor`: is everything in place for a run?"""

from moorage.cli.console import Screen
from moorage.cli.exits import Exit
from moorage.cli.sessions import in_session
from moorage.cli.views.format import grid, text
from moorage.runtime.client.doctor import Check, diagnose, failed
from moorage.runtime.client.session import Session
from moorage.runtime.errors import Unavailable

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def doctor(clouds: tuple[str, ...], as_json: bool) -> Exit:
    screen = Screen(as_json)
    checks: list[Check] = []

    async def job(session: Session) -> Exit:
        checks.extend([check async for check in diagnose(session, clouds)])
        return Exit.DONE

    try:
        in_session(screen, job, attend=False)
    except Unavailable as error:
        checks.append(failed("temporal", error))
    well = all(check.state != "failed" for check in checks)
    rows = (
        [
            text(check.state, _STYLES[check.state]),
            text(check.name, "bold"),
            text("; ".join(filter(None, [check.message, check.advice]))),
        ]
        for check in checks
    )
    screen.result(grid(rows), {"outcome": "ok" if well else "failed", "checks": checks})
    return Exit.DONE if well else Exit.FAILED
