"""The little of HTTP that is handled below the web framework."""

from starlette.types import Receive, Scope, Send

from controller.errors import RequestError, TooLargeError
from deskfleet import limits


def header(scope: Scope, name: bytes) -> str:
    return next((value for key, value in scope["headers"] if key == name), b"").decode("latin-1")


def bearer_token(scope: Scope) -> str:
    scheme, _, token = header(scope, b"authorization").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def limit_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"This request may hold {limit // limits.MIB} MiB at most.")


async def read_body(receive: Receive, limit: int = limits.REQUEST_BYTES) -> bytes:
    parts: list[bytes] = []
    size = 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RequestError("The request was cut short.")
        parts.append(message.get("body", b""))
        size += len(parts[-1])
        limit_size(size, limit)
        if not message.get("more_body"):
            return b"".join(parts)


async def respond(send: Send, status: int, body: bytes, kind: bytes = b"application/json") -> None:
    headers = [(b"content-type", kind), (b"content-length", b"%d" % len(body))]
    if status == 401:
        headers.append((b"www-authenticate", b"Bearer"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
