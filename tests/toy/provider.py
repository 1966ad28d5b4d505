from moorage.activities.providers.base import Provider
from tests.toy.models import Server

PROVIDER = Provider(
    name="toy",
    client="cloud:ToyClient",
    adapters={Server: "cloud:ServerAdapter"},
    searches=("sites",),
)
