"""The sandbox's first process. It forks a server for each task, and wipes the sandbox after it.

It has one connection to the agent, made before any task exists, so no task can pose as either
end. The agent passes each task's connection over that one. This process never reads from those,
and so holds nothing of a task that a later server could inherit.

It says one thing at the start and one after each task: why no task can follow, or nothing.
"""

import contextlib
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from agent_pod.desktop.isolation import own_process
from agent_pod.desktop.isolation.confinement import confine
from agent_pod.desktop.wipe.errors import WipeError
from agent_pod.desktop.wipe.wiper import Wiper
from agent_pod.desktop_protocol.interface import DesktopError
from agent_pod.desktop_protocol.wire import SOCKET_NAME, WireReply, pack

Serve = Callable[[socket.socket], None]

_POLL_S = 0.05


def serve_tasks(serve: Serve, folder: Path, agent_fd: int | None, *, landlock: bool) -> None:
    """`agent_fd` is the sandbox's ready-made connection. Without it, this is a container."""
    # Process 1 gets no signal that it has no handler for, and Python has one for this.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    agent = _reach_agent(folder) if agent_fd is None else socket.socket(fileno=agent_fd)
    with agent, contextlib.suppress(ConnectionError):
        if agent_fd is None:
            _confine_container(agent, landlock)
        own_process.close_to_others()
        try:
            wiper = Wiper()
        except WipeError as error:
            _announce_last(agent, f"This desktop serves only one task, because {error}.")
            _serve_next(agent, serve)
            return
        agent.sendall(pack(WireReply()))
        while _serve_next(agent, serve):
            try:
                wiper.wipe()
            except WipeError as error:
                _announce_last(agent, f"This desktop serves no further task, because {error}.")
                return
            agent.sendall(pack(WireReply()))


def _reach_agent(folder: Path) -> socket.socket:
    """SIGTERM ends the wait. Once connected, only the agent ends the desktop."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    agent = socket.socket(socket.AF_UNIX)
    while agent.connect_ex(str(folder / SOCKET_NAME)):
        time.sleep(_POLL_S)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    return agent


def _confine_container(agent: socket.socket, landlock: bool) -> None:
    try:
        way = confine(use_landlock=landlock)
    except DesktopError as refusal:
        agent.sendall(pack(WireReply(outcome="dead", reason=str(refusal))))
        raise
    print(f"The desktop is kept to its proxy by {way}.", flush=True)


def _announce_last(agent: socket.socket, reason: str) -> None:
    print(reason, flush=True)
    agent.sendall(pack(WireReply(reason=reason)))


def _serve_next(agent: socket.socket, serve: Serve) -> bool:
    """Returns when the task is over. False if the agent has left."""
    if not (passed := socket.recv_fds(agent, 1, 1)[1]):
        return False
    with socket.socket(fileno=passed[0]) as connection:
        # The pipe closes when the server ends. gVisor has no descriptors for processes.
        ended, alive = os.pipe()
        if (server := os.fork()) == 0:
            try:
                agent.close()
                own_process.keep_only(connection.fileno(), alive)
                serve(connection)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.close(alive)
        # The server is not trusted to notice the end: the task may have stopped it.
        watched = select.poll()
        watched.register(ended, select.POLLIN)
        watched.register(connection, select.POLLRDHUP)
        watched.register(agent, select.POLLRDHUP)
        happened = dict(watched.poll())
        os.close(ended)
        os.kill(server, signal.SIGKILL)
    return agent.fileno() not in happened
