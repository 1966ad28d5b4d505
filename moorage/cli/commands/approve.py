"""`approve` and `cancel`."""

from typing import TYPE_CHECKING

from moorage.cli.console import Screen
from moorage.cli.exits import BadInput, Exit
from moorage.cli.inputs import check_name
from moorage.cli.sessions import in_session, report_of
from moorage.cli.views.plans import plan_view

if TYPE_CHECKING:
    from moorage.runtime.client.session import Session


def approve(stack: str, as_json: bool) -> Exit:
    check_name(stack)
    screen = Screen(as_json)

    async def job(session: "Session") -> Exit:
        from moorage.cli.follow import Follower, is_held

        report = await report_of(session, stack)
        runs = [run for run in await session.stacks.runs(stack) if run.handle.id == report.run]
        if not (runs and report.plan and is_held(report)):
            advice = f"`moorage status {stack}` shows how it stands"
            raise BadInput(f"no plan of `{stack}` is waiting for approval", advice)
        screen.tell(plan_view(report.plan))
        session.announce(stack)
        await runs[0].approve(report.plan)
        session.work_on(stack)
        follower = Follower(session, screen, runs[0], shows_plan=False, resume="Run its `up`")
        follower.answered.add(report.plan.digest)
        return await follower.follow()

    return in_session(screen, job)


def cancel(stack: str, as_json: bool) -> Exit:
    check_name(stack)
    screen = Screen(as_json)

    async def job(session: "Session") -> Exit:
        from moorage.cli.finish import Finisher
        from moorage.cli.follow import Follower
        from moorage.runtime.client.start import cancel_all

        session.announce(stack)
        runs = await session.open_runs(stack)
        await cancel_all(runs)
        if not runs:
            report = await report_of(session, stack)
            screen.note(f"`{stack}` has no run to cancel.")
        session.work_on(stack)
        for run in reversed(runs):
            report = await Follower(session, screen, run, yes=True, shows_plan=False).watch()
        finisher = Finisher(session, screen)
        report = await finisher.await_cleanup(report)
        finisher.present(report)
        return Exit.FAILED if finisher.is_stuck(report) else Exit.DONE

    return in_session(screen, job)
