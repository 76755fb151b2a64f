"""A web application on loopback that answers, or fails, as it is told."""

import socket
import struct
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Application(ThreadingHTTPServer):
    """`answer` is a status for every request, or "reset". `answers` gives some paths their own."""

    def __init__(self, tls=None):
        self.answer, self.answers, self.requests, self._tls = 200, {}, [], tls
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def finish_request(self, request, address):
        if self.answer == "reset":
            request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            request.recv(4096)
            request.close()
            return
        with suppress(OSError):
            line = self._tls.wrap_socket(request, server_side=True) if self._tls else request
            with line:
                Handler(line, address, self)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers.get("Authorization")))
        answer = self.server.answers.get(self.path, self.server.answer)
        self.send_response(302 if isinstance(answer, str) else answer)
        self.send_header("Location", answer)
        self.send_header("WWW-Authenticate", 'Basic realm="app"')
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", "6")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else b"A page")

    do_GET = do_HEAD = do_POST = do_CONNECT = answer

    def log_message(self, *_):
        pass
