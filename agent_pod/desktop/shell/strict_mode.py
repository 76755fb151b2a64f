"""Rewrites an owner's command so that any part of it that fails unhandled fails the whole.

Bash's `errexit` and `pipefail` are the base. They miss three things, and get one wrong:

- `a && b` or `! a` that fails before the last line. Each statement's status is looked at.
- A failure in `$(...)` that is only an argument. The ERR trap records it from the subshell.
- `! curl | grep`, where curl's failure passes for grep's "no".
- `curl | grep -q` fails on a large page, since grep leaves early and breaks curl's pipe. So each
  pipe gets a relay that reads on.

No parser is needed for this. Bash itself, with `-n`, tells an operator from the same character in
a string or a comment.
"""

import re
import shlex
import subprocess

from agent_pod.desktop_protocol.interface import ActionError, CommandOutput

# It is one line, so that bash's own messages give the command's line numbers.
_PRELUDE = "; ".join(
    (
        "_relay() { command cat 2>/dev/null || timeout 20 head -c 64M >/dev/null || :; }",
        # Gives back the status of the statement before it, so errexit sees it and `$?` keeps it.
        "_next() { local s=$?; ((s)) || _line=$1 _last=$2; return $s; }",
        # Status 1 is how a filter says that it found nothing.
        '_negated() { local s=$? p; for p in "${@:1:$#-1}"; do ((p < 2)) || return $p; done'
        "; return $s; }",
        """trap '_s="$? ${_line-1} $((_last && PIPESTATUS[-1] && !BASH_SUBSHELL))\"""",
        """[[ $- != *e* ]] || echo "$_s" >>%s' ERR""",
        "set -eE -o pipefail; shopt -s inherit_errexit; ",
    )
)
# Bash runs this before each command, even within a condition, and keeps `$?` and PIPESTATUS.
_NOTE_STATUSES = (
    """set -T; trap 'for _p in "${PIPESTATUS[@]}"; do ((_p < 2)) || echo $_p >>%s; done' DEBUG; """
)
_PIPE = re.compile(rb"(?<![|>])\|(?!\|)&?")
_SEPARATOR = re.compile(rb"[;\n]")
_NOTHING = re.compile(rb"\s*(#.*\s*)?")
# `grep -q error page && exit 1` is a condition. Its being false is what the owner hopes for.
_CONDITION = re.compile(rb"&&.*\b(exit|return|continue|break)\b", re.DOTALL)
_MAX_CANDIDATES = 5000


def with_failure(output: CommandOutput, failures: bytes) -> CommandOutput:
    """`failures` is what the trap wrote: a status, a line, and whether it was the last command."""
    if output.status is None or not (first := re.match(rb"(\d+) (\d+) (\d)\n", failures)):
        return output
    status, line, was_last = map(int, first.groups())
    return CommandOutput(
        text=output.text, status=output.status or status, failed_line=None if was_last else line
    )


def noting_statuses(path: str) -> bytes:
    """An opening for a script, on its first line. `high_statuses` reads what it writes there."""
    return (_NOTE_STATUSES % shlex.quote(path)).encode()


def high_statuses(noted: bytes) -> list[int]:
    return list(dict.fromkeys(map(int, re.findall(rb"\d{1,3}", noted))))


def strict_script(command: bytes, failures_path: str) -> bytes:
    """Raises ActionError if bash cannot read the command. Call in a thread."""
    if problem := _complaint(command, warnings=False):
        raise ActionError(f"bash cannot read it: {problem}")
    if len(_PIPE.findall(command)) + len(_SEPARATOR.findall(command)) > _MAX_CANDIDATES:
        raise ActionError("It is too long for one command; attach it as a script in `files`.")
    text = (_PRELUDE % shlex.quote(failures_path)).encode()
    if b"PIPESTATUS" in command:
        # It looks at its own pipes, whose members must then stay where they are.
        return text + command
    line, statements = 1, _statements(command)
    last = max((n for n, each in enumerate(statements) if not _NOTHING.fullmatch(each)), default=0)
    for number, statement in enumerate(statements):
        if not _NOTHING.fullmatch(statement):
            text += b"_next %d %d; " % (line, number == last)
        text += _with_relays(statement)
        if statement.lstrip().startswith(b"! ") and not re.search(rb"\|\||&&", statement):
            text += _ended(text) + b'_negated "${PIPESTATUS[@]}"; '
        elif _CONDITION.search(statement) and number < last:
            text += b":; "
        line += statement.count(b"\n")
    return text


def _statements(command: bytes) -> list[bytes]:
    """Those at the top level, each with the separator that ends it."""
    statements, start = [], 0
    for separator in _SEPARATOR.finditer(command.rstrip()):
        statement = command[start : separator.end()]
        if not _complaint(b"{ :; %b }" % statement):
            statements.append(statement)
            start = separator.end()
    return [*statements, command[start:]]


def _with_relays(statement: bytes) -> bytes:
    def relayed(pipe: re.Match[bytes]) -> bytes:
        is_operator = _complaint(statement[: pipe.start()] + b"| " + statement[pipe.start() :])
        escaped = statement[: pipe.start()].endswith(b"\\")
        # With no spaces, for in a `case` pattern this is then just one more alternative.
        return pipe[0] + b"_relay|" if is_operator and not escaped else pipe[0]

    return _PIPE.sub(relayed, statement)


def _ended(text: bytes) -> bytes:
    return b"" if text.endswith((b";", b"\n")) else b"\n"


def _complaint(script: bytes, *, warnings: bool = True) -> str:
    """What bash has against the script's syntax. An open here-document is only a warning."""
    parsed = subprocess.run(
        ["/bin/bash", "-O", "extglob", "-n"], input=script, capture_output=True, env={}
    )
    said = parsed.stderr.decode(errors="replace").partition("\n")[0].removeprefix("/bin/bash: ")
    return said if parsed.returncode or warnings else ""
