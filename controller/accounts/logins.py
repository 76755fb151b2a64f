"""Which login a task gets, and how many more tasks an account has room for."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Self

from controller.holds import kinds, machines
from controller.store import queries, scopes
from controller.store.schema import HoldRow, LeaseRow, LoginColumns, LoginCountRow, Machine
from controller.store.scopes import Scope
from controller.store.transaction import Transaction
from deskfleet.schema.account_api import AccountDefinition, LoginDefinition


class Seat(NamedTuple):
    login: LoginDefinition
    slot: int
    """Which of the login's sessions."""


def definition_of(tx: Transaction, project: str, account: str) -> AccountDefinition:
    return queries.accounts.definition(tx, project, account) or AccountDefinition()


def of_lease(lease: LeaseRow) -> LoginColumns:
    assert lease.login
    return LoginColumns(lease.project, lease.account, lease.login)


def sources(tx: Transaction, which: LoginColumns) -> dict[str, str]:
    """The project's secret behind each name that the login gives another meaning."""
    defined = definition_of(tx, which.project, which.account).logins
    return next((each.secrets for each in defined if each.name == which.login), {})


def hold_scope(project: str, account: str, definition: AccountDefinition, login: str) -> Scope:
    if definition.logins[1:]:
        return scopes.login(project, account, login)
    return scopes.account(project, account)


@dataclass(frozen=True)
class AccountState:
    definition: AccountDefinition
    running: dict[str, LoginCountRow]
    taken: Collection[tuple[str, int]]
    """The login and slot of each running task, unless they share one session."""
    confirmed: Collection[tuple[str, int]]
    """The login and slot of each session that is known to be signed in."""
    held: dict[str, str]
    """The hold's message, by login."""
    to_probe: dict[str, list[HoldRow]]
    """Of those, the logins whose machines are due for a probe."""
    machines: dict[str, Machine]
    machines_in_use: Sequence[Machine]

    @classmethod
    def read(cls, tx: Transaction, project: str, account: str) -> Self:
        definition = definition_of(tx, project, account)
        names = [login.name for login in definition.every_login]
        by_scope = {hold_scope(project, account, definition, name): name for name in names}
        named = machines.of_logins(definition)
        by_scope |= {scopes.login(project, account, name): name for name in named}
        holds: dict[str, list[HoldRow]] = {}
        for hold in sorted(queries.holds.on(tx, list(by_scope)), key=kinds.precedence):
            holds.setdefault(by_scope[scopes.of_row(hold)], []).append(hold)
        return cls(
            definition,
            queries.counts.of_logins(tx, project, account),
            () if definition.share else queries.accounts.taken_slots(tx, project, account),
            queries.accounts.confirmed_slots(tx, project, account),
            {name: own[0].message for name, own in holds.items()},
            {n: own for n, own in holds.items() if all(kinds.admits_probe(h, tx.now) for h in own)},
            named,
            queries.machines.in_use(tx) if named else [],
        )

    @property
    def room(self) -> float:
        return sum(self._room_of(login.name) for login in self.definition.every_login)

    @property
    def free_machines(self) -> list[Machine]:
        return [machine for login, machine in self.machines.items() if self._room_of(login)]

    def next_seat(self) -> Seat:
        """Only while there is room."""
        free = (login for login in self.definition.every_login if self._room_of(login.name))
        return self.seat_of(min(free, key=lambda login: self._place_of(login.name)))

    def seat_of(self, login: LoginDefinition) -> Seat:
        if self.definition.share:
            return Seat(login, 0)
        taken = self._taken(login.name)
        unused = next(slot for slot in count() if slot not in taken)
        return Seat(login, min(self._kept(login.name) - taken, default=unused))

    def users(self, login: str) -> int:
        return self.running[login].attempts if login in self.running else 0

    def _taken(self, login: str) -> set[int]:
        return {slot for name, slot in self.taken if name == login}

    def _place_of(self, login: str) -> tuple[bool, int, bool]:
        return login not in self.to_probe, self.users(login), not self._kept(login)

    def _kept(self, login: str) -> set[int]:
        return {slot for name, slot in self.confirmed if name == login}

    def _room_of(self, login: str) -> float:
        """A task that would only wait for another's sign-in is not started."""
        users, kept = self.users(login), self._kept(login)
        if login in self.held and login not in self.to_probe:
            return 0
        if machine := self.machines.get(login):
            return int(machines.is_free(machine, self.machines_in_use))
        if users and self.running[login].lacking_session:
            return 0
        if self.definition.share:
            with_session = math.inf if 0 in kept else 0
        else:
            with_session = len(kept - self._taken(login))
        return max(0, min(with_session + 1, (self.definition.at_once or math.inf) - users))
