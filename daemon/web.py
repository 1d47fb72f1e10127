"""/metrics and /healthz, served beside the main loop."""

import socket
import socketserver
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any

import orjson
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from aircast.errors import InputError


def serve_http(
    address: tuple[str, int], registry: CollectorRegistry, problems: Callable[[], list[str]]
) -> socketserver.BaseServer:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                self._reply(200, content_type, encode(registry))
            elif path == "/healthz":
                found = problems()
                body = orjson.dumps({"status": "failing" if found else "ok", "problems": found})
                self._reply(503 if found else 200, "application/json", body)
            else:
                self._reply(404, "text/plain", b"aircast serves /metrics and /healthz\n")

        def _reply(self, status: int, content_type: str, body: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise InputError(f"`http`: cannot listen on {address[0]}:{address[1]}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True, name="http").start()
    return server
