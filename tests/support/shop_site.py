"""A shop on loopback, with a password, a price that can change and a button that pays."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

PAY_BUTTON = (640, 600)

_SIGN_IN = "<form method=post action=/in><input name=password type=password autofocus></form>"
_ORDER = """<p>Order 7 costs <span id=price>{price}</span> euros.<form method=post action=/pay>
<input aria-label=Reference autofocus>
<button style="position:fixed;left:20%;top:50%;width:60%;height:50%">Pay</button></form>
<script>new EventSource("/price").onmessage = sent => {{
  price.textContent = sent.data;
  requestAnimationFrame(() => setTimeout(fetch, 300, "/shown")) }}</script>"""


class Shop(ThreadingHTTPServer):
    def __init__(self, password=""):
        super().__init__(("127.0.0.1", 0), _Visit)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.password, self.price = password, 10
        self.connections, self.payments = 0, []
        self.price_changed, self.price_shown = threading.Event(), threading.Event()

    def change_price(self, price):
        self.price = price
        self.price_changed.set()
        assert self.price_shown.wait(60)

    def verify_request(self, *_):
        self.connections += 1
        return True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.price_changed.set()
        self.server_close()


class _Visit(BaseHTTPRequestHandler):
    def do_GET(self):
        shop = self.server
        if self.path == "/price":
            self._answer("", "text/event-stream")
            shop.price_changed.wait()
            self.wfile.write(f"retry: 999999\ndata: {shop.price}\n\n".encode())
        elif self.path == "/shown":
            shop.price_shown.set()
            self._answer("")
        elif self.path == "/orders/7":
            login = "Basic " + base64.b64encode(f"robot:{shop.password}".encode()).decode()
            state = "paid" if shop.payments else "open"
            self._answer(state if self.headers["Authorization"] == login else "who are you?")
        else:
            self._answer(_ORDER.format(price=shop.price) if self.path == "/order" else _SIGN_IN)

    def do_POST(self):
        shop = self.server
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode())
        if self.path == "/pay":
            shop.payments.append(shop.price)
            self._answer("Thank you.")
        elif form.get("password") == [shop.password]:
            self._answer(_ORDER.format(price=shop.price))
        else:
            self._answer(_SIGN_IN)

    def _answer(self, text, kind="text/html"):
        self.send_response(200)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
