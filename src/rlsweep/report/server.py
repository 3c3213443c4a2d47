"""A web server for one reader on this machine. It has a fixed set of pages, and opens no file."""

import hashlib
import secrets
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from rlsweep.envs.loading.reads import OWN_THREAD
from rlsweep.errors import InputError, RlsweepError
from rlsweep.redaction import masked_text

ADDRESS = "127.0.0.1"
PORT = 8642
_HOSTS = (ADDRESS, "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'unsafe-inline'; img-src data:; connect-src 'self'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class PageServer(ThreadingTCPServer):
    """Serves each page at ``/TOKEN/NAME``. The token keeps out the machine's other users."""

    daemon_threads = True
    # On Windows this would let two servers share a port.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, pages: Mapping[str, Callable[[], str]], port: int) -> None:
        super().__init__((ADDRESS, port), _Handler)
        self.pages, self.token = pages, secrets.token_urlsafe(16)
        self.url = f"http://{ADDRESS}:{self.server_address[1]}/{self.token}/"
        self.tickets: set[str] = set()

    def url_for_one_visit(self) -> str:
        """It leads to ``url`` once. Any user can read the command line that starts a browser."""
        self.tickets.add(ticket := secrets.token_urlsafe(16))
        return self.url.replace(self.token, ticket)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser may leave before its answer is ready."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


def listen(pages: Mapping[str, Callable[[], str]], port: int | None) -> PageServer:
    """With no ``port`` it is the usual one, or any that is free."""
    try:
        return PageServer(pages, PORT if port is None else port)
    except (OSError, OverflowError) as error:
        if port is None:
            return listen(pages, 0)
        reason = error.strerror if isinstance(error, OSError) else "the highest is 65535"
        cause = f"port {port} cannot be used: {reason}."
        raise InputError("--port", cause, "Give another, or leave it out for a free one.") from None


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 60

    def setup(self) -> None:
        # A run in this process would take the results that we read for its env's data files.
        threading.current_thread().name = OWN_THREAD
        super().setup()

    def do_GET(self) -> None:
        # Another site can point its own name at this machine, but its requests carry that name.
        # Any port will do, since a tunnel may have another.
        if self.headers.get("Host", "").rsplit(":", 1)[0].lower() not in _HOSTS:
            return self._send(HTTPStatus.FORBIDDEN, f"Ask for this as {' or '.join(_HOSTS)}.")
        token, slash, name = self.path.removeprefix("/").partition("/")
        with suppress(KeyError):
            self.server.tickets.remove(token)
            return self._send(HTTPStatus.SEE_OTHER, "", Location=f"/{self.server.token}/")
        is_reader = secrets.compare_digest(token.encode(), self.server.token.encode())
        if not (is_reader and slash and name in self.server.pages):
            text = "Open the whole address that `rlsweep watch` printed. It is new each time."
            return self._send(HTTPStatus.NOT_FOUND, text)
        try:
            page = self.server.pages[name]()
        except RlsweepError as error:
            return self._send(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        except Exception as error:
            text = masked_text(f"rlsweep failed with {type(error).__name__}: {error}")
            return self._send(HTTPStatus.INTERNAL_SERVER_ERROR, text)
        self._send(HTTPStatus.OK, page)

    def _send(self, status: HTTPStatus, text: str, **headers: str) -> None:
        body, kind = text.encode(errors="replace"), "html" if status == HTTPStatus.OK else "plain"
        tag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
        if status == HTTPStatus.OK and self.headers.get("If-None-Match") == tag:
            status, body = HTTPStatus.NOT_MODIFIED, b""
        self.send_response(status)
        own = {"Content-Type": f"text/{kind}; charset=utf-8", "ETag": tag}
        for name, value in (_HEADERS | own | headers).items():
            self.send_header(name, value)
        if body:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
