"""A task, as a user writes it."""

import difflib
import re
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from deskfleet import limits
from deskfleet.schema.command_variables import COOKIES, OUTPUT_FILE
from deskfleet.schema.hosts import PUBLIC, HostPattern, host_of_url
from deskfleet.schema.hours import TimeZone
from deskfleet.schema.locales import Locale
from deskfleet.schema.pools import PoolName
from deskfleet.schema.remote import RemoteAddress, checked_address
from deskfleet.schema.secret_names import PLACEHOLDER, SENT_CODES, SESSION, TOTP

DEFAULT_MODEL = "claude-sonnet-5-5"
BUILT_IN_TOOLS = ("computer", "browser", "bash", "editor")
"""What `tools` may name. The pod has a module of each name in `agent_pod/agent/tools`."""
SCREEN_TOOLS = ("computer", "browser")
MCP_PREFIX = "mcp:"
OPTIONAL_BROWSER_MEMBERS = ("javascript_exec", "read_console", "read_network")
"""`tools` names one as `browser:read_console`."""


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character")
    return text


def _usable_as_name(text: str) -> str:
    if text != text.strip() or text in (".", "..") or re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("cannot be '.' or '..', hold a control character, or have outer spaces")
    return text


def _without_slash(name: str) -> str:
    if "/" in name:
        raise ValueError("cannot hold a slash")
    return name


def _whole_number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _inside_home(path: str) -> str:
    parsed = PurePosixPath(path.removeprefix("~/"))
    if parsed.is_absolute() or ".." in parsed.parts or not parsed.parts:
        raise ValueError(f"{path!r} must be a path inside the desktop's home folder")
    return str(parsed)


def _check_pattern(pattern: str) -> None:
    try:
        flags = re.compile(pattern).flags
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    # These mistakes in YAML and JSON give a valid pattern that stops nothing.
    if "\b" in pattern:
        raise ValueError(rf"{pattern!r} holds a backspace; within double quotes, write \b as \\b")
    if pattern.endswith("\n") and not flags & re.VERBOSE:
        raise ValueError(f"{pattern!r} ends in a line break; list the patterns, each in quotes")


Text = Annotated[str, Field(max_length=limits.TEXT_CHARS), AfterValidator(_storable)]
Value = Annotated[Text, BeforeValidator(_whole_number_as_text)]
# With its name, a label has to fit one entry of a PostgreSQL index.
Label = Annotated[Value, Field(max_length=limits.LABEL_CHARS)]
Name = Annotated[
    str,
    Field(min_length=1, max_length=limits.NAME_CHARS),
    AfterValidator(_usable_as_name),
    BeforeValidator(_whole_number_as_text),
]
AccountName = Annotated[Name, AfterValidator(_without_slash)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=100)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
"""The SHA-256 of a stored file's content."""
HomePath = Annotated[Text, AfterValidator(_inside_home)]
Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Remote = Annotated[Text, AfterValidator(checked_address)]
Effort = Literal["low", "medium", "high", "xhigh", "max"]

_SHORT = Field(max_length=limits.LIST_ITEMS)
_LISTED = BeforeValidator(one_or_many)


def unknown_field(name: object, known: Iterable[str]) -> str:
    start = str(name)[: limits.NAME_CHARS]
    nearest = difflib.get_close_matches(start.lower(), known, n=1, cutoff=0)[0]
    return f"unknown field {start!r}; the nearest known one is {nearest!r}"


class Strict(BaseModel):
    """Refuses an unknown field, and names the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        known = cls.model_fields
        for name in data if isinstance(data, dict) else ():
            if name not in known:
                raise ValueError(unknown_field(name, known))
        return data


class Screen(Strict):
    """A size in pixels. `"1280x800"` and `[1280, 800]` are read too."""

    width: int = Field(ge=320, le=3840)
    height: int = Field(ge=240, le=2160)

    @model_validator(mode="before")
    @classmethod
    def _read_short_forms(cls, data: Any) -> Any:
        if isinstance(data, str):
            data = [side.strip() for side in re.split("[xX×]", data)]
        if isinstance(data, list | tuple):
            if len(data) != 2:
                raise ValueError("write a screen size as 1280x800")
            return {"width": data[0], "height": data[1]}
        return data


class Content(Strict):
    """Bytes given in place, or by the digest of an upload. A stored task has only digests."""

    text: str | None = None
    base64: str | None = None
    digest: Digest | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if [self.text, self.base64, self.digest].count(None) != 2:
            raise ValueError("give exactly one of text, base64 and digest")
        return self


class InputFile(Content):
    """A file to put in the desktop's home folder."""

    path: HomePath
    visible: bool | None = None
    """Whether the model gets it. By default it does, unless `check` or `teardown` runs it."""


class Example(Content):
    """A PNG or JPEG screenshot, with a note that says what to learn from it."""

    note: Text = ""


class ClientCertificate(Strict):
    """Names of secrets. One name alone is read too."""

    secret: VariableName
    """It holds a certificate and its key: as PEM, or as a PKCS#12 file in Base64."""
    password: VariableName | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_short_form(cls, data: Any) -> Any:
        return {"secret": data} if isinstance(data, str) else data

    @property
    def names(self) -> list[str]:
        return [name for name in (self.secret, self.password) if name]


class TypedCell(Strict):
    """A workbook's cell that is not text, so that an export can give it back as it came."""

    type: Literal["number", "date", "boolean"]
    value: Annotated[Text, Field(max_length=100)]
    """A number with all its digits; a date, time or duration as days since 1899-12-30; 1 or 0."""
    format: Annotated[Text, Field(max_length=1000)] = "General"
    """Excel's number format."""


class Reset(Strict):
    """How to bring a remote machine to a known state. Its parts run in this order.

    A list alone is read as `keys`, and a text alone as `instruction`.
    """

    command: Text | None = None
    keys: Annotated[list[Name], _SHORT, _LISTED] = []
    instruction: Text | None = None
    """For the model, in a conversation of its own."""
    max_steps: int = Field(default=15, ge=1, le=limits.STEPS)
    every_row: bool = True
    """Otherwise only when the machine is not known to have been left clean."""

    @model_validator(mode="before")
    @classmethod
    def _read_short_forms(cls, data: Any) -> Any:
        if isinstance(data, str | list):
            return {"instruction" if isinstance(data, str) else "keys": data}
        return data

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.keys or f"{self.command or ''}{self.instruction or ''}".strip()):
            raise ValueError("give `keys`, a `command` or an `instruction`")
        return self


class ReadBack(Strict):
    """How to look a row's record up on screen. A text alone is read as `instruction`."""

    instruction: Text
    """Its placeholders are the key. They stay in a stored task, and are filled from its `row`."""
    columns: Annotated[list[Value], _SHORT, _LISTED] = []
    """Those to compare. By default, all others that the work takes."""
    max_steps: int = Field(default=15, ge=2, le=limits.STEPS)

    @model_validator(mode="before")
    @classmethod
    def _read_short_form(cls, data: Any) -> Any:
        return {"instruction": data} if isinstance(data, str) else data


class Task(Strict):
    """One piece of work for one fresh desktop. Only `instruction` is required."""

    id: Name | None = None
    instruction: Text
    system: Text | None = None
    examples: list[Example] = Field(default=[], max_length=limits.EXAMPLES)

    model: Name = DEFAULT_MODEL
    effort: Effort | None = None
    screen: Screen = Screen(width=1280, height=800)
    tools: Annotated[list[Name], _SHORT, _LISTED] = ["computer", "bash", "editor"]
    timezone: TimeZone | None = None
    locale: Locale | None = None

    desktop: PoolName | None = None
    """The pool whose pods may run it. Without one, the default pool."""
    start_url: Text | None = None
    launch: Text | None = None
    remote: Remote | None = None
    """An RDP or VNC machine, whose screen is then the task's."""
    reset: Reset | None = None
    setup: Text | None = None
    files: Annotated[list[InputFile], _SHORT] = []
    collect: Annotated[list[HomePath], _SHORT, _LISTED] = []
    collect_required: bool = False
    """Whether the task fails if a pattern of `collect` matches no file."""
    teardown: Text | None = None
    env: dict[VariableName, Value] = Field(default={}, max_length=1000)
    """Variables for its commands, such as `setup` and `check`: how data reaches them."""
    settle_ms: int = Field(default=0, ge=0, le=60_000)
    replay_screenshots: Literal["saves", "all"] = "saves"
    """The presses of a replayed row that have a screenshot before them."""

    max_steps: int = Field(default=30, ge=1, le=limits.STEPS)
    timeout_s: float = Field(default=1800, gt=0, le=limits.TIMEOUT_S)
    max_cost_usd: Dollars | None = None
    retries: int = Field(default=0, ge=0, le=20)
    priority: int = Field(default=0, ge=-1_000_000, le=1_000_000)
    """Higher runs first."""
    labels: Annotated[dict[Name, Label], _SHORT] = {}
    row: dict[Text, Value] = Field(default={}, max_length=1000)
    """The sheet row that this task came from, given back by `export`."""
    row_types: dict[Text, TypedCell] = Field(default={}, max_length=1000)

    check: Text | None = None
    read_back: ReadBack | None = None
    check_retries: int = Field(default=0, ge=0, le=10)
    """How often the model may fix its work after a failed `check` or `read_back`."""
    already_done: Text | None = None
    """A command that prints `yes` or `no`: does the application hold anything for this row?"""
    already_done_wait_s: float = Field(default=30, ge=1, le=limits.TIMEOUT_S)
    """How long an action can take to show in `already_done`."""
    outcomes: Annotated[dict[Name, Text], _SHORT] = {}
    """Codes for the ways in which the application may turn the task down, with descriptions."""
    output_schema: dict[str, Any] | None = None

    allow_hosts: Annotated[list[Text], _SHORT, _LISTED] | None = None
    """`public` stands for every public host. Without a list, see the pod's `task_hosts`."""
    secrets: Annotated[list[VariableName], _SHORT, _LISTED] = []
    secret_hosts: Annotated[dict[VariableName, Annotated[list[Text], _SHORT, _LISTED]], _SHORT] = {}
    """For a secret, the hosts that may get it besides that of `start_url`."""
    client_certificate: ClientCertificate | None = None
    account: AccountName | None = None
    """Tasks that name the same account share its sign-in."""
    sign_in_by_hand: Name | None = None
    """A login of `account`. The task only opens a desktop, on which a person signs it in."""
    approval: Literal["ask", "always", "never"] = "ask"
    approve_when: Annotated[list[Text], _SHORT, _LISTED] = []
    approval_timeout_s: float = Field(default=600, gt=0, le=limits.TIMEOUT_S)

    @field_validator("instruction")
    @classmethod
    def _is_not_blank(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("is empty")
        return text

    @field_validator("tools")
    @classmethod
    def _names_known_tools(cls, tools: list[str]) -> list[str]:
        members = [f"browser:{member}" for member in OPTIONAL_BROWSER_MEMBERS]
        for tool in tools:
            if tool in members:
                if "browser" not in tools:
                    raise ValueError(f"{tool} needs `browser` in the list too")
            elif tool not in BUILT_IN_TOOLS and not tool.startswith(MCP_PREFIX):
                known = ", ".join(members if tool.startswith("browser:") else BUILT_IN_TOOLS)
                raise ValueError(f"unknown tool {tool!r}; use {known} or mcp:NAME")
        return list(dict.fromkeys(tools))

    @model_validator(mode="after")
    def _scripts_meet_no_secret(self) -> Self:
        if (self.secrets or self.account) and "browser:javascript_exec" in self.tools:
            field = "secrets" if self.secrets else "account"
            raise ValueError(
                f"browser:javascript_exec cannot go with `{field}`: the model's script could read "
                "a password or a session, and return it in a form that masking does not know"
            )
        return self

    @model_validator(mode="after")
    def _signs_in_somewhere(self) -> Self:
        if self.sign_in_by_hand and not (self.account and host_of_url(self.start_url)):
            raise ValueError("sign_in_by_hand needs an `account`, and a web page as `start_url`")
        return self

    @field_validator("start_url")
    @classmethod
    def _is_a_page(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https", "file"):
            raise ValueError(f"{url!r} must start with http://, https:// or file://")
        if parts.scheme != "file" and not parts.hostname:
            raise ValueError(f"{url!r} names no host; write {parts.scheme}://example.com/")
        return url

    @field_validator("env", "secrets")
    @classmethod
    def _leaves_our_variables(cls, names: Collection[str]) -> Collection[str]:
        for name in (COOKIES, OUTPUT_FILE):
            if name in names:
                raise ValueError(f"deskfleet sets {name} itself; choose another name")
        return names

    @field_validator("check")
    @classmethod
    def _can_fail(cls, check: str | None) -> str | None:
        if check and all(line.lstrip()[:1] in ("", "#") for line in check.split("\n")):
            raise ValueError("has no command, so it would pass every task")
        return check

    @model_validator(mode="after")
    def _already_done_has_a_check(self) -> Self:
        if self.already_done and not self.is_checked:
            raise ValueError(
                "already_done needs a `check` or a `read_back`, to tell a whole entry from half of"
                " one"
            )
        return self

    @model_validator(mode="after")
    def _read_back_has_a_screen(self) -> Self:
        if self.read_back and set(SCREEN_TOOLS).isdisjoint(self.tools):
            raise ValueError("read_back needs `computer` or `browser` in `tools`")
        return self

    @model_validator(mode="after")
    def _requires_something(self) -> Self:
        if self.collect_required and not self.collect:
            raise ValueError("collect_required needs `collect`, which names the files")
        return self

    @field_validator("allow_hosts")
    @classmethod
    def _are_hosts(cls, hosts: list[str] | None) -> list[str] | None:
        for host in hosts or ():
            HostPattern.parse(host)
        return hosts

    @model_validator(mode="after")
    def _secret_hosts_fit(self) -> Self:
        for name, hosts in self.secret_hosts.items():
            if name not in self.secrets:
                raise ValueError(f"secret_hosts names {name}, which `secrets` does not list")
            if PUBLIC in hosts:
                raise ValueError(f"secret_hosts: name each host that may get {name}, not `public`")
            for host in hosts:
                HostPattern.parse(host)
        return self

    @model_validator(mode="after")
    def _client_certificate_fits(self) -> Self:
        if given := self.client_certificate:
            if unlisted := [name for name in given.names if name not in self.secrets]:
                raise ValueError(
                    f"client_certificate names {unlisted[0]}, which `secrets` does not list"
                )
            if not (self.start_url or self.secret_hosts.get(given.secret)):
                raise ValueError("client_certificate needs a host: add start_url or secret_hosts")
        return self

    @model_validator(mode="after")
    def _has_one_screen(self) -> Self:
        if not self.remote:
            return self
        local = {"start_url": self.start_url, "launch": self.launch}
        for name, is_given in (local | {"the `browser` tool": "browser" in self.tools}).items():
            if is_given:
                raise ValueError(f"remote replaces the desktop's own screen, so leave out {name}")
        for name in PLACEHOLDER.findall(f"{self.instruction}\n{self.system or ''}"):
            if name in self.remotes_secrets:
                raise ValueError(
                    f"the model cannot use the secret {name}, which signs in to `remote`. If the"
                    " application asks for the same password, keep it under a second name too"
                )
        return self

    @model_validator(mode="after")
    def _reset_fits(self) -> Self:
        if self.reset and (self.start_url or self.launch or not (self.remote or self.account)):
            raise ValueError("reset is for a `remote` machine: a local desktop is always fresh")
        uses_screen = self.reset and (self.reset.keys or self.reset.instruction)
        if uses_screen and "computer" not in self.tools:
            raise ValueError("reset needs `computer` in `tools` for its keys or instruction")
        return self

    @property
    def is_checked(self) -> bool:
        return bool(self.check or self.read_back)

    @property
    def remote_address(self) -> RemoteAddress | None:
        return RemoteAddress.parse(self.remote) if self.remote else None

    @property
    def remotes_secrets(self) -> list[str]:
        return address.secrets if (address := self.remote_address) else []

    @property
    def needed_secrets(self) -> list[str]:
        """`remote` and `launch` may name some that `secrets` does not list."""
        launched = set(PLACEHOLDER.findall(self.launch or "")) - {*SENT_CODES, SESSION}
        named = [*self.remotes_secrets, *sorted(name.removeprefix(TOTP) for name in launched)]
        return list(dict.fromkeys([*self.secrets, *named]))

    @property
    def commands_secrets(self) -> list[str]:
        """Those that a command gets as variables."""
        return sorted(set(self.secrets).difference(self.remotes_secrets))

    @property
    def models_secrets(self) -> list[str]:
        """Those that the model may use. A client certificate is for the browser alone."""
        withheld = self.client_certificate.names if self.client_certificate else []
        return sorted(set(self.commands_secrets).difference(withheld))

    @field_validator("approve_when")
    @classmethod
    def _are_regular_expressions(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            _check_pattern(pattern)
        return patterns

    @field_validator("output_schema")
    @classmethod
    def _is_a_json_schema(cls, schema: dict[str, Any] | None) -> dict[str, Any] | None:
        if schema is not None:
            # Imported late: every pod and command loads this module, and few need these.
            from deskfleet.schema.output_schema import check_schema

            check_schema(schema)
        return schema
