"""The commands that need no key: `demo` and `standin`."""

import contextlib
import os
import signal
import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from deskfleet.cli.commands.options import DEFAULT_DATA_DIR, AsJson, Concurrency
from deskfleet.cli.output.terminal import counted, say

if TYPE_CHECKING:
    from deskfleet.standin import StandIn

_LIVE_TASKS, _LIVE_BUDGET_USD = 3, 1.0
_STAND_IN_TASKS = 12
# Apart from real runs, whose daily budget would otherwise count the stand-in's dollars.
_DATA_DIR = DEFAULT_DATA_DIR / "demo"
# Long enough to watch in the console.
_REPLY_S = 0.5


def demo(
    live: Annotated[
        bool, Option("--live", metavar="", help=f"Use Claude, for ${_LIVE_BUDGET_USD:.0f} at most.")
    ] = False,
    tasks: Annotated[
        int | None,
        Option(
            min=1,
            max=1000,
            metavar="N",
            help=f"How many invoices: {_STAND_IN_TASKS} by default, {_LIVE_TASKS} with --live.",
        ),
    ] = None,
    concurrency: Concurrency = 4,
    keep_up: Annotated[
        bool, Option("--keep-up", metavar="", help="Leave the console up afterwards, until Ctrl-C.")
    ] = False,
    data_dir: Annotated[
        Path, Option(metavar="DIR", help="Where records and screenshots go.")
    ] = _DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Enter invoices in a bundled application, with a free stand-in for the model."""
    from deskfleet.cli.batch.follow import Outcome
    from deskfleet.cli.batch.run_locally import run_locally
    from deskfleet.demo.application import Application
    from deskfleet.demo.invoices import discrepancies, invoices
    from deskfleet.demo.policy import enter_invoice
    from deskfleet.standin import StandIn
    from deskfleet.taskfiles import TaskFile

    wanted = invoices(tasks or (_LIVE_TASKS if live else _STAND_IN_TASKS))
    problems: list[str] = []

    def audit(outcome: Outcome) -> None:
        problems.extend(discrepancies(wanted, application.entries, outcome.results))
        _report(problems, len(wanted), live)
        if not keep_up:
            say("To look around the console afterwards, add --keep-up.")
        elif not outcome.stop:
            _stay_up()

    with contextlib.ExitStack() as stack:
        application = stack.enter_context(Application())
        if live:
            env = {}
            say(f"The model is Claude. This costs ${_LIVE_BUDGET_USD:.2f} at most.", "bold")
        else:
            model = StandIn(enter_invoice, latency_s=_REPLY_S, keep_bodies=False)
            env = _pointing_at(stack.enter_context(model))
            say("The model is a stand-in, not Claude: a script that reads the screenshots.", "bold")
            say("The desktops and the fleet are real. The dollars are simulated.")
        say(f"The application is at {application.url}")
        batch = TaskFile(
            name=f"demo-{datetime.now().astimezone():%Y%m%d-%H%M%S}",
            tasks=[invoice.task(application.url) for invoice in wanted],
            max_cost_usd=_LIVE_BUDGET_USD if live else None,
        )
        outcome = run_locally(
            batch,
            data_dir=data_dir,
            concurrency=concurrency,
            as_json=as_json,
            # Its retention must not delete from a file store that a real fleet's records name.
            env={**env, "DESKFLEET_FILES": None},
            before_stopping=audit,
        )
    raise Exit(outcome.exit_status or int(bool(problems)))


def _stay_up() -> None:
    with contextlib.suppress(KeyboardInterrupt):
        # A script's background job starts with SIGINT ignored, and a container gets SIGTERM.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
        say("The console and the application stay up. Ctrl-C stops them.")
        while True:
            time.sleep(1)


def _pointing_at(model: "StandIn") -> dict[str, str | None]:
    """The user's own key, gateway and proxy play no part."""
    own = dict.fromkeys(name for name in os.environ if name.startswith("ANTHROPIC_"))
    return {**own, **model.env, "NO_PROXY": model.host, "no_proxy": model.host}


def _report(problems: list[str], count: int, live: bool) -> None:
    say()
    for problem in problems:
        say(problem, "red")
    if not problems:
        say(
            f"The application stored {counted(count, 'invoice')}, each once and as given, "
            "and every answer has the right receipt number.",
            "green",
        )
    if not live:
        say("That was a stand-in, and nothing was charged. `deskfleet demo --live` uses Claude.")


def standin(
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 is any port.")] = 8787,
    latency_s: Annotated[
        float, Option(min=0, metavar="X", help="Seconds that each reply takes.")
    ] = 0,
) -> None:
    """Serve a free stand-in for the model, to rehearse a task file. It only looks."""
    from deskfleet.standin.command_line import main

    main(host, port, latency_s)
