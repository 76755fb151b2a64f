"""Projects and tokens. A token is stored only as its digest."""

import hashlib

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, true, update

from controller.errors import NotFoundError
from controller.store.schema import ProjectRow, TokenRow, projects, tokens
from controller.store.transaction import Transaction

# Put before a digest, so that no secret matches it.
_SUSPENDED = "suspended:"
_IS_SUSPENDED = tokens.c.digest.startswith(_SUSPENDED)
_TOKENS = select(tokens).order_by(tokens.c.project, tokens.c.name)
_BY_DIGEST = select(tokens).where(tokens.c.digest == bindparam("digest"))
_PROJECTS = select(projects).order_by(projects.c.name)


def all_projects(tx: Transaction) -> list[ProjectRow]:
    return tx.all(ProjectRow, _PROJECTS)


def daily_budget(tx: Transaction, project: str) -> float | None:
    return tx.run(select(projects.c.daily_budget_usd).filter_by(name=project)).scalar()


def put_project(tx: Transaction, project: ProjectRow, *, replace: bool = True) -> None:
    tx.upsert(projects, [vars(project)], replace=("daily_budget_usd",) if replace else ())


def token_digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def token_with(tx: Transaction, secret: str, *, suspended: bool = False) -> TokenRow | None:
    digest = (_SUSPENDED if suspended else "") + token_digest(secret)
    return tx.first(TokenRow, _BY_DIGEST, {"digest": digest})


def tokens_of(tx: Transaction, project: str | None) -> list[TokenRow]:
    """With no project, everyone's."""
    return tx.all(TokenRow, _TOKENS.where(tokens.c.project == project if project else true()))


def suspended_tokens(tx: Transaction) -> list[TokenRow]:
    return tx.all(TokenRow, _TOKENS.where(_IS_SUSPENDED))


def add_token(tx: Transaction, token: TokenRow) -> None:
    tx.run(insert(tokens), vars(token))


def revoke_token(tx: Transaction, project: str, name: str) -> None:
    if not tx.run(delete(tokens).where(_named(project, name))).rowcount:
        raise NotFoundError(f"Project {project!r} has no token named {name!r}.")


def suspend_tokens(tx: Transaction) -> None:
    tx.run(update(tokens).where(~_IS_SUSPENDED).values(digest=_SUSPENDED + tokens.c.digest))


def reinstate_token(tx: Transaction, project: str, name: str) -> None:
    digest = func.replace(tokens.c.digest, _SUSPENDED, "")
    if not tx.run(update(tokens).where(_named(project, name)).values(digest=digest)).rowcount:
        raise NotFoundError(f"Project {project!r} has no token named {name!r}.")


def _named(project: str, name: str) -> ColumnElement[bool]:
    return (tokens.c.project == project) & (tokens.c.name == name)
