"""Every workflow that a worker registers."""

from moorage.workflows.autoscaler import AutoscalerWorkflow
from moorage.workflows.clusters import ClustersWorkflow
from moorage.workflows.delete import CleanUpWorkflow, RemoveWorkflow
from moorage.workflows.diagnostics import DoctorWorkflow
from moorage.workflows.down import DownWorkflow
from moorage.workflows.expiry import ExpiryWorkflow
from moorage.workflows.notify import NotifyWorkflow
from moorage.workflows.plan import PlanWorkflow
from moorage.workflows.preemption import PreemptWorkflow, RestoreWorkflow
from moorage.workflows.reap import ReapWorkflow
from moorage.workflows.resource import ResourceWorkflow
from moorage.workflows.stack_state import RecordWorkflow
from moorage.workflows.stockouts import StockoutsWorkflow
from moorage.workflows.up import UpWorkflow

WORKFLOWS: list[type] = [
    UpWorkflow,
    DownWorkflow,
    PlanWorkflow,
    ReapWorkflow,
    DoctorWorkflow,
    ClustersWorkflow,
    ResourceWorkflow,
    RemoveWorkflow,
    CleanUpWorkflow,
    ExpiryWorkflow,
    NotifyWorkflow,
    PreemptWorkflow,
    RestoreWorkflow,
    RecordWorkflow,
    StockoutsWorkflow,
    AutoscalerWorkflow,
]
