"""The routes under /pod (see `deskfleet.schema.pod_protocol`).

Nearly all of a fleet's requests come here, so they skip the web framework.
"""

import asyncio
import hmac
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

import structlog
from pydantic import BaseModel, ValidationError
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from controller.accounts import sign_ins, totp
from controller.api.asgi import bearer_token, respond
from controller.api.bodies import Bodies
from controller.api.downloads import download
from controller.dispatch.offers import InProcessQueue
from controller.errors import FileStoreError, InvalidError, NotFoundError, UnauthorizedError
from controller.lifecycle import approvals, endings, lease_renewal, pod_heartbeats, reports
from controller.routines import teaching
from controller.service import Controller
from controller.store import queries
from controller.store.file_store import digest_of
from controller.store.group_commit import GroupCommit
from controller.store.notifications import DEMAND, heard_within
from controller.store.schema import PodState
from controller.store.transaction import Transaction
from controller.views.tasks import require_file_of
from deskfleet import limits
from deskfleet.schema import pod_protocol
from deskfleet.schema.pod_protocol import Directives, Renewal
from deskfleet.schema.record import Question
from deskfleet.schema.validation_messages import explain

log = structlog.get_logger()

Answer = BaseModel | Response | None
_ATTEMPT_PATH = re.compile(r"/pod/attempts/([0-9]{1,18})/([a-z]+)(?:/([0-9a-f]{64}))?")
_LONGEST_HOLD_S = 30
_ENDINGS_AT_ONCE = 10
# A sign-in that ends through another controller sends no notification here.
_TURN_POLL_S = 2
# Well below the time for which a retired pod's name cannot be given to another.
_REMEMBER_TOKENS_S = 60


class PodRoutes:
    def __init__(self, controller: Controller, bodies: Bodies) -> None:
        self._bodies = bodies
        self._controller = controller
        self._database = database = controller.database
        self._rules = rules = controller.rules
        self._note_heartbeats = GroupCommit(database, pod_heartbeats.note_heartbeats)
        self._store_report: GroupCommit[tuple[int, pod_protocol.Report], None] = GroupCommit(
            database, lambda tx, items: reports.store(tx, rules, items)
        )
        self._renew_lease: GroupCommit[tuple[int, Renewal], Directives] = GroupCommit(
            database, lambda tx, items: lease_renewal.renew(tx, rules, items), in_background=True
        )
        self._end: GroupCommit[tuple[int, pod_protocol.Ending], None] = GroupCommit(
            database, lambda tx, items: endings.finish(tx, rules, items), at_once=_ENDINGS_AT_ONCE
        )
        self._learning = asyncio.Lock()
        self._pods_by_token: dict[str, str] = {}
        self._forget_tokens_at = 0.0
        self.of_pod: dict[tuple[str, str], Callable[[str, bytes], Awaitable[Answer]]] = {
            ("POST", "/pod/wait"): self._wait,
            ("POST", "/pod/claim"): self._claim,
            ("POST", "/pod/exit"): self._exit,
        }
        self.of_attempt: dict[tuple[str, str], Callable[[int, bytes], Awaitable[Answer]]] = {
            ("POST", "renew"): self._renew,
            ("POST", "permit"): self._permit,
            ("POST", "report"): self._report,
            ("POST", "ask"): self._ask,
            ("POST", "signin"): self._take_turn,
            ("POST", "session"): self._save_session,
            ("POST", "totp"): self._totp,
            ("POST", "finish"): self._finish,
            ("PUT", "frame"): self._put_frame,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self._route(scope, receive)
        except ValidationError as error:
            raise InvalidError(explain(error.errors())) from None
        except FileStoreError as error:
            # On a new connection the pod may reach a controller whose store works.
            answer = Response(str(error), pod_protocol.FILE_STORE_DOWN, {"connection": "close"})
        if isinstance(answer, Response):
            await answer(scope, receive, send)
        else:
            await respond(send, 200, answer.model_dump_json().encode() if answer else b"{}")

    async def _route(self, scope: Scope, receive: Receive) -> Answer:
        method, token = scope["method"], bearer_token(scope)
        if found := _ATTEMPT_PATH.fullmatch(scope["path"]):
            attempt, name, digest = int(found[1]), found[2], found[3]
            expected = self._rules.attempt_token(attempt)
            if not hmac.compare_digest(token.encode(), expected.encode()):
                raise UnauthorizedError("This needs the attempt's own token.")
            if (method, name) == ("GET", "files") and digest:
                return await self._get_file(attempt, digest)
            if (method, name) == ("PUT", "files") and digest:
                async with self._bodies.received(receive, limits.FILE_BYTES) as content:
                    await self._put_file(attempt, digest, content)
                return None
            if for_attempt := self.of_attempt.get((method, name)):
                async with self._bodies.received(receive) as body:
                    return await for_attempt(attempt, body)
        elif for_pod := self.of_pod.get((method, scope["path"])):
            pod = await self._pod_with(token)
            async with self._bodies.received(receive) as body:
                return await for_pod(pod, body)
        raise NotFoundError("There is no such route.")

    async def _pod_with(self, token: str) -> str:
        if time.monotonic() > self._forget_tokens_at:
            self._pods_by_token.clear()
            self._forget_tokens_at = time.monotonic() + _REMEMBER_TOKENS_S
        pod = self._pods_by_token.get(token)
        pod = pod or await self._database.read(queries.pods.name_with_token, token)
        if pod is None:
            raise UnauthorizedError("This needs the token of a registered pod.")
        self._pods_by_token[token] = pod
        return pod

    async def _wait(self, pod: str, body: bytes) -> Answer:
        said = pod_protocol.Heartbeat.model_validate_json(body)
        queue, notifier = self._controller.queue, self._database.notifier
        with notifier.listening(("pod", pod)) as wake, ExitStack() as stack:
            state, pool = await self._note_heartbeats((pod, said))
            if state == PodState.RETIRED:
                return pod_protocol.Offer(queue=queue.name(pool), retire=True)
            waiting_pod = None
            if state == PodState.IDLE and isinstance(queue, InProcessQueue):
                waiting_pod = stack.enter_context(queue.waiting(pool, pod, wake))
                notifier.announce(DEMAND)
            await heard_within(wake, self._hold(said.hold_s))
            task_ref = waiting_pod.task_ref if waiting_pod else None
            return pod_protocol.Offer(queue=queue.name(pool), task_ref=task_ref)

    async def _claim(self, pod: str, body: bytes) -> Answer:
        request = pod_protocol.ClaimRequest.model_validate_json(body)
        answer = await self._controller.claim((pod, request))
        if won := answer.claim:
            log.info("claimed", batch=won.batch, task=won.task.id, attempt=won.number, pod=pod)
        return answer

    async def _exit(self, pod: str, body: bytes) -> None:
        failure = pod_protocol.Exit.model_validate_json(body).failure
        await self._database.write(pod_heartbeats.note_exit, self._rules, pod, failure)

    async def _renew(self, attempt: int, body: bytes) -> Answer:
        renewal = pod_protocol.Renewal.model_validate_json(body)
        deadline = time.monotonic() + self._hold(renewal.hold_s)
        with self._database.notifier.listening(("attempt", attempt)) as wake:
            directives = await self._renew_lease((attempt, renewal))
            while (
                directives.version == renewal.version
                and not self._database.notifier.closing
                and await heard_within(wake, deadline - time.monotonic())
            ):
                read = lease_renewal.current_directives
                directives = await self._database.read(read, attempt, renewal)
        return directives

    async def _permit(self, attempt: int, body: bytes) -> Answer:
        request = pod_protocol.PermitRequest.model_validate_json(body)
        permits, report = self._controller.permits, request.report
        if report is None:
            return await permits.request(attempt, request)
        storing = self._store_report((attempt, report))
        if report.calls:
            # The last call's reservation has to be settled before the next is made.
            await storing
        try:
            return await permits.request(attempt, request)
        finally:
            await storing

    async def _report(self, attempt: int, body: bytes) -> None:
        await self._store_report((attempt, pod_protocol.Report.model_validate_json(body)))

    async def _ask(self, attempt: int, body: bytes) -> None:
        await self._database.write(approvals.ask, attempt, Question.model_validate_json(body))

    async def _take_turn(self, attempt: int, body: bytes) -> Answer:
        turn = pod_protocol.SignInTurn.model_validate_json(body)
        write, resources = self._database.write, self._rules.resources
        with self._database.notifier.listening(sign_ins.TURNS) as wake:
            answer = await write(sign_ins.take_turn, resources, attempt, turn)
            if answer.verdict == "wait":
                await heard_within(wake, self._hold(_TURN_POLL_S))
        return answer

    async def _save_session(self, attempt: int, body: bytes) -> Answer:
        said = pod_protocol.SessionReport.model_validate_json(body)
        return await self._database.write(sign_ins.report, self._rules.resources, attempt, said)

    async def _totp(self, attempt: int, body: bytes) -> Answer:
        name = pod_protocol.TotpRequest.model_validate_json(body).name
        return await self._database.write(totp.next_code, self._rules, attempt, name)

    async def _finish(self, attempt: int, body: bytes) -> None:
        ending = pod_protocol.Ending.model_validate_json(body)
        if not (ending.verified and (lesson := ending.lesson)):
            await self._end((attempt, ending))
            return
        # One at a time, since each lesson is learned from together with those before it.
        async with self._learning, teaching.learned_ahead(self._database, attempt, lesson):
            await self._end((attempt, ending))

    async def _put_frame(self, attempt: int, body: bytes) -> None:
        await self._controller.live_view.put(attempt, body)

    async def _put_file(self, attempt: int, digest: str, content: bytes) -> None:
        if digest_of(content) != digest:
            raise InvalidError("The content does not match its digest.")
        await self._controller.files.put(digest, content, attempt)

    async def _get_file(self, attempt: int, digest: str) -> Response:
        def require_own(tx: Transaction) -> None:
            lease = queries.leases.require(tx, attempt)
            require_file_of(tx, queries.tasks.get(tx, lease.task), digest)

        await self._database.read(require_own)
        return await download(self._controller.files, digest)

    def _hold(self, asked_s: float) -> float:
        return max(0, min(asked_s, self._rules.lease_s / 3, _LONGEST_HOLD_S))
