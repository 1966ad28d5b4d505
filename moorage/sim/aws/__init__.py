"""Simulated AWS: SageMaker hosting, its autoscaling and alarms, quotas and STS."""

from moorage.sim.aws.cloud import AwsCloud

__all__ = ["AwsCloud"]
