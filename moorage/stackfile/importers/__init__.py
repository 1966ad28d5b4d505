"""Reading Deployment Manager configs, and the SageMaker operator's and ACK's manifests."""

from moorage.stackfile.importers.converting import Converted, convert

__all__ = ["Converted", "convert"]
