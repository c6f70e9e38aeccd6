"""A read-only HTTP server for the metrics, a health check and the page."""

import json
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator, Sequence
from http.server import BaseHTTPRequestHandler
from typing import TYPE_CHECKING

from fourfold.errors import FourfoldError, require, shown
from fourfold.live.serve.exporter import MetricFamilies, MetricsCollector
from fourfold.live.serve.page import monitor_page
from fourfold.live.status import read_status
from fourfold.live.watching import WatchLoop
from fourfold.metrics.names import MetricName

if TYPE_CHECKING:
    from prometheus_client import Metric

_TEXT = "text/plain; charset=utf-8"
_METRICS = "text/plain; version=0.0.4; charset=utf-8"
_REFRESH_SECONDS = 10


class MetricsServer(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, address: str, watch: WatchLoop, names: Sequence[MetricName]) -> None:
        host, _, port = address.rpartition(":")
        if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65_536):
            raise FourfoldError(f"--serve is {shown(address)}. Write PORT or HOST:PORT.")
        host = host.strip("[]") or "127.0.0.1"
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._watch, self._names = watch, names
        self._client = require("prometheus_client", "serve", "Serving metrics")
        self._collector = MetricsCollector(watch.locked, names, "fourfold")
        try:
            super().__init__((host, int(port)), _Handler)
        except OSError as error:
            raise FourfoldError(f"{address} cannot be served on: {error.strerror}.") from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(
        self, request: socket.socket | tuple[bytes, socket.socket], client_address: str
    ) -> None:
        # A client that hangs up is no news.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)

    def collect(self) -> Iterator["Metric"]:
        watch = self._watch
        families = MetricFamilies("fourfold", watch.locked.settings.policy.name)
        # Prometheus takes a counter that falls, however little, for one that began again at 0.
        with watch.saved():
            counts = list(self._collector.collect())
        yield from counts
        about = "1 if every source can be read in full."
        yield families.one(
            "source_connected", about, self._connected() and not watch.locked.troubles
        )
        about = "When the saved state was last current."
        yield families.one("state_saved_timestamp_seconds", about, watch.saved_at)

    def _connected(self) -> bool:
        return all(stream.source.connected for stream in self._watch.streams)

    def answer(self, path: str) -> tuple[int, str, bytes]:
        if path == "/metrics":
            return 200, _METRICS, self._client.generate_latest(self)
        if path in ("/health", "/healthz"):
            status = read_status(self._watch.locked)
            word = "troubled" if status.troubles else "stale" if status.stale else "ok"
            word = word if self._connected() else "disconnected"
            idle = round(status.idle_seconds, 3)
            body = json.dumps({"status": word, "idle_seconds": idle, "troubles": status.troubles})
            return 200 if word == "ok" else 503, "application/json", f"{body}\n".encode()
        if path == "/":
            html = monitor_page(self._watch.locked, self._names, _REFRESH_SECONDS)
            return 200, "text/html; charset=utf-8", html.encode(errors="replace")
        return 404, _TEXT, b"There is /, /metrics and /health.\n"


class _Handler(BaseHTTPRequestHandler):
    server: MetricsServer
    timeout = 10

    def do_GET(self) -> None:
        try:
            status, kind, body = self.server.answer(self.path.partition("?")[0])
        except FourfoldError as error:
            status, kind, body = 500, _TEXT, f"{error}\n".encode(errors="replace")
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Scrapes would fill the terminal."""
