"""Runs one batch on a fleet that is started for it on this machine."""

import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from deskfleet.cli.batch.approval_prompt import ApprovalPrompt
from deskfleet.cli.batch.ctrl_c_and_early_stop import Stopping
from deskfleet.cli.batch.follow import Outcome, follow, send
from deskfleet.cli.connection import data_dir_flag, has_records, look
from deskfleet.cli.local import data_folder
from deskfleet.cli.local.controller_process import environment, local_fleet, sign_in_words
from deskfleet.cli.local.preflight_checks import desktop_problem, key_problem, system_problem
from deskfleet.cli.output.screenshots import Screens
from deskfleet.cli.output.terminal import SetupError, counted, say
from deskfleet.client import FleetError
from deskfleet.schema.result import Status
from deskfleet.taskfiles import TaskFile


def run_locally(
    file: TaskFile,
    *,
    data_dir: Path,
    concurrency: int = 4,
    broker: str | None = None,
    database: str | None = None,
    as_json: bool = False,
    env: Mapping[str, str | None] | None = None,
    before_stopping: Callable[[Outcome], None] = lambda outcome: None,
) -> Outcome:
    """`env` is laid over this process's variables, for the fleet; None removes one.

    `before_stopping` is called after the summary, while the console is still up.
    """
    settings = {
        **(env or {}),
        "DESKFLEET_BROKER": broker,
        "DESKFLEET_DATABASE": database,
        "DESKFLEET_MAX_PODS": concurrency,
        "DESKFLEET_MIN_IDLE": 0,
        "DESKFLEET_ONLY_BATCH": file.name,
    }
    variables = environment(settings)
    if problem := system_problem() or key_problem(variables) or desktop_problem(variables):
        raise SetupError(problem)
    where = data_dir_flag(data_dir)
    store = where + (" --database URL" if database else "")

    with ExitStack() as stack:
        fleet = stack.enter_context(local_fleet(data_dir, settings))
        client = fleet.client
        here = data_folder.Address(client.url, fleet.token, serves_all=False)
        stack.callback(os.close, data_folder.publish(here, data_dir))

        send(client, file)
        # Running the command again is how a user says that what paused the work is mended.
        # A pause of the whole fleet may be someone else's, and holds other batches too.
        client.resume_fleet(keep_pause=True)
        batch = client.resume(file.name)
        if batch.unfinished:
            say(stack.enter_context(sign_in_words(fleet, data_dir)))

        screens = Screens(client, data_dir, file.name)
        with Stopping(client, store) as stopping:
            outcome = follow(
                client,
                batch,
                as_json=as_json,
                prompt=ApprovalPrompt(client, may_ask=True, where=where, screen=screens.save_asked),
                should_stop=stopping,
                on_result=screens.save_last,
            )
        before_stopping(outcome)

    if screens.folder.exists():
        say(f"Each task's last screen: {screens.folder}")
        say(f"All screenshots, by content: {fleet.files}")
    failed = [result for result in outcome.results if result.status == Status.FAILED]
    if failed:
        say(f"Look into one: deskfleet show {shlex.join([file.name, failed[0].id])}{store}")
    say(f"Results as a sheet: deskfleet export {shlex.quote(file.name)} -o results.xlsx{store}")
    return outcome


def refuse_wider_batch(file: TaskFile, data_dir: Path, database: str | None) -> None:
    """A fleet runs all that its batch has queued, which must not surprise someone trying a few."""
    if not has_records(data_dir, database):
        return
    with look(data_dir, database) as client:
        try:
            queued = client.tasks(file.name, status=Status.QUEUED)
        except FleetError as error:
            if error.status != 404:
                raise
            return
    if others := {result.id for result in queued} - {task.id for task in file.tasks}:
        raise SetupError(
            f"Batch {file.name} already has {counted(len(others), 'queued task')} beyond --limit, "
            "which would run too. Leave out --limit to carry on."
        )
