"""Whether the application holds anything for this task: its `already_done`.

A false `yes` is caught by the check. A false `no` enters a row twice, and `... || echo no` prints
one for any failure. So a `no` counts only if nothing is seen to have gone wrong behind it.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus

from agent_pod.agent.attempt.check import CHECK_S
from agent_pod.agent.attempt.host_watch import HostWatch
from agent_pod.agent.attempt.task_commands import TaskCommands, failure_detail, how_it_ended
from agent_pod.agent.controller_client import backoff_delays
from agent_pod.agent.outages import Outage
from agent_pod.agent.proxy.exchanges import Exchange
from agent_pod.concurrency import first_of
from agent_pod.desktop_protocol.interface import ActionError, CommandOutput
from agent_pod.event_loop import awake_time
from deskfleet.schema.pod_protocol import Lookup
from deskfleet.schema.record import EventKind

UNTRUSTED_NO = (
    "An earlier attempt may have done the work. already_done says no, but it has never said yes"
    " for a verified row, so it may be unable to. This attempt did nothing. Look in the"
    " application: if the entry is there, correct already_done. If it is not, retry the task with"
    " --include-acted."
)

# Enough for a blip. A longer outage is the controller's to wait out, with no pod held.
_BLIP_DELAYS_S = (0.5, 1.0)
_FIRST_DELAY_S = 0.5
_LONGEST_DELAY_S = 10
_LAST_ASK_S = 5
_QUOTED_CHARS = 200
_NOT_THERE = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_SAYS_NOT_THERE = re.compile(r"\berror:? (404|410)\b", re.IGNORECASE)
_HTTP_ERROR_EXITS = (8, 22)
"""Of wget and curl, for any status from 400 up."""
_HARMLESS_EXITS = (4, 141)
"""`jq -e` selected nothing; a reader left early."""
# Within a script file, whose statuses are not seen. Curl's 23 is a reader that left early.
_COMPLAINT = re.compile(
    r"curl: \((?!23\))\d+\).*|.*: command not found$|^Traceback \(most recent call last\)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Answer:
    is_done: bool | None
    """None if it cannot be told."""
    problem: str = ""
    """The end of a sentence that begins with the command's name."""
    outage: Outage | None = None
    may_pass: bool = False
    """The problem is a host's, so asking again may help."""


def read_answer(output: CommandOutput, exchanges: Sequence[Exchange]) -> Answer:
    word = output.text.strip().lower()
    if output.status == 0 and word == "yes":
        last = exchanges[-1] if exchanges else None
        if last is None or not (last.is_refused or last.outage):
            return Answer(True)
        # What it found was in an error page, such as the proxy's own.
        return Answer(None, _doubted(_describe(last), word), last.outage, bool(last.outage))
    failed = _failed_exchange(exchanges)
    if output.status != 0:
        problem = f"{how_it_ended(output)}{failure_detail(output)}"
    elif word != "no":
        printed = repr(output.text.strip()[:_QUOTED_CHARS]) if word else "nothing"
        problem = f"printed {printed}, and must print only yes or no."
    elif doubt := _describe(failed) if failed else _hidden_failure(output, exchanges):
        problem = _doubted(doubt)
    else:
        return Answer(False)
    if failed is None:
        return Answer(None, problem)
    is_hosts = bool(failed.outage) or (failed.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR
    return Answer(None, problem, failed.outage, is_hosts)


def _doubted(why: str, word: str = "no") -> str:
    return f"printed {word}, which cannot be trusted: {why}"


def _failed_exchange(exchanges: Sequence[Exchange]) -> Exchange | None:
    for place, each in enumerate(exchanges, 1):
        status = each.status or HTTPStatus.OK
        if each.is_refused or each.outage:
            return each
        if status < HTTPStatus.MULTIPLE_CHOICES or status in _NOT_THERE:
            continue
        # A client follows a redirect, and answers a challenge, with another request.
        leads_on = status < HTTPStatus.BAD_REQUEST or status == HTTPStatus.UNAUTHORIZED
        if not leads_on or place == len(exchanges):
            return each
    return None


def _describe(failed: Exchange) -> str:
    if failed.is_refused:
        return f"this task may not reach {failed.target}."
    if failed.outage:
        return str(failed.outage)
    is_redirect = (failed.status or 0) < HTTPStatus.BAD_REQUEST
    redirect = ", a redirect that was not followed, as to a sign-in page" if is_redirect else ""
    return f"{failed.target} answered HTTP {failed.status}{redirect}."


def _hidden_failure(output: CommandOutput, exchanges: Sequence[Exchange]) -> str | None:
    """Other text on standard error, such as a warning or a progress meter, means nothing."""
    for page in filter(None, (output.unread_page, *output.page_doubts)):
        return page.problem
    for complaint in _COMPLAINT.findall(output.errors):
        if not _SAYS_NOT_THERE.search(complaint):
            return f"it also printed {complaint[:_QUOTED_CHARS]!r}."
    not_there = _SAYS_NOT_THERE.search(output.errors) or any(
        each.status in _NOT_THERE for each in exchanges
    )
    harmless = _HARMLESS_EXITS + (_HTTP_ERROR_EXITS if not_there else ())
    if statuses := [status for status in output.high_statuses if status not in harmless]:
        said = output.errors.strip().rpartition("\n")[2][:_QUOTED_CHARS]
        return f"a command in it exited with status {statuses[0]}{f': {said}' if said else '.'}"
    return None


class AlreadyDone:
    def __init__(self, command: str, commands: TaskCommands, hosts: HostWatch) -> None:
        self._command = command
        self._commands = commands
        self._hosts = hosts

    async def ask(self) -> Answer:
        """Before the work."""
        for delay_s in _BLIP_DELAYS_S:
            if not (answer := await self._ask_once(CHECK_S)).may_pass:
                return answer
            await asyncio.sleep(delay_s)
        return await self._ask_once(CHECK_S)

    async def prove(self, for_s: float, stopping: Callable[[], Awaitable[object]]) -> Lookup | None:
        """After a passed check. None if the pod is `stopping` before the time is up."""
        deadline, limit_s = awake_time() + for_s, float(CHECK_S)
        delays = backoff_delays(_LONGEST_DELAY_S, _FIRST_DELAY_S)
        while not (await self._ask_once(limit_s)).is_done:
            if (left_s := deadline - awake_time()) <= 0:
                return Lookup.MISSED
            if await first_of(stopping(), asyncio.sleep(min(next(delays), left_s))):
                return None
            limit_s = min(CHECK_S, max(deadline - awake_time(), _LAST_ASK_S))
        return Lookup.YES

    async def _ask_once(self, limit_s: float) -> Answer:
        answer = await self._commands.through_outages(
            partial(self._run, limit_s), lambda answer: answer.is_done is not None
        )
        if answer.is_done is not None:
            # A careless command says `no` of a page that refuses its password.
            await self._commands.note_verdict("proved" if answer.is_done else "answered")
        elif answer.may_pass:
            await self._commands.note_verdict("not_tried")
        return answer

    async def _run(self, limit_s: float) -> Answer:
        mark = self._hosts.mark()
        try:
            with self._hosts.exchanges() as exchanges:
                output = await self._commands.run(EventKind.ALREADY_DONE, self._command, limit_s)
        except ActionError as error:
            return Answer(None, f"could not be run: {error}")
        # A page's trackers are refused every time, and the model works without them too.
        output.page_doubts = [
            each for each in output.page_doubts if not self._hosts.refusal_behind(each)
        ]
        answer = read_answer(output, exchanges)
        if answer.is_done or answer.outage:
            return answer
        for page in filter(None, (output.unread_page, *output.page_doubts)):
            outage = self._hosts.behind_page(page, mark)
            if outage or (page.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR:
                return replace(answer, outage=outage, may_pass=not (outage and outage.is_sign_in))
        for target in dict.fromkeys(each.target for each in exchanges if each.is_tunnel):
            if outage := await self._hosts.behind_command(mark, output.all_text, target):
                problem = answer.problem or _doubted(str(outage))
                return replace(answer, is_done=None, problem=problem, outage=outage, may_pass=True)
        return answer
