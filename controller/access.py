"""Projects, and the tokens that open them."""

import hashlib
import hmac
import re
import secrets
from dataclasses import dataclass

from sqlalchemy import bindparam, delete, func, insert, select, update

from controller.errors import (
    ConflictError,
    ForbiddenError,
    InvalidError,
    NotFoundError,
    UnauthorizedError,
)
from controller.store.queries.pods import token_digest
from controller.store.schema import moment, projects, tokens
from controller.store.transaction import Transaction
from deskfleet.schema.api import Project, Role, Token, TokenRequest

DEFAULT_PROJECT = "default"
# A project's name is also a folder of secrets and a label of metrics.
_PROJECT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
_BY_DIGEST = select(tokens).where(tokens.c.digest == bindparam("digest"))
# Put before a digest, so that no secret matches it.
_SUSPENDED = "suspended:"
_IS_SUSPENDED = tokens.c.digest.startswith(_SUSPENDED)


@dataclass(frozen=True)
class Caller:
    name: str
    project: str
    roles: frozenset[Role]

    def may(self, role: Role) -> bool:
        return role == Role.READ or role in self.roles or Role.ADMIN in self.roles

    @property
    def is_operator(self) -> bool:
        return self.project == DEFAULT_PROJECT and Role.ADMIN in self.roles

    def project_named(self, project: str | None) -> str:
        """The project that a request means. Only the operator may name another than its own."""
        if project not in (None, self.project) and not self.is_operator:
            raise ForbiddenError("Only the operator may act on another project.")
        return project or self.project


OPERATOR = Caller("operator", DEFAULT_PROJECT, frozenset({Role.ADMIN}))


def attempt_token(fleet_key: str, attempt: int) -> str:
    """Derived, so that a repeated claim gives the same one and checking it needs no query."""
    return "dfa_" + hmac.digest(fleet_key.encode(), b"%d" % attempt, hashlib.sha256).hex()


def find_caller(tx: Transaction, token: str) -> Caller | None:
    row = tx.first(_BY_DIGEST, {"digest": token_digest(token)})
    if row is None and tx.first(_BY_DIGEST, {"digest": _SUSPENDED + token_digest(token)}):
        raise UnauthorizedError(
            "The fleet was restored from a backup. This token works again if the operator keeps it."
        )
    return row and Caller(row.name, row.project, frozenset(map(Role, row.roles)))


def make_token(tx: Transaction, project: str, request: TokenRequest) -> Token:
    _require_project(tx, project)
    taken = select(tokens).where(tokens.c.project == project, tokens.c.name == request.name)
    if request.name == OPERATOR.name or tx.first(taken):
        raise ConflictError(f"Project {project!r} already has a token named {request.name!r}.")
    secret = f"dft_{secrets.token_urlsafe(32)}"
    row = {"project": project, "name": request.name, "roles": request.roles}
    tx.run(insert(tokens), row | {"digest": token_digest(secret), "created_at": tx.now})
    return Token.model_validate(row | {"created_at": moment(tx.now), "secret": secret})


def list_tokens(tx: Transaction, caller: Caller) -> list[Token]:
    query = select(tokens).order_by(tokens.c.project, tokens.c.name)
    if not caller.is_operator:
        query = query.where(tokens.c.project == caller.project)
    return [Token.model_validate(row, from_attributes=True) for row in tx.all(query)]


def revoke_token(tx: Transaction, project: str, name: str) -> None:
    gone = tx.run(delete(tokens).where(tokens.c.project == project, tokens.c.name == name))
    if not gone.rowcount:
        raise NotFoundError(f"Project {project!r} has no token named {name!r}.")


def suspend_tokens(tx: Transaction) -> None:
    tx.run(update(tokens).where(~_IS_SUSPENDED).values(digest=_SUSPENDED + tokens.c.digest))


def suspended_tokens(tx: Transaction) -> list[Token]:
    query = select(tokens).where(_IS_SUSPENDED).order_by(tokens.c.project, tokens.c.name)
    return [Token.model_validate(row, from_attributes=True) for row in tx.all(query)]


def keep_token(tx: Transaction, project: str, name: str) -> None:
    this = update(tokens).where(tokens.c.project == project, tokens.c.name == name)
    if not tx.run(this.values(digest=func.replace(tokens.c.digest, _SUSPENDED, ""))).rowcount:
        raise NotFoundError(f"Project {project!r} has no token named {name!r}.")


def put_project(tx: Transaction, project: Project) -> Project:
    if not _PROJECT_NAME.fullmatch(project.name):
        raise InvalidError(
            f"{project.name!r} cannot name a project: use lower-case letters, digits, - and _."
        )
    tx.upsert(projects, [project.model_dump()], replace=("daily_budget_usd",))
    return project


def list_projects(tx: Transaction) -> list[Project]:
    rows = tx.all(select(projects).order_by(projects.c.name))
    return [Project.model_validate(row, from_attributes=True) for row in rows]


def _require_project(tx: Transaction, name: str) -> None:
    if not tx.first(select(projects).where(projects.c.name == name)):
        raise NotFoundError(f"There is no project {name!r}; create it first.")
