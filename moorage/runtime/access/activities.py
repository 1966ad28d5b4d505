"""Running only the activities that the owner's workflows have asked for."""

from typing import Any, cast

from temporalio import activity, worker
from temporalio.exceptions import ApplicationError

from moorage.runtime.access import messages
from moorage.runtime.access.codec import opened_for, sealing_for
from moorage.runtime.access.keys import Keys


class ActivityCheck(worker.Interceptor):
    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _Checked(next, self._keys)


class _Checked(worker.ActivityInboundInterceptor):
    def __init__(self, next: worker.ActivityInboundInterceptor, keys: Keys) -> None:
        super().__init__(next)
        self._keys = keys

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info, count = activity.info(), len(input.args)
        run, purposes = info.workflow_run_id or "", opened_for.get()
        if len(purposes) != count + len(info.heartbeat_details) or not self._is_asked_for(
            input, purposes[:count]
        ):
            raise ApplicationError(messages.REFUSED, non_retryable=True)
        heartbeat = messages.heartbeat(run, info.activity_id)
        if any(purpose != heartbeat for purpose in purposes[count:]):
            cast(list[Any], info.heartbeat_details).clear()  # Losing them is safe.
        sealing_for.set(heartbeat)
        result = await super().execute_activity(input)
        sealing_for.set(messages.activity_result(run, info.activity_id))
        return result

    def _is_asked_for(self, input: worker.ExecuteActivityInput, purposes: tuple[str, ...]) -> bool:
        info, nonces = activity.info(), self._keys.nonces
        run = info.workflow_run_id or ""
        subject = messages.activity(run, info.activity_id, info.activity_type)
        if not (signature := self._keys.verify(subject, input.headers, purposes)):
            return False
        # Retries share the time of scheduling, and a copy cannot. A local activity is never stored.
        return info.is_local or nonces.use(signature.nonce, info.scheduled_time.isoformat())
