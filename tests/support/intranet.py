"""Servers on loopback as an old intranet has them: with sign-ins, odd answers and certificates."""

import base64
import hashlib
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list

import spnego
from spnego.exceptions import SpnegoError

DOMAIN, USER, PASSWORD = "CORP", "ada", "p@ss/w%41rd #é{}?"
LOGIN = f"{DOMAIN}\\{USER}"


def ntlm_accounts(folder):
    """The file that pyspnego checks passwords against. Name it in NTLM_USER_FILE."""
    (path := folder / "accounts").write_text(f"{DOMAIN}:{USER}:{PASSWORD}\n")
    return str(path)


def make_certificate(folder, name, options):
    """Writes NAME.pem and NAME.key. It signs itself, unless `options` name an authority."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    command = f"{new} -keyout {name}.key -out {name}.pem {options}".split()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem"


def serving_with(certificate, clients_of=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    if clients_of:
        context.load_verify_locations(clients_of)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


class Intranet(ThreadingHTTPServer):
    """A path under /basic, /digest, /ntlm or /negotiate asks for that sign-in.

    `pages` gives a path its HTML, or as bytes its whole answer. A page reports by asking for
    `/report?WORDS`.
    """

    def __init__(self, tls=None, name="127.0.0.1"):
        self.pages, self.reports, self.sign_ins, self.visitors = {}, [], [], []
        self.languages, self._tls = set(), tls
        super().__init__(("127.0.0.1", 0), IntranetHandler)
        self.host = f"{name}:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def finish_request(self, request, address):
        with suppress(OSError):
            if self._tls:
                request = self._tls.wrap_socket(request, True, do_handshake_on_connect=False)
            with request:
                try:
                    IntranetHandler(request, address, self)
                except ssl.SSLError:
                    # Closing with bytes unread would send a reset in place of TLS's alert.
                    socket.socket.recv(request, 65536)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class IntranetHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    _ntlm = None

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.languages.add(self.headers.get("Accept-Language"))
        if isinstance(self.connection, ssl.SSLSocket) and (peer := self.connection.getpeercert()):
            self.server.visitors.append(peer["subject"][0][0][1])
        path, _, query = self.path.partition("?")
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        ask = getattr(self, f"_ask_{path.split('/')[1]}", None)
        if challenges := ask and ask(scheme, token):
            return self._send(401, "", [("WWW-Authenticate", each) for each in challenges])
        if path.endswith("/report"):
            self.server.reports.append(query)
        page = self.server.pages.get(path, "A page")
        if isinstance(page, bytes):
            self.close_connection = True
            return self.wfile.write(page)
        kind = "text/javascript" if path.endswith(".js") else "text/html; charset=utf-8"
        return self._send(200, page, [("Content-Type", kind)])

    do_GET = do_HEAD = do_POST = answer

    def _send(self, status, text, headers):
        self.send_response(status)
        for header in [*headers, ("Content-Length", len(text.encode()))]:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else text.encode())

    def _judged(self, is_right):
        self.server.sign_ins.append(is_right)
        return is_right

    def _ask_basic(self, scheme, token):
        right = f"{LOGIN}:{PASSWORD}".encode()
        if not (scheme == "Basic" and self._judged(base64.b64decode(token) == right)):
            return ['Basic realm="Payroll"']
        return None

    def _ask_digest(self, scheme, token):
        def md5(*parts):
            return hashlib.md5(":".join(parts).encode()).hexdigest()

        if scheme == "Digest":
            given = parse_keqv_list(parse_http_list(token))
            secret, request = md5(LOGIN, "Payroll", PASSWORD), md5(self.command, given["uri"])
            right = md5(secret, "n0nce", given["nc"], given["cnonce"], "auth", request)
            if self._judged(given["response"] == right):
                return None
        return ['Digest realm="Payroll", nonce="n0nce", qop="auth"']

    def _ask_ntlm(self, scheme, token):
        """Like IIS, it signs the connection in, and not the request."""
        if scheme == "NTLM":
            message = base64.b64decode(token)
            if message[8] == 1:
                self._ntlm = spnego.server(
                    protocol="ntlm", options=spnego.NegotiateOptions.use_ntlm
                )
                return [f"NTLM {base64.b64encode(self._ntlm.step(message)).decode()}"]
            if self._ntlm:
                with suppress(SpnegoError):
                    self._ntlm.step(message)
                self._judged(self._ntlm.complete)
        return None if self._ntlm and self._ntlm.complete else ["NTLM"]

    def _ask_negotiate(self, scheme, token):
        challenges = self._ask_ntlm(scheme, token)
        return ["Negotiate", "NTLM"] if challenges == ["NTLM"] else challenges

    def log_message(self, *_):
        pass
