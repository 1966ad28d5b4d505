"""A gRPC gateway before a Temporal server that insists on mutual TLS and an API key."""

import contextlib
import ipaddress
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

API_KEY = "the-key-of-the-gateway"
_PEM = serialization.Encoding.PEM


@contextlib.contextmanager
def gateway(address, folder):
    """Gives the variables with which a client gets through."""
    authority, certificate, key = _certificates()
    files = {"SERVER_CA_CERT": authority, "CLIENT_CERT": certificate, "CLIENT_KEY": key}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        server = grpc.server(ThreadPoolExecutor(64), [_Forwarder(channel)])
        tls = grpc.ssl_server_credentials([(key, certificate)], authority, require_client_auth=True)
        port = server.add_secure_port("127.0.0.1:0", tls)
        server.start()
        paths = {f"TEMPORAL_TLS_{name}_PATH": str(folder / name) for name in files}
        try:
            yield {"TEMPORAL_ADDRESS": f"127.0.0.1:{port}", "TEMPORAL_API_KEY": API_KEY, **paths}
        finally:
            server.stop(None).wait()


class _Forwarder(grpc.GenericRpcHandler):
    def __init__(self, channel):
        self._channel = channel

    def service(self, details):
        def forward(request, context):
            if ("authorization", f"Bearer {API_KEY}") not in details.invocation_metadata:
                context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong API key")
            answer = self._channel.unary_unary(details.method).future(request, timeout=70)
            context.add_callback(answer.cancel)
            try:
                return answer.result()
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.unary_unary_rpc_method_handler(forward)


def _certificates():
    """An authority, and a certificate and key that do for both ends."""
    root, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())

    def issue(name, holder, extension):
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=holder.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=1),
        )
        return (
            builder.add_extension(extension, False).sign(root, hashes.SHA256()).public_bytes(_PEM)
        )

    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    return (
        issue("authority", root, x509.BasicConstraints(ca=True, path_length=None)),
        issue("gateway", key, loopback),
        key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
