"""The examples in the docs, so that tests can run them."""

import re
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = REPOSITORY / "examples"


def page(name):
    return (REPOSITORY / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)
    assert found, f"{name} has no {language} example"
    return found


def section(name, heading):
    """The text under a second-level heading."""
    _, found, rest = page(name).partition(f"\n## {heading}\n")
    assert found, f"{name} has no section {heading!r}"
    return rest.partition("\n## ")[0]
