"""Unmodified boto3 clients on a simulator whose clock the tests move by hand."""

from contextlib import contextmanager
from functools import cache

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from moorage.sim import Scenario, Simulator

DURATIONS = {"endpoint": 600, "update": 300, "delete": 60, "stockout": 1800, "visibility": 30}
IMAGE = "123456789012.dkr.ecr.us-east-1.amazonaws.com/chat:1"
ROLE = "arn:aws:iam::123456789012:role/sagemaker"
G5, G6 = "ml.g5.xlarge", "ml.g6.xlarge"
TARGET = {
    "ServiceNamespace": "sagemaker",
    "ResourceId": "endpoint/chat/variant/main",
    "ScalableDimension": "sagemaker:variant:DesiredInstanceCount",
}


@cache
def session():
    return boto3.Session("simulated", "simulated")


@contextmanager
def refusal(text, code="ValidationException"):
    with pytest.raises(ClientError) as caught:
        yield
    assert caught.value.response["Error"]["Code"] == code
    assert text in caught.value.response["Error"]["Message"]


def pooled(*types):
    pools = [{"InstanceType": name, "Priority": rank} for rank, name in enumerate(types, 1)]
    return {"InstanceType": None, "InstancePools": pools[::-1]}


class Account:
    def __init__(self, sim):
        self.sim = sim
        self._clients = {}

    @classmethod
    @contextmanager
    def simulated(cls):
        with Simulator(Scenario(durations=DURATIONS)) as sim:
            yield cls(sim)

    def client(self, service, region="us-east-1", validate=True):
        key = service, region, validate
        if key not in self._clients:
            config = Config(retries={"total_max_attempts": 1}, parameter_validation=validate)
            self._clients[key] = session().client(
                service, region, endpoint_url=self.sim.url, config=config
            )
        return self._clients[key]

    @property
    def sagemaker(self):
        return self.client("sagemaker")

    @property
    def scaling(self):
        return self.client("application-autoscaling")

    def model(self, name, **container):
        self.sagemaker.create_model(
            ModelName=name, ExecutionRoleArn=ROLE, PrimaryContainer={"Image": IMAGE, **container}
        )

    def config(self, name, image=IMAGE, extra=None, **changes):
        """Make a model and a config that has become visible. A change to None drops the field."""
        self.model(name, Image=image)
        variant = {"VariantName": "main", "ModelName": name, "InitialInstanceCount": 1}
        variant |= {"InstanceType": G5, **changes}
        self.sagemaker.create_endpoint_config(
            EndpointConfigName=name,
            ProductionVariants=[{k: v for k, v in variant.items() if v is not None}],
            **(extra or {}),
        )
        self.sim.skip(30)

    def create(self, **config):
        self.config("v1", **config)
        self.sagemaker.create_endpoint(EndpointName="chat", EndpointConfigName="v1")

    def serve(self, **config):
        self.create(**config)
        self.sim.skip(600)

    def update(self, config, **options):
        self.sagemaker.update_endpoint(EndpointName="chat", EndpointConfigName=config, **options)

    def register(self, least=1, most=4, **options):
        reply = self.scaling.register_scalable_target(
            **TARGET, MinCapacity=least, MaxCapacity=most, **options
        )
        return reply["ScalableTargetARN"]

    def after(self, seconds):
        """The endpoint's description, that much later."""
        self.sim.skip(seconds)
        return self.sagemaker.describe_endpoint(EndpointName="chat")

    def status_after(self, seconds):
        return self.after(seconds)["EndpointStatus"]

    def variant_after(self, seconds):
        return self.after(seconds)["ProductionVariants"][0]
