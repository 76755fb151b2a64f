"""The commands that start work: `run`, `submit` and `serve`."""

import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from deskfleet.cli.commands.options import (
    DEFAULT_DATA_DIR,
    AsJson,
    Broker,
    Concurrency,
    Database,
    DataDir,
)
from deskfleet.cli.output.terminal import SetupError, hold_words, say, show_json

if TYPE_CHECKING:
    from deskfleet.cli.batch.follow import Outcome, Stop
    from deskfleet.schema.api import Batch

_BATCH, _SHEET = "The batch", "A sheet"

File = Annotated[
    Path,
    Argument(metavar="FILE", help="Tasks in YAML, JSON or JSON Lines; or CSV, TSV or xlsx rows."),
]
Name = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Its name, by default the file's. A known name carries on, and repeats nothing.",
        rich_help_panel=_BATCH,
    ),
]
Budget = Annotated[
    float | None, Option(metavar="X", help="Its budget in dollars.", rich_help_panel=_BATCH)
]
MaxRunning = Annotated[
    int | None,
    Option(min=1, metavar="N", help="The most of its tasks at once.", rich_help_panel=_BATCH),
]
StartUrl = Annotated[
    str | None, Option(metavar="URL", help="The page that tasks start on.", rich_help_panel=_BATCH)
]
AllowHost = Annotated[
    list[str] | None,
    Option(metavar="HOST", help="A host that tasks may reach; repeat it.", rich_help_panel=_BATCH),
]
AllowFiles = Annotated[
    list[Path] | None,
    Option(
        metavar="DIR",
        help="Another folder or file that tasks may attach; repeat it.",
        rich_help_panel=_BATCH,
    ),
]
Defaults = Annotated[
    Path | None,
    Option(metavar="FILE", help="Fields for every task, in YAML or JSON.", rich_help_panel=_BATCH),
]
Limit = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Try the first N; project the cost.", rich_help_panel=_BATCH),
]
DryRun = Annotated[
    bool,
    Option(
        "--dry-run", metavar="", help="Show the tasks, and run nothing.", rich_help_panel=_BATCH
    ),
]
Encoding = Annotated[
    str, Option(metavar="NAME", help="The file's text encoding.", rich_help_panel=_BATCH)
]
Template = Annotated[
    str | None,
    Option(metavar="TEXT", help="The instruction, with {column} fields.", rich_help_panel=_SHEET),
]
IdColumn = Annotated[
    str | None,
    Option(metavar="NAME", help="The column that names the tasks.", rich_help_panel=_SHEET),
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="Which sheet of a workbook.", rich_help_panel=_SHEET)
]


def run(
    file: File,
    concurrency: Concurrency = 4,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    broker: Broker = None,
    database: Database = None,
    as_json: AsJson = False,
    batch: Name = None,
    max_cost_usd: Budget = None,
    max_running: MaxRunning = None,
    start_url: StartUrl = None,
    allow_host: AllowHost = None,
    allow_files: AllowFiles = None,
    defaults: Defaults = None,
    limit: Limit = None,
    dry_run: DryRun = False,
    encoding: Encoding = "utf-8",
    template: Template = None,
    id_column: IdColumn = None,
    sheet: Sheet = None,
) -> None:
    """Start a fleet on this machine, run a file's tasks, and stop."""
    from deskfleet.cli.batch.load_task_file import load, preview
    from deskfleet.taskfiles import ReadOptions

    whole = load(
        file,
        ReadOptions(template=template, id_column=id_column, sheet=sheet, encoding=encoding),
        defaults_path=defaults,
        start_url=start_url,
        allow_hosts=allow_host,
        allow_files=allow_files or (),
        name=batch,
        max_cost_usd=max_cost_usd,
        max_running=max_running,
    )
    chosen = replace(whole, tasks=whole.tasks[:limit])
    if dry_run:
        preview(chosen, as_json)
        return

    from deskfleet.cli.batch.run_locally import refuse_wider_batch, run_locally

    if len(chosen.tasks) < len(whole.tasks):
        refuse_wider_batch(chosen, data_dir, database)
    outcome = run_locally(
        chosen,
        data_dir=data_dir,
        concurrency=concurrency,
        broker=broker,
        database=database,
        as_json=as_json,
    )
    _finish(outcome, len(whole.tasks))


def submit(
    file: File,
    wait: Annotated[
        bool, Option("--wait", metavar="", help="Print the results as they come.")
    ] = False,
    as_json: AsJson = False,
    batch: Name = None,
    max_cost_usd: Budget = None,
    max_running: MaxRunning = None,
    start_url: StartUrl = None,
    allow_host: AllowHost = None,
    allow_files: AllowFiles = None,
    defaults: Defaults = None,
    limit: Limit = None,
    dry_run: DryRun = False,
    encoding: Encoding = "utf-8",
    template: Template = None,
    id_column: IdColumn = None,
    sheet: Sheet = None,
) -> None:
    """Send a file's tasks to the fleet at DESKFLEET_URL."""
    from deskfleet.cli.batch.load_task_file import load, preview
    from deskfleet.taskfiles import ReadOptions

    whole = load(
        file,
        ReadOptions(template=template, id_column=id_column, sheet=sheet, encoding=encoding),
        defaults_path=defaults,
        start_url=start_url,
        allow_hosts=allow_host,
        allow_files=allow_files or (),
        name=batch,
        max_cost_usd=max_cost_usd,
        max_running=max_running,
    )
    chosen = replace(whole, tasks=whole.tasks[:limit])
    if dry_run:
        preview(chosen, as_json)
        return

    from deskfleet.cli.batch.approval_prompt import ApprovalPrompt
    from deskfleet.cli.batch.follow import follow, send
    from deskfleet.cli.connection import connect_to_served

    with connect_to_served() as client:
        sent = send(client, chosen)
        if not wait:
            if sent.hold:
                say(hold_words(sent.hold), "yellow")
            if as_json:
                ids = {task.id for task in chosen.tasks}
                show_json(result for result in client.tasks(sent.name) if result.id in ids)
            say(f"See how it goes: deskfleet list {shlex.quote(sent.name)}")
            return
        prompt = ApprovalPrompt(client, may_ask=False, where="", screen=lambda approval: None)
        try:
            outcome = follow(client, sent, as_json=as_json, prompt=prompt, should_stop=_own_hold)
        except KeyboardInterrupt:
            say(f"No longer waiting. Batch {sent.name} runs on; `deskfleet cancel` ends it.")
            raise Exit(1) from None
    _finish(outcome, len(whole.tasks))


def _own_hold(batch: "Batch") -> "Stop | None":
    """The fleet's holds are its operator's to lift, and are waited out. The batch's are not."""
    from deskfleet.cli.batch.ctrl_c_and_early_stop import under_way
    from deskfleet.cli.batch.follow import Stop
    from deskfleet.schema.api import HoldKind

    own = (HoldKind.BATCH_BUDGET, HoldKind.FAILURES)
    if batch.hold and batch.hold.kind in own and not under_way(batch):
        return Stop(f"Stopped ({batch.hold.kind}): {batch.hold.message}")
    return None


def _finish(outcome: "Outcome", tasks_in_file: int) -> None:
    from deskfleet.cli.output.progress import project_cost

    if tasks_in_file > outcome.batch.total:
        project_cost(outcome.results, tasks_in_file)
    raise Exit(outcome.exit_status)


def serve(
    port: Annotated[
        int, Option(envvar="DESKFLEET_PORT", min=0, max=65535, metavar="N", help="0 is any port.")
    ] = 8420,
    host: Annotated[
        str, Option(envvar="DESKFLEET_HOST", metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    data_dir: DataDir = DEFAULT_DATA_DIR,
    max_pods: Annotated[
        int | None,
        Option(envvar="DESKFLEET_MAX_PODS", min=0, metavar="N", help="The most pods at once."),
    ] = None,
    min_idle: Annotated[
        int | None,
        Option(envvar="DESKFLEET_MIN_IDLE", min=0, metavar="N", help="Pods to keep warm."),
    ] = None,
    broker: Broker = None,
    database: Database = None,
) -> None:
    """Keep a fleet up. Its admin token is DESKFLEET_TOKEN, or one that it makes and stores."""
    from deskfleet.cli.local import data_folder
    from deskfleet.cli.local.controller_process import PYTHON, environment, make_data_dir
    from deskfleet.cli.local.preflight_checks import desktop_problem, key_problem, system_problem

    env = environment(
        {
            "DESKFLEET_BROKER": broker,
            "DESKFLEET_DATABASE": database,
            "DESKFLEET_DATA_DIR": data_dir,
            "DESKFLEET_HOST": host,
            "DESKFLEET_MAX_PODS": max_pods,
            "DESKFLEET_MIN_IDLE": min_idle,
            "DESKFLEET_PORT": port,
        }
    )
    problem = system_problem()
    if not problem and max_pods != 0:
        problem = key_problem(env) or desktop_problem(env)
    if problem:
        raise SetupError(problem)

    make_data_dir(data_dir)
    if port:
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"
        here = data_folder.Address(url, env.get("DESKFLEET_TOKEN") or None, serves_all=True)
        # The controller inherits the descriptor, so the address stands for as long as it runs.
        os.set_inheritable(data_folder.publish(here, data_dir), True)
        kept_in = "DESKFLEET_TOKEN" if here.token else data_dir / "admin-token"
        say(f"Starting the fleet and its console at {url}. Ctrl-C stops it.")
        say(f"Sign in with the token in {kept_in}.")
    os.execve(PYTHON[0], [*PYTHON, "controller"], env)
