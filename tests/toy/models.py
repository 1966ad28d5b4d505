from typing import Literal

from moorage.stackfile.kinds.aws.sagemaker_endpoint import Endpoint
from moorage.stackfile.resource import Placement, Resource


class Server(Resource):
    """A machine with one GPU, at one of the sites."""

    kind: Literal["toy.server"]
    sites: list[str]
    otherwise: Endpoint | None = None
    """A SageMaker endpoint that will do as well."""
    placement: Placement = Placement()

    def with_alternatives(self):
        return [self, self.otherwise] if self.otherwise else [self]

    def strategy(self):
        return self.placement

    def gpus_by_candidate(self):
        return [1] * len(self.sites)
