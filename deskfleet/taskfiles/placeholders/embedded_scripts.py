"""Finds the placeholders of a command that lie in another program's script, as in `python -c`.

Shell quoting does not protect these: the shell passes the value on intact, but the program then
reads it as part of its code. A value that could be code there is refused.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from deskfleet.taskfiles.validation import TaskFileError

_MARK = "\0"
# The option that a script follows.
_SCRIPT_OPTIONS = {
    "python": r"-[A-Za-z]*c",
    "perl": r"-[a-z]*[eE]",
    "ruby": r"-[a-z]*e",
    "node": r"-p?e|-p|--eval|--print",
    "php": r"-r",
    "psql": r"-[A-Za-z]*c|--command",
    "mysql": r"-[A-Za-z]*e|--execute",
    "mariadb": r"-[A-Za-z]*e|--execute",
}
# Which positional arguments are the script.
_SCRIPT_PLACES = {"awk": slice(1), "jq": slice(1), "sqlite": slice(1, None)}
_OPTION_VALUES = {"-v": 1, "-F": 1, "--arg": 2, "--argjson": 2, "--rawfile": 2, "--slurpfile": 2}
_WORD = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\[^\n]|[^\s;&|'"()<>\\])+"""
_CALL = re.compile(
    rf"(?<![^\s;&|(`/])(?:[gm](?=awk))?(?P<program>{'|'.join([*_SCRIPT_OPTIONS, *_SCRIPT_PLACES])})"
    rf"[\d.]*(?P<arguments>(?:(?:[ \t]|\\\n)+{_WORD})*)"
    r"(?:[ \t]*<<-?[ \t]*(?P<end>\w+)[^\n]*\n?(?P<input>.*?)(?:^\t*(?P=end)$|\Z))?",
    re.DOTALL | re.MULTILINE,
)
_SHELL_QUOTES = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\])*)"|\\(.)""", re.DOTALL)
_STRING_OR_MARK = re.compile(rf"""(['"])(?:\\.|(?!\1)[^\\\n])*(?P<closer>\1)?|{_MARK}""")
_ONE_WORD = re.compile(r"[\w.-]*")


@dataclass(frozen=True)
class ScriptContext:
    program: str
    quote: str | None
    """The quote of the string literal that the placeholder is in, if any."""

    def check(self, value: str) -> None:
        if self.quote:
            # Some languages evaluate what follows `$` or `{` in a string.
            is_data = not re.search(rf"[{self.quote}\\${{\r\n]", value)
        else:
            is_data = bool(_ONE_WORD.fullmatch(value))
        if not is_data:
            raise TaskFileError(
                f"{self.program} would read {value!r:.60} as part of its script. Take the "
                "placeholder out of the script, and pass it as an argument or through env"
            )


def script_contexts(pieces: Sequence[str]) -> dict[int, ScriptContext]:
    """Each placeholder that lies in a script, by index. `pieces` is the text around them."""
    command = _MARK.join(pieces)
    found = {}
    for call in _CALL.finditer(command):
        scripts = [(word.start(), _unquoted(word[0])) for word in _script_words(call)]
        # With no script among its arguments, a program reads one from its input.
        if call["input"] and not scripts:
            scripts = [(call.start("input"), call["input"])]
        for start, script in scripts:
            for number, quote in enumerate(_quotes(script), command.count(_MARK, 0, start)):
                found[number] = ScriptContext(call["program"], quote)
    return found


def _script_words(call: re.Match[str]) -> list[re.Match[str]]:
    words = list(re.compile(_WORD, re.DOTALL).finditer(call.string, *call.span("arguments")))
    if option := _SCRIPT_OPTIONS.get(call["program"]):
        return [
            word
            for before, word in zip(["", *(word[0] for word in words)], words, strict=False)
            if re.fullmatch(option, before) or re.match(f"(?:{option})[=\"']", word[0])
        ]
    plain, skip = [], 0
    for word in words:
        if skip:
            skip -= 1
        elif word[0].startswith("-"):
            skip = _OPTION_VALUES.get(word[0], 0)
        else:
            plain.append(word)
    from_file = any(word[0] == "-f" for word in words)
    return [] if from_file else plain[_SCRIPT_PLACES[call["program"]]]


def shell_words(command: str) -> list[str]:
    """Without their quotes. Nothing is expanded, and operators are left out."""
    return [*map(_unquoted, re.findall(_WORD, command, re.DOTALL))]


def _unquoted(word: str) -> str:
    return _SHELL_QUOTES.sub(
        lambda found: found[1] or found[3] or re.sub(r'\\(["\\$`])', r"\1", found[2] or ""), word
    )


def _quotes(script: str) -> Iterator[str | None]:
    for found in _STRING_OR_MARK.finditer(script):
        yield from [found["closer"]] * found[0].count(_MARK)
