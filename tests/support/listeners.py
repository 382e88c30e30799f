"""Servers at the far end of a delivery, and of OTLP."""

import gzip
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Listener(ThreadingHTTPServer):
    """Each of `faults` is the status of one answer, or None to hang up. `tries` has every request, and when it came."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.faults, self.tries, self.taken = f"http://127.0.0.1:{self.server_port}", [], [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def read(self, path, headers, body):
        return json.loads(body)


class Collector(Listener):
    """OTLP over HTTP: it takes only protobuf, of the right message, on the two documented paths."""

    def read(self, path, headers, body):
        if headers["Content-Type"] != "application/x-protobuf":
            raise ValueError
        kind = {"/v1/traces": ExportTraceServiceRequest, "/v1/metrics": ExportMetricsServiceRequest}[path]
        return kind.FromString(gzip.decompress(body) if headers["Content-Encoding"] == "gzip" else body)

    @property
    def spans(self):
        batches = (each for request in self.taken for each in getattr(request, "resource_spans", ()))
        return [span for batch in batches for scope in batch.scope_spans for span in scope.spans]

    @property
    def metrics(self):
        batches = (each for request in self.taken for each in getattr(request, "resource_metrics", ()))
        return {metric.name for batch in batches for scope in batch.scope_metrics for metric in scope.metrics}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        server.tries.append((time.monotonic(), self.headers, body))
        if (status := server.faults.pop(0) if server.faults else 200) is None:
            return
        if status == 200:
            server.taken.append(server.read(self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Retry-After", "1")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
