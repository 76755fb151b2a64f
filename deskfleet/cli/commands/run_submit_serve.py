"""The commands `run` and `submit`, which run a file's tasks, and `serve`."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from deskfleet.cli.batch.task_file_options import TaskFileOptions
from deskfleet.cli.commands.options import AsJson, Broker, Concurrency, Database, DataDir, flag
from deskfleet.cli.connection import FleetLocation, NoRecordsError, connect_for_submit
from deskfleet.cli.errors import CommandError
from deskfleet.cli.local import data_folder
from deskfleet.cli.local.running_fleets import Registration
from deskfleet.cli.output.command_lines import command_line
from deskfleet.cli.output.terminal import say, show_json

if TYPE_CHECKING:
    from deskfleet.cli.batch.dry_run import Connect
    from deskfleet.cli.batch.follow import BatchOutcome
    from deskfleet.cli.batch.submission import FileSubmission

File = Annotated[
    Path,
    Argument(metavar="FILE", help="Tasks in YAML, JSON or JSON Lines; or CSV, TSV or xlsx rows."),
]


def run(
    file: File,
    options: TaskFileOptions,
    concurrency: Concurrency = 4,
    data_dir: DataDir = None,
    broker: Broker = None,
    database: Database = None,
    as_json: AsJson = False,
) -> None:
    """Start a fleet on this machine, run a file's tasks, and stop."""
    folder = data_folder.resolve_data_dir(data_dir)
    if not (data_dir or database):
        data_folder.refuse_overlooked_records(file, folder)
    look = partial(FleetLocation(folder, database).open_records, read_only=True)
    submission = _load_or_preview(file, options, look, "cancel", as_json)

    from deskfleet.cli.batch.run_locally import run_locally

    outcome = run_locally(
        submission,
        data_dir=folder,
        concurrency=concurrency,
        broker=broker,
        database=database,
        as_json=as_json,
    )
    _exit_with(outcome, submission)


def submit(
    file: File,
    options: TaskFileOptions,
    wait: Annotated[bool, flag("--wait", "Wait, and print each result as it arrives.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send a file's tasks to the fleet at DESKFLEET_URL."""
    submission = _load_or_preview(file, options, connect_for_submit, "report", as_json)

    from deskfleet.cli.batch.approval_prompt import ApprovalPrompt
    from deskfleet.cli.batch.confirmation import say_how_to_confirm
    from deskfleet.cli.batch.ctrl_c_and_early_stop import stop_on_own_holds, will_continue
    from deskfleet.cli.batch.follow import follow
    from deskfleet.cli.batch.idle_rows import IdleRows
    from deskfleet.cli.output.comparison import say_comparison, say_done_before
    from deskfleet.cli.output.holds import say_holds
    from deskfleet.cli.output.summary import count_set_aside

    with connect_for_submit() as client:
        sent = submission.send(client)
        comparison = sent.comparison
        say_comparison(comparison, submission.noun)
        if not wait:
            say_done_before(comparison, submission.file, submission.values)
            say_how_to_confirm(comparison, "")
            say_holds(sent.holds)
            if as_json:
                ids = set(comparison.ids)
                show_json(result for result in client.iter_tasks(sent.name) if result.id in ids)
            say(f"Follow its progress: {command_line('list', [sent.name])}")
            raise Exit(1 if count_set_aside(comparison) else 0)
        try:
            outcome = follow(
                client,
                submission,
                sent,
                as_json=as_json,
                prompt=ApprovalPrompt(client, interactive=False),
                idle=IdleRows(client, will_continue),
                should_stop=stop_on_own_holds(),
            )
        except KeyboardInterrupt:
            say(f"Stopped waiting. Batch {sent.name} keeps running; `deskfleet cancel` ends it.")
            raise Exit(1) from None
    _exit_with(outcome, submission)


def _load_or_preview(
    file: Path,
    options: TaskFileOptions,
    connect: "Connect",
    left: Literal["report", "cancel"],
    as_json: bool,
) -> "FileSubmission":
    """A dry run ends here."""
    from deskfleet.cli.batch.dry_run import dry_run
    from deskfleet.cli.batch.load_task_file import load_task_file
    from deskfleet.cli.batch.submission import FileSubmission

    stored_job = None
    if options.stored_job:
        try:
            with connect() as client:
                stored_job = client.job(options.stored_job).definition
        except NoRecordsError as error:
            raise CommandError(
                f"There is no job {options.stored_job!r}: there are no records in {error.folder}. "
                "Give the job's file with --defaults."
            ) from None
    submission = FileSubmission.of(load_task_file(file, options, stored_job), file, options, left)
    if options.dry_run:
        dry_run(submission, connect, as_json)
        raise Exit
    return submission


def _exit_with(outcome: "BatchOutcome", submission: "FileSubmission") -> None:
    from deskfleet.cli.batch.routine_news import may_replay
    from deskfleet.cli.output.summary import show_cost_projection

    if submission.beyond_limit:
        total = len(outcome.results) + submission.beyond_limit
        show_cost_projection(outcome.results, total, may_replay=may_replay(submission.file))
    raise Exit(outcome.exit_status)


def serve(
    port: Annotated[
        int, Option(envvar="DESKFLEET_PORT", min=0, max=65535, metavar="N", help="0 picks a port.")
    ] = 8420,
    host: Annotated[
        str, Option(envvar="DESKFLEET_HOST", metavar="ADDRESS", help="The address to listen on.")
    ] = "127.0.0.1",
    data_dir: DataDir = None,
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
    """Run a fleet until stopped. Its admin token is DESKFLEET_TOKEN, or a generated one."""
    from deskfleet.cli.local.controller_process import PYTHON_MODULE, environment
    from deskfleet.cli.local.preflight_checks import require_ready

    data_dir = data_folder.resolve_data_dir(data_dir)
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
    require_ready(env, runs_pods=max_pods != 0)

    registration = Registration(data_dir, batch=None)
    # The controller inherits the descriptor, so the fleet is known for as long as it runs.
    os.set_inheritable(registration.descriptor, True)
    if port:
        reachable = "127.0.0.1" if host in ("0.0.0.0", "::") else host
        url = f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"
        token = env.get("DESKFLEET_TOKEN") or None
        registration.publish(url, token)
        kept_in = "DESKFLEET_TOKEN" if token else data_dir / "admin-token"
        say(f"Starting the fleet and its console at {url}. Ctrl-C stops it.")
        say(f"Sign in with the token in {kept_in}.")
    os.execve(PYTHON_MODULE[0], [*PYTHON_MODULE, "controller"], env)
