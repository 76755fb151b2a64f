"""Accounts, and the state of each login."""

from controller.accounts.logins import AccountState
from controller.errors import NotFoundError
from controller.store import queries
from controller.store.schema import LeaseRow, LoginColumns, to_datetime
from controller.store.transaction import Transaction
from controller.views.tasks import open_question
from deskfleet.schema.account_api import Account, Login, LoginState, SigningIn


def list_accounts(tx: Transaction, project: str) -> list[Account]:
    return [_account(tx, project, name) for name in queries.accounts.names(tx, project)]


def read_account(tx: Transaction, project: str, name: str) -> Account:
    if name not in queries.accounts.names(tx, project):
        raise NotFoundError(f"There is no account {name!r}.")
    return _account(tx, project, name)


def _account(tx: Transaction, project: str, name: str) -> Account:
    state = AccountState.read(tx, project, name)
    names = (login.name for login in state.definition.every_login)
    return Account(
        name=name,
        definition=queries.accounts.definition(tx, project, name),
        queued=queries.accounts.queued(tx, project, name),
        logins=[_login(tx, state, LoginColumns(project, name, each)) for each in names],
    )


def _login(tx: Transaction, account: AccountState, which: LoginColumns) -> Login:
    row = queries.accounts.login(tx, which)
    signers = queries.accounts.signers(tx, which.project, which.account)
    signer = next((lease for lease in signers if lease.login == which.login), None)
    if which.login in account.held:
        state = LoginState.HELD
    elif signer and signer.lacks_session:
        state = LoginState.SIGNING_IN
    elif any(login == which.login for login, _ in account.confirmed):
        state = LoginState.SIGNED_IN
    else:
        state = LoginState.SIGNED_OUT
    return Login(
        name=which.login,
        state=state,
        machine=machine.name if (machine := account.machines.get(which.login)) else None,
        running=account.users(which.login),
        sign_ins=row.sign_ins,
        reuses=row.reuses,
        unconfirmed=len(row.unconfirmed),
        signed_in_at=to_datetime(row.signed_in_at) if row.signed_in_at else None,
        signing_in=_signing_in(tx, signer) if signer else None,
        hold=account.held.get(which.login),
    )


def _signing_in(tx: Transaction, lease: LeaseRow) -> SigningIn:
    task, question = queries.tasks.get(tx, lease.task), open_question(tx, lease.attempt)
    return SigningIn(
        batch=queries.batches.get(tx, lease.batch).name,
        task=task.id,
        by_hand=bool(task.spec_field("sign_in_by_hand")),
        wants_code=question is not None and question.kind == "code",
    )
