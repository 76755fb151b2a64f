"""Starts a controller. When it listens, it prints one line of JSON that says where."""

import asyncio
import gc
import json
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import uvicorn
import uvloop
from pydantic import ValidationError
from starlette.types import ASGIApp

from controller.api.app import build_app, build_metrics_app
from controller.dispatch.queues import QueueUnavailableError
from controller.errors import SetUpError
from controller.pool import PoolSettings
from controller.provisions import Provisions
from controller.service import Controller
from controller.settings import Settings
from controller.store.database import Database, StoreUnavailableError
from controller.store.files import Files
from controller.store.migrate import migrate
from deskfleet.logs import configure_logs


def main() -> None:
    configure_logs()
    try:
        uvloop.run(_serve(Settings()))
    except* ValidationError as found:
        _exit(_explain_settings(_first(found)))
    except* (SetUpError, StoreUnavailableError, QueueUnavailableError) as found:
        _exit(str(_first(found)))


async def _serve(settings: Settings) -> None:
    stop = _stop_requests(settings.attached)
    listener = _listen(settings.host, settings.port)
    for_metrics = _listen(settings.host, settings.metrics_port) if settings.metrics_port else None
    controller, token = _open(settings)
    if settings.attached:
        # A fleet that stays up waits for its broker. A single run says at once that it is away.
        await controller.queue.maintain()
    servers = {_Server(build_app(controller, token)): listener}
    if for_metrics:
        servers[_Server(build_metrics_app(controller))] = for_metrics
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    # What was loaded so far stays for good, so the collector need not walk it again and again.
    gc.freeze()
    async with asyncio.TaskGroup() as group:
        for server, listening in servers.items():
            group.create_task(server.serve([listening]))
        chores = group.create_task(controller.run(url))
        made = {} if settings.token else {"token": token}
        announce(url=url, **made, files=controller.files.location)
        await stop.wait()
        # Pods are stopped first, while they can still report.
        chores.cancel()
        await asyncio.wait([chores])
        controller.database.news.close()
        for server in servers:
            server.should_exit = True
    controller.database.close()


def announce(**facts: str) -> None:
    # The reader may be gone by now. A buffered line would then fail once more, at exit.
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{json.dumps(facts)}\n".encode())


class _Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            # Longer than clients keep an idle connection, so that they are the ones to close it.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def _open(settings: Settings) -> tuple[Controller, str]:
    PoolSettings()  # Read again later, but a mistake must show before the controller says it is up.
    provisions = Provisions.load(settings)
    try:
        if not (settings.token and settings.database and settings.files):
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        token = settings.token or _stored_token(settings)
        files = Files(settings.files or str(settings.data_dir.resolve() / "files"))
    except OSError as error:
        raise SetUpError(f"The data folder cannot be used: {error}") from None
    database = Database(settings.database_url)
    migrate(database)
    return Controller(settings, database, files, provisions), token


def _stored_token(settings: Settings) -> str:
    file = settings.data_dir / "admin-token"
    if not file.exists() or not file.read_text().strip():
        file.touch(mode=0o600)
        file.write_text(f"dft_{secrets.token_urlsafe(32)}\n")
    return file.read_text().strip()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise SetUpError(f"Cannot listen on {host}:{port}: {cause}.") from None


def _stop_requests(attached: bool) -> asyncio.Event:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)

    def wait_for_end_of_input() -> None:
        while os.read(0, 1024):
            pass
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(stop.set)

    if attached:
        threading.Thread(target=wait_for_end_of_input, daemon=True).start()
    return stop


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _explain_settings(error: BaseException) -> str:
    assert isinstance(error, ValidationError)
    return " ".join(
        f"DESKFLEET_{str(each['loc'][0]).upper()}: {each['msg'].removeprefix('Value error, ')}."
        for each in error.errors()
    )


def _exit(message: str) -> None:
    with suppress(BrokenPipeError):
        print(message, file=sys.stderr, flush=True)
    os._exit(2)


if __name__ == "__main__":
    main()
