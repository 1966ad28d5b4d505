"""What became of each candidate: for the report, and for the verdict."""

from moorage.decisions.verdict import Refusal
from moorage.model.base import Json, digest
from moorage.model.children import Refused, ResourceTask
from moorage.model.errors import ErrorInfo
from moorage.model.report import AttemptResult
from moorage.model.resource import Offering
from moorage.workflows._attempt import Contender
from moorage.workflows._temporal import now

_ATTEMPTS_SHOWN = 100
_THE_LIST_ITSELF = ""


class Tally:
    """It writes into the task, which is what a continue-as-new carries over."""

    def __init__(self, task: ResourceTask) -> None:
        self._row, self._refused = task.status, task.refused

    def listed(self, error: ErrorInfo | None) -> None:
        """The candidates were listed, or could not be."""
        self._refused.pop(_THE_LIST_ITSELF, None)
        if error:
            self._refused[_THE_LIST_ITSELF] = Refused(candidate={}, error=error)

    def refused(
        self,
        offering: Offering,
        error: ErrorInfo,
        *,
        crowded: bool = False,
        contender: Contender | None = None,
    ) -> bool:
        """False if this is no verdict yet, as our own racers or losers may have used the quota."""
        candidate = offering.ref.candidate
        earlier = self._refused.get(digest(candidate))
        final = error.class_ == "quota" and (not crowded or bool(earlier and earlier.final))
        self._refused[digest(candidate)] = Refused(candidate=candidate, error=error, final=final)
        attempt = AttemptResult(
            candidate=candidate, outcome=error.class_, message=error.message, advice=error.advice
        )
        self._log(attempt, contender)
        return final or error.class_ != "quota"

    def superseded(self, contender: Contender, error: str) -> None:
        candidate = contender.offering.ref.candidate
        self._log(
            AttemptResult(candidate=candidate, outcome="superseded", message=error), contender
        )

    def placed(self, candidate: Json, name: str, contender: Contender | None) -> None:
        self._log(AttemptResult(candidate=candidate, outcome="placed", name=name), contender)

    def last_fault(self, candidate: Json) -> ErrorInfo | None:
        refused = self._refused.get(digest(candidate))
        return refused.error if refused else None

    def refusals(self) -> list[Refusal]:
        return [(refused.candidate, refused.error) for refused in self._refused.values()]

    def _log(self, attempt: AttemptResult, contender: Contender | None) -> None:
        """A contender has one line, which later news of it replaces."""
        if not attempt.candidate:
            return
        attempts = self._row.attempts
        if contender:
            attempt.name, attempt.seconds = contender.offering.ref.name, now() - contender.began
            attempts = [earlier for earlier in attempts if earlier is not contender.attempt]
            contender.attempt = attempt
        self._row.attempts = [*attempts, attempt][-_ATTEMPTS_SHOWN:]
