"""Runs one batch on a fleet that is started for it on this machine."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from deskfleet.cli.batch.approval_prompt import ApprovalPrompt, has_terminal
from deskfleet.cli.batch.confirmation import ask_to_confirm
from deskfleet.cli.batch.ctrl_c_and_early_stop import StopHandler
from deskfleet.cli.batch.follow import BatchOutcome, follow
from deskfleet.cli.batch.idle_rows import IdleRows
from deskfleet.cli.batch.submission import FileSubmission
from deskfleet.cli.connection import FleetLocation
from deskfleet.cli.errors import CommandError
from deskfleet.cli.local.controller_process import (
    console_link,
    environment,
    records_only,
    start_controller,
)
from deskfleet.cli.local.data_folder import has_records
from deskfleet.cli.local.preflight_checks import require_ready
from deskfleet.cli.local.running_fleets import Registration, refuse_beside_serve, running_fleets
from deskfleet.cli.output.command_lines import command_line
from deskfleet.cli.output.comparison import say_comparison
from deskfleet.cli.output.screenshots import ScreenshotFolder
from deskfleet.cli.output.summary import without_set_aside
from deskfleet.cli.output.terminal import counted, say
from deskfleet.client import Client, FleetError
from deskfleet.schema.api import Batch, HoldKind, Submitted
from deskfleet.schema.job import Comparison
from deskfleet.schema.result import Status


def run_locally(
    submission: FileSubmission,
    *,
    data_dir: Path,
    concurrency: int = 4,
    broker: str | None = None,
    database: str | None = None,
    as_json: bool = False,
    env: Mapping[str, str | None] | None = None,
    before_stopping: Callable[[BatchOutcome], None] = lambda outcome: None,
) -> BatchOutcome:
    """`env` overrides this process's environment for the fleet; None removes a variable.

    `before_stopping` is called after the summary, while the console is still up.
    """
    settings = {
        **(env or {}),
        "DESKFLEET_BROKER": broker,
        "DESKFLEET_DATABASE": database,
        "DESKFLEET_MAX_PODS": concurrency,
        "DESKFLEET_MIN_IDLE": 0,
    }
    require_ready(environment(settings))
    location = FleetLocation(data_dir, database)
    flags = location.flags()

    def is_being_run(other: Batch) -> bool:
        return any(fleet.batch == other.name for fleet in running_fleets(data_dir))

    with ExitStack() as stack:
        sent = None
        if has_records(data_dir, database):
            refuse_beside_serve(data_dir)
            # This controller starts no task, so none runs as an older copy of the file had it.
            with start_controller(data_dir, {**settings, **records_only("steer")}) as records:
                comparison = submission.preview(records.client)
                name = comparison.batch
                submission = submission.named(name)
                registration = stack.enter_context(Registration(data_dir, name))
                if comparison.refusal:
                    raise CommandError(comparison.refusal)
                if submission.beyond_limit:
                    _refuse_tasks_beyond_limit(records.client, comparison)
                sent = _submit(records.client, submission, flags)
        else:
            name = submission.file.name
            submission = submission.named(name)
            registration = stack.enter_context(Registration(data_dir, name))
        for other in registration.others:
            say(
                f"Another `deskfleet run` is running batch {other.batch} in {data_dir}. "
                f"This one starts and stops only batch {name}."
            )
        settings["DESKFLEET_ONLY_BATCH"] = name
        controller = stack.enter_context(start_controller(data_dir, settings))
        client = controller.client
        registration.publish(client.url, controller.token)

        sent = sent or _submit(client, submission, flags)
        # Running the command again is how a user says that what paused the work is fixed.
        # A pause of the whole fleet may be someone else's, and holds other batches too.
        if not registration.others:
            client.resume_fleet(keep_pause=True)
        batch = client.resume(name, unattended=True)
        if batch.unfinished:
            say(stack.enter_context(console_link(controller, data_dir)))

        screenshots = ScreenshotFolder(client, data_dir, name)
        prompt = ApprovalPrompt(
            client,
            interactive=True,
            fleet_flags=location.flags(is_running=True),
            save_screenshot=screenshots.save_for_approval,
        )
        with StopHandler(client, batch, flags) as stop_handler:
            outcome = follow(
                client,
                submission,
                sent,
                as_json=as_json,
                prompt=prompt,
                idle=IdleRows(client, is_being_run, lambda: submission.send(client)),
                should_stop=stop_handler.check,
                on_result=screenshots.save_last,
                # This fleet is drained only as the run stops, which says so itself.
                unannounced=[HoldKind.DRAINED],
                starts_the_batch=True,
                fleet_flags=flags,
            )
        before_stopping(outcome)

    if screenshots.folder.exists():
        say(f"Each task's last screenshot: {screenshots.folder}")
        say(f"All screenshots, named by content hash: {controller.files}")
    results = without_set_aside(outcome.comparison, outcome.results)
    failed = [each for each in results if each.status == Status.FAILED and not each.outcome]
    if failed:
        say(f"Inspect a failure: {command_line('show', [name, failed[0].id], flags)}")
    export = command_line("export", [name], f"-o results.xlsx{flags}")
    say(f"Results as a sheet: {export}")
    return outcome


def _submit(client: Client, submission: FileSubmission, fleet_flags: str) -> Submitted:
    sent = submission.send(client)
    say_comparison(sent.comparison, submission.noun, fleet_flags)
    return ask_to_confirm(client, submission, sent) if has_terminal() else sent


def _refuse_tasks_beyond_limit(client: Client, comparison: Comparison) -> None:
    """A run starts every queued task of its batch, which would surprise a user of --limit."""
    try:
        queued = client.tasks(comparison.batch, status=Status.QUEUED)
    except FleetError as error:
        if error.status != 404:
            raise
        return
    if others := {result.id for result in queued} - set(comparison.ids):
        raise CommandError(
            f"Batch {comparison.batch} already has {counted(len(others), 'queued task')} beyond "
            "--limit, which would run too. Leave out --limit to continue."
        )
