"""Objects in any Kubernetes cluster."""

from moorage.activities.providers.base import Provider
from moorage.stackfile.kinds.kubernetes import Manifest

PROVIDER = Provider(
    name="kubernetes",
    client="connection:Kubernetes",
    adapters={Manifest: "manifest.adapter:ManifestAdapter"},
    searches=("clusters",),
    has_credentials=False,
)
