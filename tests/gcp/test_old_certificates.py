"""A cluster's CA is trusted even without the extensions that strict verification wants."""

import ipaddress
import ssl
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from kubernetes.client import Configuration
from kubernetes.client.exceptions import ApiException

from moorage.activities.providers.kubernetes.auth import api_client


def certificate(name, key, signer, extension):
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=ca"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(2000, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(2100, 1, 1, tzinfo=UTC),
    )
    return builder.add_extension(extension, False).sign(signer, hashes.SHA256())


def client_trusting(key):
    authority = certificate("ca", key, key, x509.BasicConstraints(True, None))
    configuration = Configuration(ca_cert_data=authority.public_bytes(Encoding.PEM).decode())
    configuration.retries, configuration.proxy = False, None
    return api_client(configuration)


class Empty(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()


def test_only_the_clusters_own_authority_is_trusted(tmp_path):
    ours, other, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    chain = tmp_path / "server.pem"
    chain.write_bytes(
        certificate("server", key, ours, names).public_bytes(Encoding.PEM)
        + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(chain)
    with HTTPServer(("127.0.0.1", 0), Empty) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/"
        try:
            assert client_trusting(ours).call_api("GET", url).status == 204
            with pytest.raises(ApiException, match="CERTIFICATE_VERIFY_FAILED"):
                client_trusting(other).call_api("GET", url)
        finally:
            server.shutdown()
