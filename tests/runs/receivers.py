"""Real receivers of notices, on loopback."""

import email
import email.policy
import json
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Webhook(ThreadingHTTPServer):
    """Keeps the JSON that it is sent, unless it `is_down`. It calls `on_post` before it answers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Post)
        self.received, self.refused, self.is_down, self.on_post = [], 0, False, lambda: None
        self.url = f"json://127.0.0.1:{self.server_port}/hook"

    def take(self):
        taken, self.received = self.received, []
        return taken

    def titles(self):
        return [notice["title"].removeprefix("dc-dask: ") for notice in self.take()]

    def handle_error(self, request, client_address):
        """A sender that was killed hears no answer."""


class _Post(BaseHTTPRequestHandler):
    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.on_post()
        if self.server.is_down:
            self.server.refused += 1
        else:
            self.server.received.append(notice)
        self.send_response(503 if self.server.is_down else 200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Mailbox(socketserver.ThreadingTCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Smtp)
        self.received = []
        port = self.server_address[1]
        self.url = f"mailto://example.com:{port}?smtp=127.0.0.1&mode=insecure&from=dq@example.com&to=oncall@example.com"


class _Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                message = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(message, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
