"""What became of each candidate: for the report, and for the verdict."""

from moorage.decisions.verdict import Refusal
from moorage.model.base import Json, digest
from moorage.model.children import Refused, ResourceTask
from moorage.model.errors import Fault
from moorage.model.report import Attempt
from moorage.model.resource import Option
from moorage.workflows._attempt import Contender
from moorage.workflows._temporal import now

_ATTEMPTS_SHOWN = 100
_THE_LIST_ITSELF = ""


class Tally:
    """It writes into the task, which is what a continue-as-new carries over."""

    def __init__(self, task: ResourceTask) -> None:
        self._row, self._refused = task.row, task.refused

    def listed(self, why: Fault | None) -> None:
        """The candidates were listed, or could not be."""
        self._refused.pop(_THE_LIST_ITSELF, None)
        if why:
            self._refused[_THE_LIST_ITSELF] = Refused(candidate={}, fault=why)

    def refused(
        self,
        option: Option,
        why: Fault,
        *,
        crowded: bool = False,
        contender: Contender | None = None,
    ) -> bool:
        """False if this is no verdict yet, as our own racers or losers may have used the quota."""
        candidate = option.handle.candidate
        earlier = self._refused.get(digest(candidate))
        final = why.class_ == "quota" and (not crowded or bool(earlier and earlier.final))
        self._refused[digest(candidate)] = Refused(candidate=candidate, fault=why, final=final)
        attempt = Attempt(
            candidate=candidate, outcome=why.class_, message=why.message, advice=why.advice
        )
        self._log(attempt, contender)
        return final or why.class_ != "quota"

    def superseded(self, contender: Contender, why: str) -> None:
        candidate = contender.option.handle.candidate
        self._log(Attempt(candidate=candidate, outcome="superseded", message=why), contender)

    def placed(self, candidate: Json, name: str, contender: Contender | None) -> None:
        self._log(Attempt(candidate=candidate, outcome="placed", name=name), contender)

    def last_fault(self, candidate: Json) -> Fault | None:
        refused = self._refused.get(digest(candidate))
        return refused.fault if refused else None

    def refusals(self) -> list[Refusal]:
        return [(refused.candidate, refused.fault) for refused in self._refused.values()]

    def _log(self, attempt: Attempt, contender: Contender | None) -> None:
        """A contender has one line, which later news of it replaces."""
        if not attempt.candidate:
            return
        attempts = self._row.attempts
        if contender:
            attempt.name, attempt.seconds = contender.option.handle.name, now() - contender.began
            attempts = [earlier for earlier in attempts if earlier is not contender.attempt]
            contender.attempt = attempt
        self._row.attempts = [*attempts, attempt][-_ATTEMPTS_SHOWN:]
