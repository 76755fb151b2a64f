"""The `doctor` command."""

import os
import subprocess
from typing import Annotated

from typer import Exit, Option

from deskfleet.cli.output.terminal import indented, show


def doctor(
    live: Annotated[
        bool, Option("--live", metavar="", help="Also try the real API, which costs a few cents.")
    ] = False,
    model: Annotated[str | None, Option(metavar="NAME", help="The model for --live.")] = None,
) -> None:
    """Check that this machine can run tasks, and say how to mend what it cannot."""
    from deskfleet.cli.local.controller_process import PYTHON
    from deskfleet.cli.local.preflight_checks import desktop_problem, key_problem, system_problem

    problems = {
        "Desktop": system_problem() or desktop_problem(os.environ),
        "API key": key_problem(os.environ),
    }
    if os.environ.get("DESKFLEET_URL"):
        problems["Fleet at DESKFLEET_URL"] = _fleet_problem()
    for subject, problem in problems.items():
        show(f"{subject}: {'not ready' if problem else 'ok'}", "red" if problem else "green")
        if problem:
            show(indented(problem, "  "))
    healthy = not any(problems.values())
    if live and not problems["API key"]:
        probe = [*PYTHON, "agent_pod.loop.probe", *([model] if model else [])]
        healthy &= subprocess.run(probe, stdin=subprocess.DEVNULL).returncode == 0
    raise Exit(0 if healthy else 2)


def _fleet_problem() -> str | None:
    from deskfleet.client import Client, FleetError

    try:
        with Client(patience_s=0) as client:
            fleet = client.fleet()
    except FleetError as error:
        return str(error)
    return fleet.hold.message if fleet.hold else fleet.pod_problem
