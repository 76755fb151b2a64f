"""A running attempt and its login: the sign-in lease, and the session that the attempt leaves."""

from dataclasses import replace

from controller.accounts import grants, lockout, logins, sessions
from controller.config.task_resources import TaskResources
from controller.errors import InvalidError, TooLargeError
from controller.metrics import catalogue
from controller.store import queries
from controller.store.notifications import DEMAND
from controller.store.schema import LeaseRow
from controller.store.transaction import Transaction
from deskfleet import limits
from deskfleet.schema.pod_protocol import (
    Ending,
    KeptSession,
    SavedSession,
    SessionReport,
    SignInTurn,
    TurnAnswer,
)

TURNS = "sign-in turns"
"""The topic on which a sign-in lease is announced to be free."""
_HELD = "Its login is held, because two sign-ins did not work."
_CHANGED = "A secret of its login has been changed."


class _Attempt:
    """A running attempt, with its login as that was when its request came."""

    def __init__(self, tx: Transaction, resources: TaskResources, attempt: int) -> None:
        self.tx, self.resources = tx, resources
        self.lease = lease = queries.leases.require(tx, attempt)
        if not lease.login:
            raise InvalidError("This attempt has no account.")
        which, keys = logins.of_lease(lease), resources.session_keys
        task = queries.tasks.get(tx, lease.task).parse_spec()
        self.by_hand = bool(task.sign_in_by_hand)
        self.login = queries.accounts.login(tx, which)
        self.place = sessions.SessionPlace.of(which, task, lease.slot)
        self.digests = digests = lease.credentials or {}
        self.secrets = resources.present_secrets(lease.project, digests, logins.sources(tx, which))
        self.has_old_secrets = any(
            name not in self.secrets or keys.has_changed(self.secrets[name], digest)
            for name, digest in digests.items()
        )
        self.kept = sessions.load(tx, keys, self.place, self.secrets)
        signers = queries.accounts.signers(tx, lease.project, lease.account)
        others = (each for each in signers if each.login == lease.login and each.attempt != attempt)
        self.other_signer = next(others, None)

    def change(self, **columns: object) -> None:
        queries.leases.change(self.tx, {self.lease.attempt: columns})

    def end_turn(self) -> None:
        self.change(signs_in=False, waits_for_sign_in=False, code_from=None)
        self.tx.topics.update([TURNS, DEMAND])

    def review_holds(self) -> None:
        lockout.review(self.tx, self.resources, self.lease.project, self.lease.account)


def take_turn(
    tx: Transaction, resources: TaskResources, attempt: int, turn: SignInTurn
) -> TurnAnswer:
    """Idempotent, but for the count of reuses."""
    asker = _Attempt(tx, resources, attempt)
    lease, kept = asker.lease, asker.kept
    if asker.other_signer:
        if not lease.waits_for_sign_in:
            tx.count(catalogue.SIGN_IN_WAITS.key)
            asker.change(waits_for_sign_in=True)
        return TurnAnswer(verdict="wait")

    if not asker.by_hand:
        if not lease.signs_in and kept.version not in (0, turn.version):
            asker.change(waits_for_sign_in=False, lacks_session=not kept.is_confirmed)
            grants.note_given(tx, asker.login, kept)
            return TurnAnswer(verdict="look_again", session=kept)
        if why := _refusal(asker, turn):
            asker.end_turn()
            asker.review_holds()
            return TurnAnswer(verdict="held", message=why)
        if turn.is_signed_out:
            queries.accounts.remove_session(tx, *asker.place)

    lacks_session = lease.lacks_session or turn.is_signed_out
    asker.change(signs_in=True, waits_for_sign_in=False, lacks_session=lacks_session)
    if turn.number is not None:
        _note_sign_in(asker, lockout.sign_in_id(attempt, turn.number), turn.secrets)
    return TurnAnswer(verdict="granted")


def _refusal(asker: _Attempt, turn: SignInTurn) -> str | None:
    if asker.has_old_secrets:
        return _CHANGED
    if turn.number is None and asker.lease.signs_in:
        # It begins nothing, and the sign-in that is under way may yet work.
        return None
    this = None if turn.number is None else lockout.sign_in_id(asker.lease.attempt, turn.number)
    before = set(lockout.counting_now(asker.tx, asker.resources, asker.login)) - {this}
    return _HELD if len(before) >= lockout.MOST_UNCONFIRMED else None


def _note_sign_in(asker: _Attempt, sign_in: str, secrets: list[str]) -> None:
    """Before the secrets are used, so that it counts even if the pod is lost."""
    login = asker.login
    used = {name: asker.digests[name] for name in secrets if name in asker.digests}
    if sign_in not in login.unconfirmed:
        asker.tx.count(catalogue.SIGN_INS.key, by="task")
        login = replace(login, sign_ins=login.sign_ins + 1)
        if used:
            # A code that was posted before the password was for an earlier sign-in.
            asker.change(code_from=None)
    unconfirmed = lockout.with_sign_in(login.unconfirmed, sign_in, used or asker.digests)
    queries.accounts.put_login(asker.tx, replace(login, unconfirmed=unconfirmed))


def report(
    tx: Transaction, resources: TaskResources, attempt: int, said: SessionReport
) -> SavedSession:
    if said.content and len(said.content.model_dump_json()) > limits.SESSION_BYTES:
        raise TooLargeError(f"A session may hold {limits.SESSION_BYTES:,} bytes.")
    sender = _Attempt(tx, resources, attempt)
    lease, is_newest = sender.lease, _has_newest(sender, said.version)
    confirms = said.is_signed_in and is_newest and (lease.signs_in or lease.lacks_session)
    version = _save(sender, said, confirms=confirms) if is_newest else said.version
    if confirms or sender.login.unconfirmed:
        _note_what_worked(sender, said, confirms=confirms)
    if confirms:
        sender.change(lacks_session=False)
    if confirms or said.ends_turn:
        sender.end_turn()
    if sender.login.unconfirmed:
        sender.review_holds()
    return SavedSession(version=version)


def _has_newest(sender: _Attempt, version: int) -> bool:
    """Compare-and-swap, in which whoever has the sign-in lease wins."""
    signer = sender.other_signer
    is_being_replaced = signer is not None and signer.slot == sender.lease.slot
    return sender.lease.signs_in or (sender.kept.version == version and not is_being_replaced)


def _save(sender: _Attempt, said: SessionReport, *, confirms: bool) -> int:
    """Gives the version that the sender now has."""
    old = sender.kept
    if sender.has_old_secrets and not sender.by_hand:
        return said.version
    if said.content:
        # From the clock, so that no version comes back after a session was forgotten.
        version = max(old.version, said.version, int(sender.tx.wall * 1000)) + 1
    elif confirms and old.content:
        version = old.version
    else:
        return said.version
    content, is_confirmed = said.content or old.content, confirms or old.is_confirmed
    new = KeptSession(version=version, content=content, is_confirmed=is_confirmed)
    made_with = {} if sender.by_hand else sender.secrets
    sessions.save(sender.tx, sender.resources.session_keys, sender.place, made_with, new)
    return version


def _note_what_worked(sender: _Attempt, said: SessionReport, *, confirms: bool) -> None:
    tx, login = sender.tx, sender.login
    left = lockout.without_confirmed(login.unconfirmed, said.accepted, signed_in=False)
    if said.answered is not None:
        left.pop(lockout.sign_in_id(sender.lease.attempt, said.answered), None)
    if not confirms:
        queries.accounts.put_login(tx, replace(login, unconfirmed=left))
    elif sender.by_hand:
        tx.count(catalogue.SIGN_INS.key, by="hand")
        login = replace(login, sign_ins=login.sign_ins + 1, signed_in_at=tx.wall)
        queries.accounts.put_login(tx, replace(login, unconfirmed=left))
        # The person may have used another password than the one in the secret.
        lockout.allow_one_more(tx, sender.resources, login)
    else:
        # A task that needed no session says nothing of any sign-in, nor one of another's.
        if sender.lease.signs_in or (sender.kept.version and not sender.other_signer):
            left = lockout.without_confirmed(left, sender.digests, signed_in=True)
        queries.accounts.put_login(tx, replace(login, unconfirmed=left, signed_in_at=tx.wall))


def note_ending(tx: Transaction, resources: TaskResources, lease: LeaseRow, ending: Ending) -> None:
    """Called once its lease is gone."""
    login = queries.accounts.login(tx, logins.of_lease(lease))
    own = lockout.sign_in_id(lease.attempt)
    failed = sum(name.startswith(own) for name in login.unconfirmed)
    tx.count(catalogue.UNCONFIRMED_SIGN_INS.key, failed)
    if not failed and ending.fault and ending.fault.source == "login":
        # It was stopped by something like a CAPTCHA, which would stop every row.
        unconfirmed = lockout.with_sign_in(login.unconfirmed, own, lease.credentials or {})
        queries.accounts.put_login(tx, login := replace(login, unconfirmed=unconfirmed))
    if login.unconfirmed:
        lockout.review(tx, resources, lease.project, lease.account)
    tx.topics.add(TURNS)
