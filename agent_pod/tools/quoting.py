"""Puts references to variables into a shell command, quoted to suit where each one stands."""

import re
from collections.abc import Callable

_HEREDOC = re.compile(r"<<-?[ \t]*(['\"\\]?)(\w+)['\"]?")
_REFERENCES = {"'": "'\"${%s}\"'", '"': "${%s}", "heredoc": "${%s}"}


class QuotingError(ValueError):
    """The shell would not expand a variable at this place."""


def substitute(
    command: str, placeholder: re.Pattern[str], variable: Callable[[re.Match[str]], str]
) -> str:
    """If this misreads the quoting, a value is split or not expanded. It is never run."""
    written = []
    inside = [""]
    delimiter = ""
    literal = False
    at = 0
    while at < len(command):
        context, piece = inside[-1], command[at]
        if found := placeholder.match(command, at):
            if context == "heredoc" and literal:
                raise QuotingError(
                    "A secret cannot go in a here-document with a quoted delimiter. "
                    "Leave the quotes off, or use printf."
                )
            written.append(_REFERENCES.get(context, '"${%s}"') % variable(found))
            at = found.end()
            continue
        if context == "heredoc":
            if piece == "\n" and re.match(rf"\t*{delimiter}(\n|$)", command[at + 1 :]):
                inside.pop()
                delimiter = ""
        elif context == "#":
            if piece == "\n":
                inside.pop()
                continue
        elif (context, piece) in (("'", "'"), ('"', '"'), ("(", ")")):
            inside.pop()
        elif context == "'":
            pass
        elif piece == "\\":
            piece = command[at : at + 2]
        elif command.startswith("$(", at):
            piece = "$("
            inside.append("(")
        elif context == '"':
            pass
        elif piece in "'\"(" or (piece == "#" and command[at - 1 : at] in " \t\n;"):
            inside.append(piece)
        elif command.startswith("<<<", at):
            piece = "<<<"
        elif heredoc := _HEREDOC.match(command, at):
            piece, literal, delimiter = heredoc[0], bool(heredoc[1]), heredoc[2]
        elif piece == "\n" and delimiter:
            inside.append("heredoc")
            continue
        written.append(piece)
        at += len(piece)
    return "".join(written)
