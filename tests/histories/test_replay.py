"""What a release stored must replay under today's code."""

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from moorage.runtime.worker.build import RUNNER
from moorage.runtime.worker.catalog import WORKFLOWS
from tests.histories.record import FOLDER, stored

RELEASES = sorted(FOLDER.glob("*.json.xz"))
NAMES = {workflow._Definition.must_from_class(each).name for each in WORKFLOWS}


def histories(release):
    """Each as it was taken, and cut short where a worker could have stopped half-way."""
    for each in stored(release):
        whole = WorkflowHistory.from_json(each["id"], each["history"])
        yield whole
        idle = [
            index
            for index, event in enumerate(whole.events)
            if event.HasField("workflow_task_started_event_attributes")
        ]
        if idle:
            yield WorkflowHistory(whole.workflow_id, whole.events[: idle[len(idle) // 2] + 1])


def type_of(history):
    return history.events[0].workflow_execution_started_event_attributes.workflow_type.name


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
async def test_stored_histories_replay(release):
    async def each():
        for history in histories(release):
            yield history

    replayer = Replayer(
        workflows=WORKFLOWS, data_converter=pydantic_data_converter, workflow_runner=RUNNER
    )
    results = await replayer.replay_workflows(each(), raise_on_replay_failure=False)

    assert results.replay_failures == {}


def test_every_workflow_has_a_stored_history():
    assert {type_of(history) for release in RELEASES for history in histories(release)} == NAMES
