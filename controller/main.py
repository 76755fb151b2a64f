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
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import structlog
import uvicorn
import uvloop
from pydantic import ValidationError
from starlette.types import ASGIApp

from controller.api.app import build_app, build_metrics_app
from controller.api.connection import Connection
from controller.config.settings import Settings, explain_settings
from controller.config.task_resources import TaskResources
from controller.errors import FatalError, QueueUnavailableError, StoreUnavailableError
from controller.service import Controller
from controller.store import file_permissions
from controller.store.database import Database
from controller.store.database_copy import open_read_only
from controller.store.file_store import FileStore
from controller.store.migrate import migrate
from deskfleet.default_folder import NoHomeError
from deskfleet.logs import configure_logs
from deskfleet.private_files import make_folder, write_file

log = structlog.get_logger()

_TOKEN_FILE = "admin-token"
_CONSOLE = Path("/dev/console")
_CLOSING_WAIT_S = 2
# Between two collections. At the default of 700, each request that waits for a commit grows old,
# and the old objects of a thousand connections are walked again and again.
_YOUNG_OBJECTS = 50_000


def main() -> None:
    configure_logs()
    try:
        with ExitStack() as stores:
            uvloop.run(_serve(Settings(), stores))
    except* ValidationError as found:
        _exit(explain_settings(_first(found)))
    except* (FatalError, NoHomeError, StoreUnavailableError, QueueUnavailableError) as found:
        _exit(str(_first(found)))


async def _serve(settings: Settings, stores: ExitStack) -> None:
    drain, interrupt = _stop_requests(settings.attached)
    listener = _listen(settings.host, settings.port)
    for_metrics = _listen(settings.host, settings.metrics_port) if settings.metrics_port else None
    controller, token = _open(settings, stores)
    if settings.purpose == "work":
        await controller.files.watch.check()
    if settings.attached:
        # A fleet that stays up waits for its broker. A single run fails at once without it.
        await controller.maintain_queue()
    servers = {_HttpServer(build_app(controller, token)): listener}
    if for_metrics:
        servers[_HttpServer(build_metrics_app(controller))] = for_metrics
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    # What was loaded so far stays for good, so the collector need not walk it again and again.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    async with asyncio.TaskGroup() as group:
        for server, listening in servers.items():
            group.create_task(server.serve([listening]))
        jobs = group.create_task(controller.run(url))
        announce(url=url, **_token_fields(settings, token), files=controller.files.location)
        await drain.wait()
        controller.stop_when_drained()
        jobs.add_done_callback(lambda _: interrupt.set())
        await interrupt.wait()
        # Pods are stopped first, while they can still report.
        jobs.cancel()
        await asyncio.wait([jobs])
        controller.database.notifier.close()
        for server in servers:
            server.should_exit = True


def announce(**fields: str) -> None:
    # The reader may be gone by now. A buffered line would then fail once more, at exit.
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{json.dumps(fields)}\n".encode())


def _token_fields(settings: Settings, token: str) -> dict[str, str]:
    if settings.token:
        return {}
    kept = {"token_file": str(settings.data_dir.resolve() / _TOKEN_FILE)}
    return {"token": token} | kept if _is_unlogged_terminal(sys.stdout.fileno()) else kept


def _is_unlogged_terminal(descriptor: int) -> bool:
    """The terminal that `--tty` gives a container is its console, and goes to its log."""
    with suppress(OSError):
        if os.path.samestat(os.fstat(descriptor), _CONSOLE.stat()):
            return False
    return os.isatty(descriptor)


class _HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            http=Connection,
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


def _open(settings: Settings, stores: ExitStack) -> tuple[Controller, str]:
    resources = TaskResources.load(settings)
    looking = settings.purpose == "look"
    try:
        if not looking and not (settings.token and settings.database and settings.files):
            make_folder(settings.data_dir)
        token = settings.token or _stored_token(settings.data_dir / _TOKEN_FILE)
    except OSError as error:
        raise FatalError(f"The data folder cannot be used: {error}") from None
    files = FileStore(settings.files_location, read_only=looking)
    if looking:
        database = stores.enter_context(open_read_only(settings.database_url))
    else:
        _close_to_others(settings.data_dir, files)
        database = stores.enter_context(closing(Database(settings.database_url)))
        migrate(database)
    return Controller(settings, database, files, resources), token


def _close_to_others(data_dir: Path, files: FileStore) -> None:
    """The first pass over a large store that was left open must not hold up the start."""

    def close() -> None:
        try:
            file_permissions.close_data_folder(data_dir)
            if files.folder:
                file_permissions.close_file_store(files.folder)
        except OSError as error:
            log.warning("stored data may be readable by other users", cause=str(error))

    closer = threading.Thread(target=close, daemon=True)
    closer.start()
    closer.join(_CLOSING_WAIT_S)


def _stored_token(file: Path) -> str:
    if not file.exists() or not file.read_text().strip():
        write_file(file, f"dft_{secrets.token_urlsafe(32)}\n".encode())
    return file.read_text().strip()


def _listen(host: str, port: int) -> socket.socket:
    """`::` is every address, in each family that the machine has."""
    both = host == "::" and socket.has_dualstack_ipv6()
    if host == "::" and not both:
        host = "0.0.0.0"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096, dualstack_ipv6=both)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise FatalError(f"Cannot listen on {host}:{port}: {cause}.") from None


def _stop_requests(attached: bool) -> tuple[asyncio.Event, asyncio.Event]:
    """The first signal asks for a drain, the second for an interruption. End of input is both."""
    drain, interrupt, loop = asyncio.Event(), asyncio.Event(), asyncio.get_running_loop()

    def ask() -> None:
        (interrupt if drain.is_set() else drain).set()

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, ask)

    def wait_for_end_of_input() -> None:
        while os.read(0, 1024):
            pass
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(interrupt.set)
            loop.call_soon_threadsafe(drain.set)

    if attached:
        threading.Thread(target=wait_for_end_of_input, daemon=True).start()
    return drain, interrupt


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _exit(message: str) -> None:
    with suppress(BrokenPipeError):
        print(message, file=sys.stderr, flush=True)
    os._exit(2)
