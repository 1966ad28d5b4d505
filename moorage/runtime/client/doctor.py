"""The checks behind `moorage doctor`."""

import uuid
from collections.abc import AsyncIterator, Iterator
from datetime import timedelta
from typing import Literal

from pydantic import Field
from temporalio.client import WorkflowFailureError

from moorage.model.base import Data, Json
from moorage.model.checks import StackDiagnosis
from moorage.model.ids import memo
from moorage.model.messages import Access, DiagnoseTask, Diagnosis
from moorage.runtime.client.connection import pollers
from moorage.runtime.client.session import Session
from moorage.runtime.errors import Unavailable

_PATIENCE = timedelta(seconds=90)


class Check(Data):
    name: str
    state: Literal["ok", "warning", "failed"]
    message: str
    advice: str | None = None
    permissions: Json | None = Field(default=None, exclude_if=lambda given: given is None)
    """The least that a stack needs in one cloud."""


def failed(name: str, error: Unavailable) -> Check:
    return Check(name=name, state="failed", message=str(error), advice=error.advice)


async def diagnose(
    session: Session, clouds: tuple[str, ...], document: Json | None = None
) -> AsyncIterator[Check]:
    """With no `clouds` named, all are tried, and one that works is enough."""
    yield Check(name="temporal", state="ok", message=_describe_server(session))
    try:
        diagnosis = await _ask_a_worker(
            session, DiagnoseTask(clouds=list(clouds), document=document)
        )
    except Unavailable as error:
        yield failed("workers", error)
        return
    workers = "this command does the work itself"
    if session.is_client:
        workers = f"{diagnosis.worker} answered; {len(await pollers(session.client))} seen lately"
    yield Check(name="workers", state="ok", message=workers)
    optional = not clouds and any(access.identity for access in diagnosis.access)
    for access in diagnosis.access:
        yield _credentials_check(access, optional)
    if diagnosis.stack:
        for check in _stack_checks(diagnosis.stack):
            yield check


def _stack_checks(stack: StackDiagnosis) -> Iterator[Check]:
    for finding in stack.findings:
        yield Check(
            name=", ".join(finding.keys) or "stack",
            state="failed" if finding.blocks else "warning",
            message=finding.error.message,
            advice=finding.error.advice,
        )
    for message in stack.unread:
        yield Check(name="stack", state="warning", message=message)
    if not (stack.findings or stack.unread):
        yield Check(name="stack", state="ok", message="nothing was found that would stop it")
    for cloud, permissions in stack.permissions.items():
        message = f"the least that the stack needs in {cloud}"
        yield Check(name="permissions", state="ok", message=message, permissions=permissions)


def _describe_server(session: Session) -> str:
    config = session.client.service_client.config
    if session.server:
        return f"embedded at {config.target_host}, with its state in {session.server.folder}"
    tls = "with" if config.tls or (config.api_key and config.tls is None) else "without"
    return f"{config.target_host}, namespace {session.client.namespace}, {tls} TLS"


async def _ask_a_worker(session: Session, task: DiagnoseTask) -> Diagnosis:
    if not session.server:
        await session.attend()
    try:
        diagnosis: Diagnosis = await session.client.execute_workflow(
            "Doctor",
            task,
            id=f"moorage:doctor-{uuid.uuid4().hex[:6]}",
            task_queue=session.private_queue(),
            result_type=Diagnosis,
            memo=memo(),
            execution_timeout=_PATIENCE,
        )
    except WorkflowFailureError as error:
        advice = "see the workers' logs, and check that they run this version of moorage"
        raise Unavailable(f"no worker finished the check: {error.cause}", advice) from None
    return diagnosis


def _credentials_check(access: Access, optional: bool) -> Check:
    if error := access.error:
        return Check(
            name=access.cloud,
            state="warning" if optional else "failed",
            message=error.message,
            advice=error.advice,
        )
    assert access.identity
    identity = access.identity
    place = f"account {identity.account}" if identity.account else f"project {identity.project}"
    world = " (simulated)" if identity.simulated else ""
    return Check(name=access.cloud, state="ok", message=f"credentials for {place}{world}")
