"""Accounts, their logins and sessions, and the TOTP windows that have been used."""

from sqlalchemy import Text, bindparam, delete, exists, func, select, union

from controller.store import schema
from controller.store.records import remembered
from controller.store.schema import (
    AccountRow,
    LeaseRow,
    LoginColumns,
    LoginRow,
    SessionRow,
    TaskRow,
    UsedCodeRow,
    accounts,
    batches,
    lanes,
    leases,
    logins,
    sessions,
    tasks,
    used_codes,
)
from controller.store.transaction import Transaction
from deskfleet.schema.account_api import AccountDefinition

_OF_ACCOUNT = {name: bindparam(name, type_=Text) for name in ("project", "account")}
_OF_LOGIN = _OF_ACCOUNT | {"login": bindparam("login", type_=Text)}
_DEFINITION = remembered(
    select(accounts.c.definition).filter_by(project=bindparam("project"), name=bindparam("account"))
)
_LOGIN = select(logins).filter_by(**_OF_LOGIN)
_SIGNERS = select(leases).filter_by(**_OF_ACCOUNT).where(schema.LEASE_SIGNS_IN)
_TAKEN_SLOTS = select(*leases.c["login", "slot"]).filter_by(**_OF_ACCOUNT)
_SESSION = select(sessions).filter_by(**_OF_LOGIN, hosts=bindparam("hosts"), slot=bindparam("slot"))
_SLOTS = remembered(
    select(*sessions.c["login", "slot"]).filter_by(**_OF_ACCOUNT, is_confirmed=True)
)
_COUNTED = ("unconfirmed", "sign_ins", "reuses", "signed_in_at")


def definition(tx: Transaction, project: str, account: str) -> AccountDefinition | None:
    stored = tx.column(_DEFINITION, {"project": project, "account": account})
    return AccountDefinition.model_validate_json(stored[0]) if stored else None


def definitions(tx: Transaction, project: str) -> dict[str, AccountDefinition]:
    found = tx.all(AccountRow, select(accounts).filter_by(project=project))
    return {row.name: AccountDefinition.model_validate_json(row.definition) for row in found}


def put_definition(tx: Transaction, project: str, account: str, new: AccountDefinition) -> None:
    row = AccountRow(project, account, new.model_dump_json(exclude_defaults=True))
    tx.upsert(accounts, [vars(row)], replace=("definition",))


def remove_definition(tx: Transaction, project: str, account: str) -> None:
    tx.run(delete(accounts).filter_by(project=project, name=account))


def names(tx: Transaction, project: str) -> list[str]:
    """Those that are defined, that a task has used, or that one waits for."""
    named = [
        select(table.c.account).where(table.c.project == project, table.c.account > "")
        for table in (logins, lanes)
    ]
    return sorted(tx.column(union(select(accounts.c.name).filter_by(project=project), *named)))


def queued(tx: Transaction, project: str, account: str) -> int:
    return tx.number(select(func.sum(lanes.c.queued)).filter_by(project=project, account=account))


def newest_task(tx: Transaction, project: str, account: str) -> TaskRow | None:
    is_own = exists().where(batches.c.key == tasks.c.batch, batches.c.project == project)
    query = select(tasks).where(schema.TASK_HAS_ACCOUNT, tasks.c.account == account, is_own)
    return tx.first(TaskRow, query.order_by(tasks.c.key.desc()).limit(1))


def signers(tx: Transaction, project: str, account: str) -> list[LeaseRow]:
    """The attempts that have the sign-in lease of one of its logins."""
    return tx.all(LeaseRow, _SIGNERS, {"project": project, "account": account})


def taken_slots(tx: Transaction, project: str, account: str) -> set[tuple[str, int]]:
    """The login and the slot of each running attempt."""
    found = tx.tuples(_TAKEN_SLOTS, {"project": project, "account": account})
    return {(name, slot) for name, slot in found}


def login(tx: Transaction, which: LoginColumns) -> LoginRow:
    found = tx.first(LoginRow, _LOGIN, _address(which))
    return found or LoginRow(which.project, which.account, which.login, unconfirmed={})


def all_logins(tx: Transaction) -> list[LoginRow]:
    return tx.all(LoginRow, select(logins))


def put_login(tx: Transaction, row: LoginRow) -> None:
    tx.upsert(logins, [vars(row)], replace=_COUNTED)


def remove_logins_but(tx: Transaction, project: str, account: str, kept: list[str]) -> None:
    for table in (logins, sessions):
        of_account = delete(table).filter_by(project=project, account=account)
        tx.run(of_account.where(table.c.login.not_in(kept)))


def session(tx: Transaction, which: LoginColumns, hosts: str, slot: int) -> SessionRow | None:
    return tx.first(SessionRow, _SESSION, _address(which) | {"hosts": hosts, "slot": slot})


def confirmed_slots(tx: Transaction, project: str, account: str) -> set[tuple[str, int]]:
    """The login and the slot of each session that is known to have been signed in."""
    found = tx.tuples(_SLOTS, {"project": project, "account": account})
    return {(name, slot) for name, slot in found}


def put_session(tx: Transaction, row: SessionRow) -> None:
    tx.upsert(sessions, [vars(row)], replace=("version", "sealed", "is_confirmed"))


def all_sessions(tx: Transaction) -> list[SessionRow]:
    return tx.all(SessionRow, select(sessions))


def remove_session(tx: Transaction, which: LoginColumns, hosts: str, slot: int) -> None:
    tx.run(delete(sessions).filter_by(**_address(which), hosts=hosts, slot=slot))


def remove_sessions(tx: Transaction, which: LoginColumns) -> None:
    tx.run(delete(sessions).filter_by(**_address(which)))


def used_until(tx: Transaction, seed: str) -> float:
    return tx.run(select(used_codes.c.window_end).filter_by(seed=seed)).scalar() or 0


def put_used(tx: Transaction, row: UsedCodeRow) -> None:
    tx.run(delete(used_codes).where(used_codes.c.window_end < tx.wall))
    tx.upsert(used_codes, [vars(row)], replace=("window_end",))


def _address(which: LoginColumns) -> dict[str, str]:
    return {"project": which.project, "account": which.account, "login": which.login}
