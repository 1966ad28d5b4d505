"""What became of each candidate in a placement: for the report, and for the verdict."""

from moorage.decisions.verdict import verdict, warnings_after_success
from moorage.model.candidate import Candidate
from moorage.model.errors import ErrorInfo
from moorage.model.offering import Offering
from moorage.model.placement import LiveAttempt, PlacementState, Refusal
from moorage.model.report import AttemptResult

ATTEMPTS_SHOWN = 100


class AttemptLog:
    def __init__(self, state: PlacementState, now: float) -> None:
        self._state, self._now = state, now

    def listed(self, error: ErrorInfo | None) -> None:
        """A failure to list the offerings counts as an error of the empty candidate."""
        self._state.refusals = [each for each in self._state.refusals if each.candidate]
        if error:
            self._state.refusals.append(Refusal(candidate=Candidate(), error=error))

    def refused(
        self,
        offering: Offering,
        error: ErrorInfo,
        *,
        crowded: bool = False,
        attempt: LiveAttempt | None = None,
    ) -> Refusal:
        if (refusal := self._refusal_of(offering)) is None:
            refusal = Refusal(candidate=offering.candidate, error=error)
            self._state.refusals.append(refusal)
        refusal.error = error
        refusal.uncrowded = error.class_ == "quota" and (refusal.uncrowded or not crowded)
        self._add(_failure(offering, error), attempt)
        return refusal

    def retried(self, attempt: LiveAttempt, error: ErrorInfo) -> None:
        """Each try made a resource, so each has a line of its own."""
        self._add(_failure(attempt.offering, error), attempt)
        attempt.began, attempt.result = self._now, None

    def superseded(self, attempt: LiveAttempt, reason: str) -> None:
        candidate = attempt.offering.candidate.as_json()
        self._add(AttemptResult(candidate=candidate, outcome="superseded", message=reason), attempt)

    def placed(self, winner: Offering, attempt: LiveAttempt | None) -> None:
        candidate = winner.candidate.as_json()
        self._add(
            AttemptResult(candidate=candidate, outcome="placed", name=winner.ref.name), attempt
        )

    def last_error(self, offering: Offering) -> ErrorInfo | None:
        refusal = self._refusal_of(offering)
        return refusal.error if refusal else None

    def was_crowded_out(self, offering: Offering) -> bool:
        """Whether it has been refused for quota, but only with the stack's own attempts about."""
        refusal = self._refusal_of(offering)
        return refusal is not None and refusal.error.class_ == "quota" and not refusal.uncrowded

    def verdict(self) -> ErrorInfo:
        return verdict([(each.candidate, each.error) for each in self._state.refusals])

    def warnings(self) -> list[str]:
        """Once there is a winner: the errors of other candidates that were not about capacity."""
        return warnings_after_success([(r.candidate, r.error) for r in self._state.refusals])

    def _refusal_of(self, offering: Offering) -> Refusal | None:
        return next((r for r in self._state.refusals if r.candidate == offering.candidate), None)

    def _add(self, result: AttemptResult, attempt: LiveAttempt | None) -> None:
        if not result.candidate:
            return
        log = self._state.log
        if attempt:
            result.name, result.seconds = attempt.offering.ref.name, self._now - attempt.began
            log = [earlier for earlier in log if earlier is not attempt.result]
            attempt.result = result
        self._state.log = [*log, result][-ATTEMPTS_SHOWN:]


def _failure(offering: Offering, error: ErrorInfo) -> AttemptResult:
    return AttemptResult(
        candidate=offering.candidate.as_json(),
        outcome=error.class_,
        message=error.message,
        advice=error.advice,
    )
