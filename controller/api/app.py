"""Puts the routes together."""

from functools import cache
from json import JSONDecodeError

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from controller.api.auth import AuthMiddleware, refusal
from controller.api.bodies import Bodies
from controller.api.dependencies import Service
from controller.api.routes import (
    accounts,
    batches,
    console,
    deletion,
    exports,
    fleet,
    inbox,
    jobs,
    routines,
    sheets,
    tasks,
)
from controller.api.routes.pods import PodRoutes
from controller.config.settings import VERSION
from controller.errors import InvalidError, RequestError, StoreUnavailableError
from controller.metrics_export.scrape import CONTENT_TYPE, scrape
from controller.service import Controller
from controller.store import queries
from deskfleet.schema.api import Problem
from deskfleet.schema.validation_messages import explain

_open = APIRouter(tags=["health"])
_metrics = APIRouter(tags=["health"])


@_open.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@_open.get("/readyz")
async def is_ready(service: Service) -> dict[str, str]:
    await service.database.read(queries.fleet_state.get, queries.fleet_state.IDENTITY)
    return {"status": "ok"}


@_metrics.get("/metrics", response_class=Response)
async def get_metrics(service: Service) -> Response:
    text = await service.database.read(scrape, service.rules, service.queue.problem)
    return Response(text, media_type=CONTENT_TYPE)


def build_app(controller: Controller, operator_token: str) -> ASGIApp:
    bodies = Bodies()
    public, pods = _served_by(controller, _public_routes()), PodRoutes(controller, bodies)
    return bodies.sending(AuthMiddleware(public, pods, controller, operator_token, bodies))


@cache
def _public_routes() -> ASGIApp:
    """They are slow to put together and hold no state, so a process does it once."""
    # The framework's own documentation pages load scripts from elsewhere.
    app = FastAPI(title="deskfleet", version=VERSION, docs_url=None, redoc_url=None)
    app.include_router(_open)
    app.include_router(console.router)
    # The middleware checks tokens. This only tells /openapi.json so.
    bearer = [Depends(HTTPBearer(auto_error=False))]
    app.include_router(_metrics, dependencies=bearer)
    subjects = batches, sheets, exports, tasks, inbox, jobs, routines, accounts, deletion, fleet
    for module in subjects:
        app.include_router(
            module.router, dependencies=bearer, responses={"4XX": {"model": Problem}}
        )
    for kind in (RequestError, StoreUnavailableError, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    # The framework's status for a body that its parser gave up on.
    app.add_exception_handler(400, _refuse)
    return app


def build_metrics_app(controller: Controller) -> ASGIApp:
    """What the port of the metrics serves: them alone, to whoever can reach it."""
    app = FastAPI(openapi_url=None)
    app.include_router(_metrics)
    app.add_exception_handler(StoreUnavailableError, _refuse)
    return Bodies().sending(_served_by(controller, app))


def _served_by(controller: Controller, routes: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        await routes({**scope, "controller": controller}, receive, send)

    return serve


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError | HTTPException) and error.__cause__:
        error = InvalidError(f"The body cannot be read as JSON: {_unreadable(error.__cause__)}.")
    elif isinstance(error, RequestValidationError):
        # Each place starts with "body", "query" or "path".
        found = [{**each, "loc": each["loc"][1:] or each["loc"]} for each in error.errors()]
        error = InvalidError(explain(found, error.body))
    status, body = refusal(error)
    return Response(body, status, media_type="application/json")


def _unreadable(cause: BaseException) -> str:
    match cause:
        case JSONDecodeError():
            return f"line {cause.lineno}, column {cause.colno}: {cause.msg}"
        case UnicodeDecodeError():
            return f"byte {cause.start} is not UTF-8"
        case RecursionError():
            return "it is nested too deeply"
        case _:
            return "it holds a number with too many digits"
