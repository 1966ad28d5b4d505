"""`doctor`: is everything in place for a run?"""

import json

from moorage.cli.console import Screen
from moorage.cli.exits import Exit
from moorage.cli.inputs import read_stack
from moorage.cli.options import Source
from moorage.cli.sessions import in_session
from moorage.cli.views.format import grid, text
from moorage.runtime.client.doctor import Check, diagnose, failed
from moorage.runtime.client.session import Session
from moorage.runtime.errors import Unavailable

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red"}


def doctor(source: Source, clouds: tuple[str, ...], as_json: bool) -> Exit:
    screen = Screen(as_json)
    document = read_stack(source, screen).document if source.files else None
    checks: list[Check] = []

    async def job(session: Session) -> Exit:
        checks.extend([check async for check in diagnose(session, clouds, document)])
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
        if not check.permissions
    )
    screen.result(grid(rows), {"outcome": "ok" if well else "failed", "checks": checks})
    for check in checks:
        if check.permissions and not as_json:  # Printed plainly, as wrapping would break the JSON.
            print(f"\n{check.message.capitalize()}:\n{json.dumps(check.permissions, indent=2)}")
    return Exit.DONE if well else Exit.FAILED
