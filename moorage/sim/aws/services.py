"""The services that are simulated, and the function behind each of their operations."""

from collections.abc import Callable
from dataclasses import dataclass

from botocore import xform_name
from botocore.model import OperationModel

from moorage.sim.aws import (
    account,
    alarms,
    configs,
    endpoints,
    models,
    policies,
    sagemaker,
    schedules,
    targets,
)
from moorage.sim.aws.errors import refused
from moorage.sim.aws.region import Region
from moorage.sim.aws.shapes import service_model
from moorage.sim.wire import Json

Handler = Callable[[Region, Json], Json | None]
"""Named as boto3 names the operation. It owns its parameters, which have passed the model."""


@dataclass(frozen=True)
class Service:
    name: str
    """As boto3 and the ledger spell it."""
    handlers: tuple[Handler, ...] = ()
    throttle_code: str = "ThrottlingException"

    def operation(self, name: str) -> tuple[OperationModel, Handler]:
        for handler in self.handlers:
            if handler.__name__ == xform_name(name):
                model = service_model(self.name)
                if name in model.operation_names:
                    return model.operation_model(name), handler
        message = f"The simulator does not serve {self.name}:{name}."
        raise refused("UnknownOperationException", message)


SERVICES = {
    "sagemaker": Service(
        "sagemaker",
        (*models.OPERATIONS, *configs.OPERATIONS, *endpoints.OPERATIONS, *sagemaker.OPERATIONS),
    ),
    "application-autoscaling": Service(
        "application-autoscaling",
        (*targets.OPERATIONS, *policies.OPERATIONS, *schedules.OPERATIONS),
    ),
    "monitoring": Service("cloudwatch", alarms.OPERATIONS, "Throttling"),
    "servicequotas": Service(
        "service-quotas", (account.list_service_quotas,), "TooManyRequestsException"
    ),
    "sts": Service("sts", (account.get_caller_identity,), "Throttling"),
}
"""By the name that requests are signed for."""
