"""An attempt's sign-in to its account.

Using one of the login's secrets takes its sign-in lease, and so does a start page that asks to sign
in. The lease is given back once the sign-in is confirmed: by the start page, which has stopped
asking; by a command that worked with those secrets; or by a task that ended well.
"""

import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from agent_pod.agent.attempt.browser_session import AttemptSession
from agent_pod.agent.attempt.codes import Codes
from agent_pod.agent.attempt.credentials import without_login
from agent_pod.agent.attempt.sign_in_lease import SignInLease
from agent_pod.agent.attempt.state import RunningAttempt
from agent_pod.agent.interfaces import CommandVerdict, LookAgainError, SignInError, Use
from agent_pod.agent.pipeline import messages
from agent_pod.agent.secrets import Secrets
from agent_pod.desktop_protocol.interface import ActionError, Desktop, SignInState
from deskfleet.schema.hosts import host_of_url
from deskfleet.schema.pod_protocol import (
    Ending,
    Fault,
    KeptSession,
    LoginTerms,
    SessionReport,
    SignInTurn,
)
from deskfleet.schema.record import EventKind
from deskfleet.schema.result import Reason
from deskfleet.schema.secret_names import SENT_CODES, TOTP
from deskfleet.schema.task import Task

_PROBES = 3
_ASKS_BY_HAND = 3
_MAY_BE_THE_SIGN_INS = (
    *(Reason.GAVE_UP, Reason.STUCK, Reason.STEP_LIMIT, Reason.TIMEOUT),
    *(Reason.CHECK_FAILED, Reason.CHECK_ERROR),
)


class AccountSignIn(Codes):
    def __init__(
        self,
        task: Task,
        terms: LoginTerms,
        desktop: Desktop,
        attempt: RunningAttempt,
        secrets: Secrets,
    ) -> None:
        super().__init__(task, desktop, attempt, secrets)
        self.user, self.guarded = terms.user, terms.secrets
        self._terms = terms
        self._session = AttemptSession(task, desktop, attempt, secrets)
        self._lease = SignInLease(attempt)
        self._start_url = without_login(task.start_url or "") if host_of_url(task.start_url) else ""
        self._plain_start_url = self._start_url.partition("?")[0]
        self._working: set[str] = set()
        """Secrets that have worked in this attempt."""
        self._is_signed_out = False
        """A page has asked to sign in, and nothing has been confirmed since."""
        self._has_page = self._start_page_let_in = False
        self._probes_left = _PROBES
        self._has_followed = False

    @property
    def may_be_under_way(self) -> bool:
        return self.is_all_there_is or (self._is_signed_out and not self._attempt.acted)

    @property
    def doubt(self) -> str:
        """The end of the message of a command that could not tell."""
        if not self._is_signed_out:
            return ""
        account = shlex.quote(self._task.account or "")
        return (
            " The sign-in was not seen to end. If it has a page that the fleet does not know for"
            f" one, sign in by hand: deskfleet accounts sign-in {account}"
        )

    async def page(self) -> SignInState:
        return await self._look() if self.may_be_under_way else SignInState.UNKNOWN

    async def is_asked_for(self) -> bool:
        return (await self._look()).is_only_sign_in

    async def before_setup(self) -> None:
        await self._session.restore(self._terms.session)

    async def at_start_page(self) -> None:
        """If it asks to sign in, wait here for the lease, before any call to the model."""
        while self._start_url:
            asks = self._is_signed_out = (await self._look()).is_signing_in
            self._has_page = True
            self._start_page_let_in |= not asks
            if asks:
                self._session.guarded_page = self._plain_start_url
            if not asks or await self._take_lease():
                break
        # Opening the page may have renewed a token.
        now = await self._session.read()
        if self._lease.used and not self._is_signed_out:
            # `setup` or `launch` has used a secret, and may or may not have signed in with it.
            self._session.made = now
            if self._session.is_confirmed and not self._task.launch:
                await self._session.save()
                await self.after_command("answered")

    async def before_using(self, names: Sequence[str], use: Use) -> None:
        own = [name.removeprefix(TOTP) for name in names]
        own = [name for name in own if name in self.guarded or name in SENT_CODES]
        if own and not (use == "owner" and self._working.issuperset(own)):
            state = await self._look()
            while not await self._take_lease(own, use, state):
                if use != "owner":
                    raise LookAgainError(messages.OTHER_SIGNED_IN)
            if use == "typed" and not self._session.is_confirmed:
                self._session.made = None
        await super().before_using(names, use)

    async def after_call(self) -> bool:
        state = await self._look() if self._lease.is_held else None
        now = await self._session.read()
        if state is SignInState.INSIDE and (self._lease.used or self._is_signed_out):
            self._session.made = self._session.made or now
            # Only a start page that has asked to sign in proves anything by not asking.
            is_guarded = self._session.guarded_page == self._plain_start_url
            if is_guarded and self._is_signed_out and self._probes_left:
                self._probes_left -= 1
                if await self._probe() is SignInState.INSIDE:
                    self._start_page_let_in = True
                    await self._confirm("The start page no longer asks to sign in.")
                else:
                    self._session.made = None
        return self.is_all_there_is and not self._is_signed_out

    async def after_command(self, verdict: CommandVerdict) -> None:
        lease = self._lease
        # While the browser is signed out too, a careless command may have met the same refusal.
        if not lease.used or (verdict == "answered" and self._is_signed_out):
            return
        self._working.update(lease.used if verdict != "not_tried" else ())
        said = SessionReport(
            version=self._session.version,
            accepted=lease.used if verdict == "proved" else [],
            answered=lease.number,
            ends_turn=not self._is_signed_out,
        )
        lease.is_held, lease.used = self._is_signed_out, []
        await self._session.report(said)

    async def renew(self, drive: Callable[[], Awaitable[Ending]]) -> bool:
        """A command has failed. True if the session had ended, and there is now a new one."""
        if not (await self._look()).is_signing_in and not (
            self._start_page_let_in and (await self._probe()).is_signing_in
        ):
            return False
        if self._attempt.acted or not self._lease.is_held:
            await self._open(self._start_url)
            await self.at_start_page()
        if self._is_signed_out:
            self.is_all_there_is = True
            try:
                ending = await drive()
            finally:
                self.is_all_there_is = False
            if ending.reason and (ending.fault or not self._attempt.acted):
                raise SignInError(ending)
            if (await self._look()).is_signing_in:
                return False
            if not self._is_signed_out:
                await self._open(self._start_url)
        return True

    async def by_hand(self) -> Ending:
        await self._take_lease()
        before, whom = await self._session.read(), f" as {self.user}" if self.user else ""
        text = how = f"Take over the desktop, sign in to {self._task.account}{whom}, and hand back."
        for _ in range(_ASKS_BY_HAND):
            png = (await self._desktop.screenshot()).png
            decision = await self._attempt.ask_for("sign_in", text, png)
            if decision.verdict in ("denied", "expired"):
                break
            state, now = await self._look(), await self._session.read()
            if state.is_signing_in:
                text = f"The page still asks to sign in. {how}"
            # Some applications sign in the cookie that they gave before, so the page counts too.
            elif not (now and now.parts) or (now == before and state is not SignInState.INSIDE):
                text = f"The browser has no new cookie or stored item to keep. {how}"
            else:
                await self._confirm(f"{decision.by} has signed in by hand.")
                return Ending(answer="The session was kept.")
        return Ending(reason=Reason.DENIED, message="Nobody signed in, so no session was kept.")

    async def keep(self, *, ended_well: bool, has_outcome: bool) -> None:
        """Saves the session after any ending, since a token that was renewed works only once."""
        is_open = self._lease.is_held or not self._session.is_confirmed
        state = await self._look() if is_open or not ended_well else None
        if state and state.is_signing_in:
            return
        if is_open and (ended_well or (has_outcome and state is SignInState.INSIDE)):
            await self._confirm("The task got to its end." if self._lease.is_held else None)
        elif self._lease.is_held or self._session.made:
            await self._session.save()

    async def blamed(self, result: Ending) -> Ending:
        """A row that has not got past the sign-in is not used up."""
        is_own = result.fault or result.outcome or result.rehearsal or self._attempt.acted
        if is_own or result.reason not in _MAY_BE_THE_SIGN_INS:
            return result
        if not (await self.page()).is_signing_in:
            return result
        message = f"It did not get past the sign-in. {result.message or ''}".strip()
        return result.model_copy(update={"message": message, "fault": Fault(source="login")})

    async def _take_lease(
        self, secrets: Sequence[str] = (), use: Use = "typed", state: SignInState | None = None
    ) -> bool:
        """False if another task has left a newer session, which the browser now has."""

        async def wants_newer() -> bool:
            if state is None or state.asks or not self._has_page:
                return True
            # The page may hold work, and a session is also newer when its cookie has only slid.
            may_ask = use != "owner" and state is not SignInState.INSIDE and not self._has_followed
            return may_ask and await self._probe() is not SignInState.INSIDE

        # A shell may call an API many times with secrets that made the session which it still has.
        is_routine = use == "shell" and state is SignInState.INSIDE and self._session.is_confirmed
        is_repeat = not (is_routine or set(self._lease.used).isdisjoint(secrets))
        turn = SignInTurn(version=self._session.version, is_signed_out=self._is_signed_out)
        had_lease, is_another_try = self._lease.is_held, is_repeat or use == "owner"
        if newer := await self._lease.take(
            turn, wants_newer, secrets, is_another_try=is_another_try
        ):
            await self._go_on_with(newer)
            return False
        if self._attempt.acted and not had_lease:
            await self._session.set_work_aside()
        if self._is_signed_out:
            self._session.note_ended()
        if not had_lease:
            self._probes_left = _PROBES
        return True

    async def _go_on_with(self, session: KeptSession) -> None:
        """As after a sign-in of its own: an empty form would invite a second entry."""
        wanted = await self._desktop.page_wanted(self._start_url) if self._attempt.acted else ""
        await self._session.restore(session)
        self._is_signed_out, self._has_followed = False, True
        if self._has_page:
            for url in filter(None, (wanted, self._start_url)):
                await self._open(url)
                self._is_signed_out = (await self._look()).is_signing_in
                if not self._is_signed_out:
                    break
            await self._session.read()

    async def _confirm(self, how: str | None) -> None:
        content, lease = await self._session.unsaved(), self._lease
        if content and lease.used and not (content.cookies or content.items):
            # The next task would have to sign in all the same, so it should wait in the queue.
            content = None
        said = SessionReport(version=self._session.version, content=content, is_signed_in=True)
        await self._session.report(said)
        self._working.update(lease.used)
        lease.is_held, lease.used, self._is_signed_out = False, [], False
        if how:
            self._attempt.note_event(EventKind.SIGN_IN, f"{how} The sign-in is confirmed.")

    async def _look(self) -> SignInState:
        if not self._start_url:
            return SignInState.UNKNOWN
        state = await self._desktop.sign_in_state(self._start_url)
        self._is_signed_out |= state.asks
        return state

    async def _probe(self) -> SignInState:
        if not self._start_url:
            return SignInState.UNKNOWN
        with self._attempt.clock.stopped():
            await self._attempt.lease.held()
            return await self._desktop.sign_in_state(self._start_url, anew=True)

    async def _open(self, url: str) -> None:
        await self._attempt.has_the_desktop()
        # Whoever looks next sees what went wrong.
        with suppress(ActionError):
            await self._desktop.open_url(url)
