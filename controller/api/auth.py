"""Authentication. Every request passes here: its token and size are checked before its body."""

import hmac
import re
import time
from urllib.parse import quote, unquote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from controller import access, errors
from controller.api.asgi import bearer_token, header, limit_size, respond
from controller.api.bodies import Bodies
from controller.api.shared_answers import MAX_AGE, SharedAnswers
from controller.service import Controller
from deskfleet import limits
from deskfleet.schema.api import Problem
from deskfleet.schema.hosts import is_loopback

_HOW_TO_SCRAPE = (
    "/metrics shows every project. Set DESKFLEET_METRICS_TOKEN on the controller and send it as "
    "'Authorization: Bearer TOKEN', or set DESKFLEET_METRICS_PORT and scrape that port."
)
# Such as Forwarded, X-Forwarded-For, X-Real-IP, CF-Connecting-IP and X-Envoy-Original-Path.
_ADDED_BY_PROXIES = re.compile(rb"forwarded|original|proxy|^via$|-ip$")
_HOST_AND_PORT = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d+)?")
_TOKEN_KNOWN_S = 2


class AuthMiddleware:
    def __init__(
        self, public: ASGIApp, pods: ASGIApp, controller: Controller, token: str, bodies: Bodies
    ) -> None:
        self._bodies = bodies
        self._public = public
        self._shared = SharedAnswers(public)
        self._pods = pods
        self._database = controller.database
        self._operator_token = token
        self._settings = controller.settings
        self._known: dict[str, access.Caller] = {}
        self._known_since = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(("/v1/", "/metrics")):
            send = _uncached(send)
        try:
            if scope["path"].startswith("/pod/"):
                await self._pods(scope, receive, send)
            elif scope["path"].startswith("/v1/"):
                await self._admit(scope, receive, send)
            elif scope["path"].startswith("/metrics"):
                await self._require_scraper(scope)
                await self._public(scope, receive, send)
            else:
                await self._public(scope, receive, send)
        except (errors.RequestError, errors.StoreUnavailableError) as error:
            await respond(send, *refusal(error))

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_read, token = scope["method"] == "GET", bearer_token(scope)
        may_be_old = is_read and header(scope, MAX_AGE)
        caller = await (self._recognise(token) if may_be_old else self._identify(token))
        if caller is None:
            raise errors.UnauthorizedError("Send a valid token as 'Authorization: Bearer TOKEN'.")
        limit_size(int(header(scope, b"content-length") or 0), limits.REQUEST_BYTES)
        if b"%00" in scope["raw_path"] + scope["query_string"]:
            raise errors.InvalidError("The address holds a NUL character.")
        # A name may hold a slash, so each segment stays encoded until its route has matched.
        segments = scope["raw_path"].decode(errors="replace").split("/")
        path = "/".join(quote(unquote(segment), safe="") for segment in segments)
        # `curl -d` calls JSON a form. No route takes one, and no browser adds a token by itself.
        headers = [(name, value) for name, value in scope["headers"] if name != b"content-type"]
        headers.append((b"content-type", b"application/json"))
        admitted = {**scope, "path": path, "headers": headers, "caller": caller}
        async with self._bodies.received(receive) as body:
            unread = [{"type": "http.request", "body": body}]

            async def replay() -> Message:
                return unread.pop() if unread else await receive()

            await self._shared(admitted, replay, send)
        if not is_read:
            # It may have revoked a token.
            self._known = {}

    async def _require_scraper(self, scope: Scope) -> None:
        token, own = bearer_token(scope), self._settings.metrics_token
        if _matches(token, own) if own else _is_plainly_local(self._settings.host, scope):
            return
        caller = await self._identify(token)
        if caller is None:
            raise errors.UnauthorizedError(_HOW_TO_SCRAPE)
        if not caller.is_operator:
            raise errors.ForbiddenError(_HOW_TO_SCRAPE)

    async def _recognise(self, token: str) -> access.Caller | None:
        """To look a token up costs twice as much as to send a shared answer."""
        if time.monotonic() - self._known_since > _TOKEN_KNOWN_S:
            self._known, self._known_since = {}, time.monotonic()
        known = self._known
        if token not in known and (caller := await self._identify(token)):
            known[token] = caller
        return known.get(token)

    async def _identify(self, token: str) -> access.Caller | None:
        if not token:
            return None
        if _matches(token, self._operator_token):
            return access.OPERATOR
        return await self._database.read(access.find_caller, token)


def _uncached(send: Send) -> Send:
    """A browser or a proxy would give its copy to somebody with no token."""

    async def send_uncached(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message.get("headers", ()), (b"cache-control", b"no-store")]
        await send(message)

    return send_uncached


def _matches(sent: str, secret: str) -> bool:
    return hmac.compare_digest(sent.encode("latin-1"), secret.encode())


def refusal(error: Exception) -> tuple[int, bytes]:
    status = error.status if isinstance(error, errors.RequestError) else 503
    text = str(error).encode(errors="replace").decode()
    return status, Problem(detail=text).model_dump_json().encode()


def _is_plainly_local(listens_on: str, scope: Scope) -> bool:
    """Whether the request comes from the controller's own machine.

    The peer's address proves nothing: a reverse proxy connects from loopback too.
    """
    host = _HOST_AND_PORT.fullmatch(header(scope, b"host"))
    return (
        is_loopback(listens_on)
        # Another name is a proxy's, or that of a page which has pointed its own name here.
        and host is not None
        and is_loopback(host[1] or host[2])
        # Left to its defaults, nginx adds no header, but speaks HTTP/1.0.
        and scope["http_version"] != "1.0"
        and not any(_ADDED_BY_PROXIES.search(name) for name, _ in scope["headers"])
    )
