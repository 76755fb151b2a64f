"""Which of a task's files belong to `already_done`, `check` or `teardown`, and not the model."""

import re
from pathlib import PurePosixPath

from deskfleet.schema.task import Task

_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".rb", ".pl", ".php")
_INTERPRETERS = r"(?:(?:ba|da|z)?sh|source|\.|python[\d.]*|pytest|node|perl|ruby|php|java|Rscript)"
_FOLDER = r"""[^\s;&|()`]{0,200}/"""
_COMMAND_STARTS = (
    r"(?:^|[\n;&|(`!{]|\b(?:if|then|else|do|while|until|exec|env|time|timeout\s\S+)\s)"
    r"""[ \t]*(?:\w+=(?:"[^"]*"|[^\s"]*)\s+)*"""
)
_WORD_STARTS = r"(?<![^\s;&|(`/])"
_WORD_ENDS = r"""["']?(?![^\s;&|)`<>])"""


def withheld_files(task: Task) -> list[str]:
    """Their paths. Raises ValueError for a script that may just as well be the model's work."""
    commands = "\n".join(filter(None, (task.already_done, task.check, task.teardown)))
    for_the_model = "\n".join(
        [task.instruction, task.system or "", task.launch or "", *task.collect]
    )
    run = [file.path for file in task.files if commands and _is_run(file.path, commands)]
    withheld = []
    for file in task.files:
        name = PurePosixPath(file.path).name
        named = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)", for_the_model)
        if file.visible is None and file.path in run and named:
            raise ValueError(
                f"files: already_done, the check or teardown runs {file.path}, and the task names"
                " it elsewhere too. Add `visible: true` to that file if the model works on it, or"
                " `visible: false` if it judges the work"
            )
        # Another script that the task never mentions is most likely one that the first loads.
        helper = run and not named and name.endswith(_SCRIPT_SUFFIXES)
        if file.visible is False or (file.visible is None and (file.path in run or helper)):
            withheld.append(file.path)
    return withheld


def visible_files(task: Task) -> list[str]:
    """The paths of those that the model may read and attach."""
    withheld = withheld_files(task)
    return [file.path for file in task.files if file.path not in withheld]


def _is_run(path: str, commands: str) -> bool:
    place = PurePosixPath(path)
    if place.stem not in commands:
        return False
    name = re.escape(place.name)
    anywhere = f"""["']?(?:{_FOLDER})?{name}"""
    ways = (
        f"""{_COMMAND_STARTS}["']?{_FOLDER}{name}""",
        rf"{_WORD_STARTS}{_INTERPRETERS}(?:\s+(?:-\S+|pipefail))*\s+<?\s*{anywhere}",
        rf"{_WORD_STARTS}(?:[gm]?awk|jq|sed|psql)\s[^\n;&|]{{0,200}}?-\w*f\s+{anywhere}",
        rf"{_WORD_STARTS}cat\s+{anywhere}\s*\|\s*{_INTERPRETERS}",
        rf"{_WORD_STARTS}python[\d.]*\s+-m\s+{re.escape(place.stem)}",
    )
    return any(re.search(way + _WORD_ENDS, commands) for way in ways)
