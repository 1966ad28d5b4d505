"""The API server's token webhook, which admits what has the form of an EKS token."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


def presigned_url(token):
    encoded = token.removeprefix("k8s-aws-v1.")
    return base64.urlsafe_b64decode(encoded + "=" * (-len(encoded) % 4)).decode()


def _is_well_formed(token):
    if not token.startswith("k8s-aws-v1.") or "=" in token:
        return False
    query = parse_qs(urlsplit(presigned_url(token)).query)
    signed = query.get("X-Amz-SignedHeaders") == ["host;x-k8s-aws-id"]
    return signed and query.get("Action") == ["GetCallerIdentity"] and "X-Amz-Signature" in query


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        user = {"username": "aws", "groups": ["system:masters"]}
        review["status"] = {"authenticated": _is_well_formed(review["spec"]["token"]), "user": user}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())

    def log_message(self, *arguments):
        pass


class TokenReviewer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
