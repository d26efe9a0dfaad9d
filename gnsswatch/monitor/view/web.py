"""The dashboard's server: one page, its two documents and `/metrics`. Nothing here can change the run."""

import functools
import ipaddress
import math
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import uvicorn
from plotly.offline import get_plotlyjs
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gnsswatch.core.clock import steady_s
from gnsswatch.core.errors import InputError
from gnsswatch.monitor.view.board import Board
from gnsswatch.monitor.view.documents import figures_document, status_document
from gnsswatch.monitor.view.metrics import Metrics
from gnsswatch.store.page import STYLE
from gnsswatch.store.run_folder import Summary

_STATIC = Path(__file__).with_name("static")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_HEADERS = [
    # Plotly styles its elements inline, and makes its images as data.
    (
        "Content-Security-Policy",
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),
]
_MAX_CONNECTIONS = 200
_FIGURES_LIFE_S = 0.9
_FAREWELL_S = 3.0  # for an open page to learn how the run ended


def _listen(address: str) -> socket.socket:
    """`address` is a port on loopback, or HOST:PORT."""
    try:
        parts = urlsplit(f"//{address}" if ":" in address else f"//127.0.0.1:{address}")
        host, port = parts.hostname, parts.port
        if not host or port is None or parts.path or not host.encode("idna"):
            raise ValueError
    except ValueError:
        raise InputError(
            f"--web {address} is not a port or HOST:PORT, such as 8080 or 0.0.0.0:8080."
        ) from None
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"--web {address} cannot be used: {str(error.strerror).partition(' (')[0]}."
        ) from None


class Dashboard(Board):
    """It serves from its making until the run's end, or `close`. Raises `InputError`."""

    def __init__(self, address: str) -> None:
        super().__init__()
        listener = _listen(address)
        number, port = listener.getsockname()[:2]
        host = f"[{number}]" if ":" in number else number
        self.url = f"http://{host}:{port}/"
        self.is_public = not ipaddress.ip_address(number).is_loopback
        self._registry = CollectorRegistry()
        self._registry.register(Metrics(lambda: self.snapshot))
        self._drawing, self._end_was_read = threading.Lock(), threading.Event()
        self._figures_json, self._drawn_at_s, self._asked_at_s = b"", -math.inf, -math.inf
        # A foreign site can point its own name at loopback, and so have a browser read this server for it.
        names = ["*"] if self.is_public else [*_LOOPBACK_NAMES, host]
        app = Starlette(
            routes=self._routes(), middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=names)]
        )
        self._server = uvicorn.Server(
            uvicorn.Config(
                app,
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                headers=_HEADERS,
                limit_concurrency=_MAX_CONNECTIONS,
                timeout_graceful_shutdown=1,
            )
        )
        self._thread = threading.Thread(target=self._server.run, args=([listener],), name="web", daemon=True)
        self._thread.start()

    def on_end(self, summary: Summary | None) -> None:
        super().on_end(summary)
        if steady_s() - self._asked_at_s < 2 * _FAREWELL_S:
            self._end_was_read.wait(_FAREWELL_S)
        self.close()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()

    def _routes(self) -> list[Route]:
        def fixed(path: str, media_type: str, read: Callable[[], str]) -> Route:
            content = functools.cache(lambda: read().encode())
            return Route(path, lambda request: Response(content(), media_type=media_type))

        def static(name: str) -> str:
            return (_STATIC / name).read_text("utf-8")

        return [
            fixed("/", "text/html", lambda: static("index.html")),
            fixed("/dashboard.js", "text/javascript", lambda: static("dashboard.js")),
            fixed("/dashboard.css", "text/css", lambda: STYLE + static("dashboard.css")),
            fixed("/plotly.js", "text/javascript", get_plotlyjs),
            Route("/status.json", self._status),
            Route("/figures.json", self._figures),
            Route("/metrics", self._metrics),
        ]

    def _status(self, request: Request) -> Response:
        self._asked_at_s, now = steady_s(), self.snapshot
        if now.ending:
            self._end_was_read.set()
        return Response(msgspec.json.encode(status_document(now)), media_type="application/json")

    def _figures(self, request: Request) -> Response:
        """However many ask, they are drawn about once a second: the receiver shares this interpreter."""
        with self._drawing:
            if steady_s() - self._drawn_at_s >= _FIGURES_LIFE_S:
                self._figures_json = msgspec.json.encode(figures_document(self.snapshot))
                self._drawn_at_s = steady_s()
            return Response(self._figures_json, media_type="application/json")

    def _metrics(self, request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), media_type=media_type)
