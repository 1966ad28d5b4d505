"""One worker's connection to AWS."""

import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import botocore.session
from botocore import xform_name
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.exceptions import NoCredentialsError

from moorage.activities.providers.aws.ec2.asg_index import GroupIndex, Membership
from moorage.activities.providers.aws.ec2.instance_types import InstanceTypes
from moorage.activities.providers.aws.errors import classified
from moorage.activities.providers.aws.iam.propagation import raise_if_role_is_new
from moorage.activities.providers.aws.models import LOADER
from moorage.activities.providers.aws.sagemaker.quotas import EndpointQuotas
from moorage.activities.providers.base import CloudClient
from moorage.activities.support import calls
from moorage.activities.support.rate_limit import Limiter
from moorage.activities.support.shared_reads import SharedListing
from moorage.model.base import Json, digest
from moorage.model.errors import CloudError
from moorage.model.graph import CloudIdentity
from moorage.model.references import REFERENCE
from moorage.stackfile.kinds.aws.sagemaker_scaling import ExistingEndpoint
from moorage.stackfile.resource import Resource

GATHER = 0.05
"""Seconds that a read waits for others that it could share a call with."""

_CONFIG = Config(
    retries={"mode": "standard", "total_max_attempts": 1},
    connect_timeout=calls.HTTP_TIMEOUT,
    read_timeout=calls.HTTP_TIMEOUT,
    max_pool_connections=calls.THREADS,
)
_PURCHASE = re.compile(
    r"Purchase\w+|(Create|Modify)(CapacityReservation|SavingsPlan|TrainingPlan)\w*"
    r"|ExtendTrainingPlan|AcceptReservedInstances\w+"
)
_IAM_PREFIXES = {
    "service-quotas": "servicequotas",
    **dict.fromkeys(("elb", "elbv2"), "elasticloadbalancing"),
}
_PAGE_TOKENS = {
    "iam": ("Marker", "Marker"),
    "eks": ("nextToken", "nextToken"),
    **dict.fromkeys(("elb", "elbv2"), ("Marker", "NextMarker")),
}
"""A token's name in the request and in the reply, where that is not NextToken."""


class Aws(CloudClient):
    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self._limiter = Limiter("aws")
        self._session: botocore.session.Session | None = None
        self._clients: dict[tuple[str, str], Any] = {}
        self._connecting = threading.Lock()
        self._caller: Json | None = None
        self._identities = SharedListing[Json]()
        self._listings = SharedListing[list[Any]]()
        self._indexes: dict[str, GroupIndex] = {}
        self.instance_types = InstanceTypes(self.collect)
        self.endpoint_quotas = EndpointQuotas(self.shared)

    async def identify(self, identity: CloudIdentity, specs: list[Resource]) -> CloudIdentity:
        account = (await self.caller(self.region_of(specs)))["Account"]
        if identity.account not in (None, account):
            raise CloudError(
                "denied",
                f"the credentials are for AWS account {account}, "
                f"but the stack belongs in {identity.account}",
                "choose that account's profile with AWS_PROFILE",
            )
        return identity.model_copy(update={"account": account})

    async def caller(self, region: str) -> Json:
        """Whose the credentials are. It is asked once."""
        if self._caller is None:
            ask = partial(self.call, "sts", region, "GetCallerIdentity")
            self._caller = await self._identities.next(region, ask)
        return self._caller

    async def call(self, service: str, region: str, operation: str, /, **request: Any) -> Json:
        if _PURCHASE.fullmatch(operation):
            raise CloudError("denied", f"moorage never buys capacity, so it sends no {operation}")

        def send() -> Json:
            with classified(f"{_IAM_PREFIXES.get(service, service)}:{operation}"):
                method = getattr(self._client(service, region), xform_name(operation))
                reply: Json = method(**request)
            reply.pop("ResponseMetadata", None)
            return reply

        write = not operation.startswith(("Describe", "List", "Get", "Simulate"))
        call = calls.Call(service, region, operation, write)
        try:
            return await calls.send(call, send, self._limiter)
        except CloudError as error:
            await raise_if_role_is_new(self, region, request, error)
            raise

    async def collect(
        self, service: str, region: str, operation: str, items: str, /, **request: Any
    ) -> list[Json]:
        """The `items` of every page."""
        found: list[Json] = []
        asked, token = _PAGE_TOKENS.get(service, ("NextToken", "NextToken"))
        while True:
            page = await self.call(service, region, operation, **request)
            found += page.get(items, [])
            if not page.get(token):
                return found
            request[asked] = page[token]

    async def shared(
        self, service: str, region: str, operation: str, items: str, /, **request: Any
    ) -> list[Any]:
        """As `collect`, merged with others of the same request. The answer must not be changed."""
        listing = partial(self.collect, service, region, operation, items, **request)
        key = (service, region, operation, digest(request))
        return await self._listings.next(key, listing, GATHER)

    async def cluster_names(self, region: str) -> list[str]:
        return await self.shared("eks", region, "ListClusters", "clusters")

    async def list_groups(self, region: str) -> list[Json]:
        listing = ("autoscaling", region, "DescribeAutoScalingGroups", "AutoScalingGroups")
        return await self.collect(*listing, MaxRecords=100)

    def groups(self, region: str) -> GroupIndex:
        """The region's Auto Scaling groups, shared by everything in this process."""
        if region not in self._indexes:
            self._indexes[region] = GroupIndex(partial(self.list_groups, region), time.monotonic)
        return self._indexes[region]

    async def group_of(self, region: str, instance_id: str) -> Membership:
        return await self.groups(region).group_of(instance_id)

    @contextmanager
    def changing_groups(self, region: str) -> Iterator[None]:
        """Invalidate the group index after a write, even a failed one: it may have been applied."""
        try:
            yield
        finally:
            self.groups(region).invalidate()

    async def proof_of_identity(self, region: str, headers: dict[str, str]) -> str:
        """A presigned STS URL that proves the caller's identity to whoever fetches it."""

        def sign() -> str:
            with classified("sts:GetCallerIdentity"):
                origin = self._client("sts", region).meta.endpoint_url.rstrip("/")
                credentials = self._session and self._session.get_credentials()
                assert credentials
                url = f"{origin}/?Action=GetCallerIdentity&Version=2011-06-15"
                request = AWSRequest("GET", url, headers)
                frozen = credentials.get_frozen_credentials()
                SigV4QueryAuth(frozen, "sts", region, expires=60).add_auth(request)
                return str(request.url)

        return await calls.send(calls.Call("sts", region, "Presign", write=False), sign)

    def region_of(self, specs: list[Resource]) -> str:
        """STS must be asked in the stack's own partition."""
        regions = [region for spec in specs for region in spec.regions() or []]
        regions += [
            endpoint.region
            for spec in specs
            if isinstance(endpoint := getattr(spec, "endpoint", None), ExistingEndpoint)
        ]
        usual = self.environ.get("AWS_REGION") or self.environ.get("AWS_DEFAULT_REGION")
        return next((each for each in regions if not REFERENCE.search(each)), usual or "us-east-1")

    def _client(self, service: str, region: str) -> Any:
        with self._connecting:  # Clients are safe to share between threads; sessions are not.
            if (service, region) not in self._clients:
                self._session = self._session or self._sign_in()
                self._clients[service, region] = self._session.create_client(
                    service,
                    region,
                    endpoint_url=self.environ.get("AWS_ENDPOINT_URL") or None,
                    config=_CONFIG,
                )
            return self._clients[service, region]

    def _sign_in(self) -> botocore.session.Session:
        session = botocore.session.Session()
        session.register_component("data_loader", LOADER)
        key, secret = (self.environ.get(f"AWS_{n}") for n in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"))
        if key and secret:
            session.set_credentials(key, secret, self.environ.get("AWS_SESSION_TOKEN") or None)
        elif self.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
            session.get_component("credential_provider").remove("iam-role")
        if session.get_credentials() is None:
            raise NoCredentialsError  # The session is not cached, so a later sign-in is picked up.
        return session
