"""`python -m agent_pod.desktop`: serve one agent's tasks, or check that this machine can."""

import argparse
import asyncio
import functools
import sys
from pathlib import Path

from agent_pod.desktop_protocol.interface import DesktopError
from deskfleet.startup import lasting_imports


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m agent_pod.desktop")
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--check", action="store_true", help="start a sandboxed desktop and stop it")
    job.add_argument("--socket-dir", type=Path, help="the folder shared with the agent")
    parser.add_argument(
        "--landlock",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="whether Landlock is among the ways to keep a container's desktop to its proxy",
    )
    parser.add_argument("--agent-fd", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    try:
        if options.check:
            from agent_pod.agent.desktop_client.bubblewrap import check_sandbox

            asyncio.run(check_sandbox())
        else:
            with lasting_imports():
                from agent_pod.desktop import parent, server

                server.load()
            # A container's rules forbid the namespaces that Chromium's own sandbox needs.
            serve = functools.partial(
                server.serve, options.socket_dir, browser_sandbox=options.agent_fd is not None
            )
            parent.serve_tasks(
                serve, options.socket_dir, options.agent_fd, landlock=options.landlock
            )
    except DesktopError as error:
        print(error, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
