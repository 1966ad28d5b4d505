"""Simulated AWS: SageMaker hosting and its scaling, EKS and its Auto Scaling groups, quotas."""

from moorage.sim.aws.cloud import AwsCloud

__all__ = ["AwsCloud"]
