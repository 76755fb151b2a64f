"""What the operator provides for tasks: models, secrets, MCP servers, pools and session keys."""

import hmac
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from controller.config.mcp_file import ListedServer, read_mcp_servers
from controller.config.pools import Pools
from controller.config.session_keys import SessionKeys
from controller.config.settings import PoolSettings, Settings
from controller.errors import FatalError, InvalidError, MissingResourceError
from controller.store.schema import DEFAULT_PROJECT
from deskfleet.schema.account_api import AccountDefinition, LoginDefinition
from deskfleet.schema.models import ModelSpec, load_models, model_for
from deskfleet.schema.pod_protocol import McpServer
from deskfleet.schema.providers import Hosting, Provider
from deskfleet.schema.task import MCP_PREFIX, Task

Models = Mapping[str, ModelSpec]
_SECRET_PREFIX = "DESKFLEET_SECRET_"


def with_login(task: Task, login: LoginDefinition) -> Task:
    try:
        return login.placed(task)
    except ValueError as error:
        raise InvalidError(f"task {task.id!r}: account {task.account!r}: {error}") from None


@dataclass(frozen=True)
class TaskResources:
    """A look-up that fails raises MissingResourceError, naming the task and the field."""

    models: Models
    mcp_servers: Mapping[str, ListedServer] = field(default_factory=dict)
    secrets_dir: Path | None = None
    session_keys: SessionKeys = field(default_factory=SessionKeys)
    pools: Pools = field(default_factory=Pools)
    accounts: Mapping[str, AccountDefinition] = field(default_factory=dict)
    """A project's, for `require_all`."""

    @classmethod
    def load(cls, settings: Settings) -> Self:
        try:
            hosting = Hosting.read(os.environ)
        except ValueError as error:
            raise FatalError(str(error)) from None
        try:
            models = load_models(settings.models_file, hosting)
        except (OSError, ValueError) as error:
            raise FatalError(f"The table of models cannot be read: {error}") from None
        servers = read_mcp_servers(settings.mcp_file)
        # A run has one desktop for every name, and a command on a stopped fleet knows no pools.
        any_name = bool(settings.only_batch) or settings.purpose != "work"
        pools = Pools.of(PoolSettings(), any_name=any_name)
        return cls(models, servers, settings.secrets_dir, SessionKeys.load(settings), pools)

    @property
    def provider(self) -> Provider:
        return next(iter(self.models.values())).provider

    def require_all(self, task: Task, project: str) -> None:
        self.model_of(task)
        self.require_pool(task)
        self.mcp_servers_of(task, project)
        for login in self.accounts.get(task.account or "", AccountDefinition()).every_login:
            self.secrets_of(with_login(task, login), project, login.secrets)

    def names_machines(self, account: str) -> bool:
        return account in self.accounts and self.accounts[account].names_machines

    def require_pool(self, task: Task) -> None:
        if task.desktop and (problem := self.pools.why_unknown(task.desktop)):
            raise MissingResourceError(f"task {task.id!r}: desktop: {problem}")

    def model_of(self, task: Task) -> ModelSpec:
        try:
            return model_for(task, self.models)
        except ValueError as error:
            raise MissingResourceError(f"task {task.id!r}: {error}") from None

    def mcp_servers_of(self, task: Task, project: str) -> dict[str, McpServer]:
        names = [t.removeprefix(MCP_PREFIX) for t in task.tools if t.startswith(MCP_PREFIX)]
        for name in names:
            if name not in self.mcp_servers:
                raise MissingResourceError(
                    f"task {task.id!r}: tools: DESKFLEET_MCP_FILE has no server named {name!r}"
                )
            if project not in (listed := self.mcp_servers[name].projects):
                line = f"projects: {json.dumps([*listed, project])}"
                raise MissingResourceError(
                    f"task {task.id!r}: tools: the server {name!r} does not belong to project"
                    f" {project!r}. To share it, give it this line in DESKFLEET_MCP_FILE, and"
                    f" restart the controller: {line}"
                )
        return {name: self.mcp_servers[name] for name in names}

    def secrets_of(
        self, task: Task, project: str, sources: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """`sources` gives a login's own secret for a name."""
        try:
            return {n: self.secret(project, (sources or {}).get(n, n)) for n in task.needed_secrets}
        except MissingResourceError as error:
            raise MissingResourceError(f"task {task.id!r}: {error}") from None

    def present_secrets(
        self, project: str, names: Iterable[str], sources: Mapping[str, str]
    ) -> dict[str, str]:
        """Without those that this controller lacks."""
        values = {}
        for name in names:
            with suppress(MissingResourceError):
                values[name] = self.secret(project, sources.get(name, name))
        return values

    def has_secret_changed(self, project: str, name: str, digest: str) -> bool:
        """One that this controller cannot read may well be the same."""
        with suppress(MissingResourceError):
            return self.session_keys.has_changed(self.secret(project, name), digest)
        return False

    def secret(self, project: str, name: str) -> str:
        """Read anew each time, so that a changed password needs no restart."""
        try:
            if value := self._read_secret(project, name):
                return value
        except (OSError, UnicodeError) as error:
            # The text of a decoding error quotes part of the value.
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise MissingResourceError(f"secrets: {name!r} cannot be read: {cause}") from None
        source = _SECRET_PREFIX + name
        if project != DEFAULT_PROJECT:
            source = f"the file {project}/{name} in DESKFLEET_SECRETS_DIR"
        raise MissingResourceError(
            f"secrets: project {project!r} has no secret {name!r}; give the controller {source}"
        )

    def _read_secret(self, project: str, name: str) -> str:
        # A Kubernetes Secret mounts as one flat folder, hence PROJECT.NAME.
        places = [f"{project}/{name}", f"{project}.{name}"]
        if project == DEFAULT_PROJECT:
            if value := os.environb.get((_SECRET_PREFIX + name).encode()):
                return value.decode()
            places.append(name)
        for place in places:
            if self.secrets_dir and (file := self.secrets_dir / place).is_file():
                return file.read_text(encoding="utf-8-sig").rstrip("\n")
        return ""


@dataclass(frozen=True)
class Rules:
    """The resources and the settings that decisions about tasks go by."""

    resources: TaskResources
    fleet_key: str
    """Signs attempt tokens. It is made once and kept in the store."""
    lease_s: float = 24
    max_losses: int = 3
    only_batch: str | None = None
    cost_labels: Sequence[str] = ()
    controller: str = ""
    """This controller's id."""
    data_dir: Path | None = None
    reuses_pods: bool = True

    @property
    def models(self) -> Models:
        return self.resources.models

    def attempt_token(self, attempt: int) -> str:
        """Derived, so that a repeated claim gives the same one and checking it needs no query."""
        return "dfa_" + hmac.digest(self.fleet_key.encode(), b"%d" % attempt, "sha256").hex()
