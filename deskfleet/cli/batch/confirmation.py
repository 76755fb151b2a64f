"""Has a person confirm the rows that failed after acting, and have been corrected since."""

import sys

from deskfleet.cli.batch.submission import FileSubmission
from deskfleet.cli.output.command_lines import command_line
from deskfleet.cli.output.comparison import notes_of
from deskfleet.cli.output.terminal import counted, say, stderr
from deskfleet.client import Client
from deskfleet.schema.api import Submitted
from deskfleet.schema.job import Comparison, RowState


def ask_to_confirm(client: Client, submission: FileSubmission, sent: Submitted) -> Submitted:
    """One question for all of them. On a yes they are queued, and count as changed."""
    import termios

    counts = dict(sent.comparison.counts)
    if not (count := counts.pop(RowState.UNCONFIRMED, 0)):
        return sent
    say("An earlier attempt acted, so look in the application first: its work may be there.")
    # Keys pressed before the question appeared must not answer it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    stderr.print(f"Run {counted(count, submission.noun)} again? [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        return sent

    comparison, confirmed = sent.comparison, 0
    # A comparison names only the first of them.
    while confirmed < count and (ids := _unconfirmed_ids(comparison)):
        client.retry(sent.name, ids=ids, include_acted=True)
        if (confirmed := confirmed + len(ids)) < count:
            comparison = submission.preview(client)
    counts[RowState.CHANGED] = counts.get(RowState.CHANGED, 0) + count
    rows = [note for note in sent.comparison.rows if note.state != RowState.UNCONFIRMED]
    comparison = sent.comparison.model_copy(update={"counts": counts, "rows": rows})
    return sent.model_copy(update={**dict(client.batch(sent.name)), "comparison": comparison})


def say_how_to_confirm(comparison: Comparison, fleet_flags: str) -> None:
    if not (ids := _unconfirmed_ids(comparison)):
        return
    command = command_line("retry", [comparison.batch, *ids], f"--include-acted{fleet_flags}")
    is_all = len(ids) == comparison.counts[RowState.UNCONFIRMED]
    which = "them" if is_all else f"the first {len(ids):,}"
    say(
        "The rows to confirm had acted before they failed. If their work is not in the "
        f"application, confirm {which}, and then run this file again:",
        "yellow",
    )
    say(f"  {command}")


def _unconfirmed_ids(comparison: Comparison) -> list[str]:
    return [note.id for note in notes_of(comparison, RowState.UNCONFIRMED)]
