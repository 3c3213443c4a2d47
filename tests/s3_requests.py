"""Counting the requests that our own S3 server gets, by relaying them on loopback."""

import re
import select
import socket
import socketserver
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from urllib.parse import unquote, urlsplit

# A client waits for each answer, so a request begins a read of its connection.
_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP/1\.1\r\n")
# A busy server is asked again, which says nothing of how many requests rlsweep makes.
_RETRY = re.compile(rb"amz-sdk-request: [^\r]*attempt=(?!1\b)")


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        with suppress(OSError), socket.create_connection(self.server.behind) as server:
            for each in client, server:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source, *_ = select.select([client, server], [], [])[0]
                if not (data := source.recv(2**16)):
                    return
                if source is client and (found := _REQUEST.match(data)) and not _RETRY.search(data):
                    method, target = (unquote(part.decode()) for part in found.groups())
                    self.server.seen.append(("LIST" if "list-type=" in target else method, target))
                (server if source is client else client).sendall(data)


class _Counter(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.behind, self.seen = ("127.0.0.1", urlsplit(endpoint).port), []
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"

    def take(self):
        """The kind and the target of each request since the last call."""
        seen, self.seen = self.seen, []
        return seen


def kinds(requests):
    return Counter(kind for kind, _ in requests)


@contextmanager
def counting(endpoint):
    """Give clients its ``endpoint`` in place of the server's."""
    with _Counter(endpoint) as counter:
        threading.Thread(target=counter.serve_forever, daemon=True).start()
        try:
            yield counter
        finally:
            counter.shutdown()
