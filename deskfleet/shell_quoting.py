"""Refers to a variable at any point of a shell command, so that it expands to exactly its value.

A row's value or a secret never appears in a command's text. So a mistake here could garble a value,
but could not run it, except where the shell itself evaluates a variable. Those places are refused.
"""

import re
from collections.abc import Sequence

from deskfleet import limits
from deskfleet.errors import DeskfleetError

_HEREDOC = re.compile(r"""<<-?[ \t]*(\\?)(['"]?)([^\s'";|&<>()]+)\2""")
_CLOSERS = {"'": "'", "$'": "'", '"': '"', "(": ")", "((": "))", "`": "`", "#": "\n", "[[": "]]"}
_MARK = "\0"
_COMPARES_NUMBERS = re.compile(r"\s-(eq|ne|lt|le|gt|ge|v)\s")
_RUNS_ITS_ARGUMENTS = re.compile(
    r"(?<![^\s;&|(/])((ba|da|z)?sh(\s+(-[\w-]+|pipefail))*?\s+-(?=[a-z]*c)[a-z]+|eval|let)\s"
    r"(?P<arguments>(\\\n|[^;&|\n])*)"
)
_EVALUATED = "the shell would evaluate its value there"


class QuotingError(DeskfleetError, ValueError):
    """A placeholder is used where the shell would not keep its value as data."""


def with_variables(pieces: Sequence[str], variables: Sequence[str]) -> str:
    """The command that has `variables[i]` between `pieces[i]` and `pieces[i + 1]`."""
    if not variables:
        return pieces[0]
    if any(_MARK in piece for piece in pieces):
        raise QuotingError("it holds a NUL character")
    if len(variables) > limits.LIST_ITEMS:
        raise QuotingError(f"it has {len(variables):,} placeholders; {limits.LIST_ITEMS} at most")
    written = pieces[0]
    references = _Scanner(_MARK.join(pieces)).references()
    for variable, reference, piece in zip(variables, references, pieces[1:], strict=True):
        written += reference.replace("NAME", variable) + piece
    return written


class _Scanner:
    def __init__(self, command: str) -> None:
        self._text = command
        self._at = 0
        self._open: list[tuple[str, int]] = []
        """What is open at this point, innermost last, with where each began."""
        self._heredocs: list[tuple[str, bool]] = []
        """For each here-document that is announced or open, its end and whether it expands."""
        self._code = [found.span("arguments") for found in _RUNS_ITS_ARGUMENTS.finditer(command)]
        """Where text starts that a shell will read again, as a command."""

    def references(self) -> list[str]:
        found = []
        while self._at < len(self._text):
            if self._text[self._at] == _MARK:
                found.append(self._reference())
                self._at += 1
            else:
                self._step()
        return found

    @property
    def _inside(self) -> str:
        return self._open[-1][0] if self._open else ""

    def _reference(self) -> str:
        innermost = dict(self._open)
        if "((" in innermost:
            raise QuotingError(f"a placeholder cannot be used in arithmetic: {_EVALUATED}")
        if "[[" in innermost and _COMPARES_NUMBERS.search(self._until("]]", innermost["[["])):
            raise QuotingError(f"compare a placeholder with [ ], not [[ ]]: {_EVALUATED}")
        starts = [start for _, start in self._open] + [self._at]
        if any(first <= start <= last for first, last in self._code for start in starts):
            raise QuotingError(
                f"a placeholder cannot be given to sh -c, eval or let: {_EVALUATED}; "
                """pass it in a variable, as in VALUE=PLACEHOLDER sh -c 'echo "$VALUE"'"""
            )
        if self._inside == "<<" and not self._heredocs[0][1]:
            raise QuotingError("a placeholder cannot go in a here-document whose end is quoted")
        return {
            "'": "'\"${NAME}\"'",
            "$'": "'\"${NAME}\"$'",
            '"': "${NAME}",
            "<<": "${NAME}",
        }.get(self._inside, '"${NAME}"')

    def _step(self) -> None:
        inside = self._inside
        if inside == "<<" and self._ends_heredoc():
            return
        if inside in _CLOSERS and self._sees(_CLOSERS[inside]):
            self._open.pop()
            # The line break that ends a comment may also start a here-document.
            self._at += 0 if inside == "#" else len(_CLOSERS[inside])
        elif inside in ("'", "#") or (inside == "<<" and not self._heredocs[0][1]):
            self._at += 1
        elif self._sees("\\"):
            if self._sees("\\" + _MARK):
                raise QuotingError("a placeholder cannot follow a backslash; write two")
            self._at += 2
        elif inside == "$'" or not self._opens(is_code=inside not in ('"', "<<")):
            self._at += 1

    def _opens(self, is_code: bool) -> bool:
        openers = {"$((": "((", "$(": "(", "`": "`"}
        if is_code:
            openers |= {"((": "(" if self._inside == "((" else "(("}
            openers |= {"(": "(", "$'": "$'", "'": "'", '"': '"', "[[ ": "[["}
            if self._at == 0 or self._text[self._at - 1] in " \t\n;&|(":
                openers["#"] = "#"
            if self._heredocs and all(kind != "<<" for kind, _ in self._open):
                openers["\n"] = "<<"
            if self._sees("<<<"):
                self._at += 3
                return True
            if self._inside != "((" and (found := _HEREDOC.match(self._text, self._at)):
                if _MARK in found[0]:
                    raise QuotingError("a placeholder cannot end a here-document")
                self._heredocs.append((found[3], not (found[1] or found[2])))
                self._at = found.end()
                return True
        for opener, kind in openers.items():
            if self._sees(opener):
                if len(self._open) == limits.NESTING_DEPTH:
                    raise QuotingError(f"it is nested more than {limits.NESTING_DEPTH} deep")
                self._open.append((kind, self._at))
                self._at += 1 if kind == "(" and opener == "((" else len(opener)
                return True
        return False

    def _ends_heredoc(self) -> bool:
        if self._text[self._at - 1] != "\n":
            return False
        line = self._until("\n", self._at)
        if line.lstrip("\t") != self._heredocs[0][0]:
            return False
        self._heredocs.pop(0)
        self._open.pop()
        self._at += len(line)
        return True

    def _until(self, end: str, start: int) -> str:
        found = self._text.find(end, start)
        return self._text[start : None if found < 0 else found]

    def _sees(self, text: str) -> bool:
        return self._text.startswith(text, self._at)
