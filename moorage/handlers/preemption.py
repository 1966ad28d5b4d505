"""The messages between a placement and the workflow that preempts for it."""

from temporalio import workflow

from moorage.model.preemption import DryRun, QuotaHold


class PreemptorHandlers:
    """The placement's side."""

    victims: list[str] = []
    preemption: DryRun | None = None

    @workflow.signal
    def victims_chosen(self, victims: list[str]) -> None:
        self.victims = victims

    @workflow.signal
    def quota_freed(self, preemption: DryRun) -> None:
        self.preemption = preemption


class QuotaHandlers:
    """The side of `Preempt`, and of `Restore`, which never holds quota."""

    _hold: QuotaHold | None = None
    _placed: bool | None = None
    """None until the preemptor has had its try, or has gone."""

    @workflow.signal
    def settled(self, placed: bool) -> None:
        self._placed = placed

    @workflow.query
    def hold(self) -> QuotaHold | None:
        return self._hold
