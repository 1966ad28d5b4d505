"""An OTLP receiver on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Collector:
    def __enter__(self):
        self.received = received = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                length = int(self.headers["Content-Length"])
                if len(body := self.rfile.read(length)) == length:  # Its sender may be killed.
                    received.append((self.path, body))
                    self.send_response(200)
                    self.end_headers()

            def log_message(self, *args):
                return

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self.environment = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self._server.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
        }
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def spans(self, name=None):
        return [
            span
            for request in self._requests("/v1/traces", ExportTraceServiceRequest)
            for sender in request.resource_spans
            for scope in sender.scope_spans
            for span in scope.spans
            if name in (None, span.name)
        ]

    def points(self, name):
        return [
            point
            for request in self._requests("/v1/metrics", ExportMetricsServiceRequest)
            for sender in request.resource_metrics
            for scope in sender.scope_metrics
            for metric in scope.metrics
            if metric.name == name
            for point in getattr(metric, metric.WhichOneof("data")).data_points
        ]

    def _requests(self, path, message):
        return [message.FromString(body) for at, body in list(self.received) if at == path]


def attributes(item):
    return {pair.key: pair.value.string_value for pair in item.attributes}
