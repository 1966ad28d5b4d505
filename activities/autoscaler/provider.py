"""moorage's own autoscaler. It scales Kubernetes workloads and SageMaker variants."""

from moorage.activities.providers.base import Provider
from moorage.stackfile.kinds.autoscaler import Autoscaler

PROVIDER = Provider(
    name="autoscaler",
    client="connection:Platforms",
    adapters={Autoscaler: "adapter:AutoscalerAdapter"},
    searches=("regions", "clusters"),
    searched_by_default=False,
    has_credentials=False,
)
