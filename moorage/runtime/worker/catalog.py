"""Every workflow and activity that a worker registers."""

from collections.abc import Callable
from typing import Any

from moorage.activities.autoscale import autoscale
from moorage.activities.converge import converge
from moorage.activities.delete import delete
from moorage.activities.diagnostics import check_credentials, view_clusters, view_pools
from moorage.activities.health import await_health_change
from moorage.activities.labels import write_labels
from moorage.activities.logs import read_logs
from moorage.activities.notify import post_notice
from moorage.activities.offerings import list_offerings
from moorage.activities.plan import inspect_again, make_plan
from moorage.activities.preemption import choose_victims, next_regrowth
from moorage.activities.prepare import prepare
from moorage.activities.reap import find_expired
from moorage.activities.regions import check_regions, list_choices
from moorage.activities.relocation import check_departure
from moorage.activities.spend import count_machines
from moorage.activities.stack_state import (
    acquire_lease,
    await_clean_up,
    await_closed,
    release_lease,
)
from moorage.workflows.autoscaler import AutoscalerWorkflow
from moorage.workflows.delete import CleanUpWorkflow, DeleteWorkflow
from moorage.workflows.diagnostics import (
    ClustersWorkflow,
    DoctorWorkflow,
    LogsWorkflow,
    StatusWorkflow,
)
from moorage.workflows.down import DownWorkflow
from moorage.workflows.expiry import ExpiryWorkflow
from moorage.workflows.notify import NotifyWorkflow
from moorage.workflows.plan import PlanWorkflow
from moorage.workflows.preemption import PreemptWorkflow, RestoreWorkflow
from moorage.workflows.rate_limit import RateLimitWorkflow
from moorage.workflows.reap import ReapWorkflow
from moorage.workflows.reconcile import ReconcileWorkflow
from moorage.workflows.resource import ResourceWorkflow
from moorage.workflows.stack_state import StackStateWorkflow
from moorage.workflows.stockout_memory import StockoutsWorkflow
from moorage.workflows.up import UpWorkflow

WORKFLOWS: list[type] = [
    UpWorkflow,
    DownWorkflow,
    PlanWorkflow,
    ReconcileWorkflow,
    ReapWorkflow,
    DoctorWorkflow,
    StatusWorkflow,
    ClustersWorkflow,
    LogsWorkflow,
    ResourceWorkflow,
    DeleteWorkflow,
    CleanUpWorkflow,
    ExpiryWorkflow,
    NotifyWorkflow,
    PreemptWorkflow,
    RestoreWorkflow,
    StackStateWorkflow,
    StockoutsWorkflow,
    RateLimitWorkflow,
    AutoscalerWorkflow,
]

ACTIVITIES: list[Callable[..., Any]] = [
    prepare,
    acquire_lease,
    make_plan,
    inspect_again,
    list_offerings,
    check_regions,
    check_departure,
    list_choices,
    converge,
    delete,
    write_labels,
    release_lease,
    await_closed,
    await_clean_up,
    choose_victims,
    next_regrowth,
    post_notice,
    find_expired,
    check_credentials,
    view_pools,
    view_clusters,
    read_logs,
    autoscale,
    await_health_change,
    count_machines,
]
