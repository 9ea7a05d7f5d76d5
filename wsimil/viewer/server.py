"""The `view` command."""

import json
import logging
import re
import socketserver
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from wsimil.errors import WsimilError, explain, require
from wsimil.evaluation.annotations import find_annotations
from wsimil.pages.render import asset
from wsimil.settings import DEFAULT_PORT, DEFAULT_WORK
from wsimil.store.work import PathLike, Work
from wsimil.viewer.content import Content
from wsimil.visuals.slide_finder import SlideFinder

log = logging.getLogger(__name__)

# Any port, for an SSH tunnel's sake. Another name means a page elsewhere that has pointed its own name here.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
_ASSETS = {
    "/": ("viewer.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    "/viewer.js": ("viewer.js", "text/javascript"),
    "/viewer_canvas.js": ("viewer_canvas.js", "text/javascript"),
}
_QUESTIONS = {
    "/contents": (),
    "/slide": ("slide",),
    "/scores": ("slide", "run", "score", "target"),
    "/picture": ("slide", "level", "column", "row"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # slides are patient data
}


class Viewer(socketserver.ThreadingTCPServer):
    """Serves in the background from its making until `close`, or the end of its `with` block."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, content: Content, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.content, self.url = content, f"http://127.0.0.1:{self.server_address[1]}/"
        self._thread = threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        self._thread.join()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        self.content.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exception()
        # The browser drops its requests as the view moves on.
        if isinstance(error, Exception) and not isinstance(error, ConnectionError | TimeoutError):
            log.error("%s", explain(error), exc_info=log.isEnabledFor(logging.DEBUG))


def view(
    *,
    work: PathLike = DEFAULT_WORK,
    port: int = DEFAULT_PORT,
    annotations: PathLike | None = None,
    groups: Mapping[str, str] | None = None,
    slides: PathLike | None = None,
) -> Viewer:
    """Start the viewer, and return it with its `url`. The arguments are those of `wsimil view`."""
    require(0 <= port < 2**16, f"--port must be from 0 to 65535, not {port}.")
    folder = Work(work)
    content = Content(folder, SlideFinder(folder, slides), find_annotations(annotations, groups))
    try:
        return Viewer(content, port)
    except OSError as error:
        raise WsimilError(
            f"Port {port} cannot be used ({error.strerror}). Pass another --port, or 0 for any."
        ) from error


class _Handler(BaseHTTPRequestHandler):
    server: Viewer
    timeout = 60

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, "Use 127.0.0.1 or localhost")
        elif url.path in _ASSETS:
            name, kind = _ASSETS[url.path]
            self._send(asset(name), f"{kind}; charset=utf-8")
        elif (answer := self._answer(url.path, dict(parse_qsl(url.query)))) is None:
            self.send_error(HTTPStatus.NOT_FOUND)
        elif isinstance(answer, bytes):
            self._send(answer, "image/jpeg")
        else:
            self._send(json.dumps(answer, separators=(",", ":")).encode(), "application/json")

    def log_message(self, format: str, *arguments: Any) -> None:
        log.debug(format, *arguments)

    def _answer(self, path: str, query: dict[str, str]) -> bytes | dict[str, Any] | None:
        with suppress(KeyError, ValueError):
            arguments = [query[name] for name in _QUESTIONS[path]]
            try:
                return getattr(self.server.content, path[1:])(*arguments)
            except (WsimilError, OSError) as error:
                return {"problem": str(error)}
        return None

    def _send(self, body: bytes, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        for name, value in (_HEADERS | {"Content-Type": kind, "Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
