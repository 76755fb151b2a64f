"""The manual's links and tables, against the product."""

import re

import pytest

from agent_pod.agent.settings import PodSettings
from controller.config.settings import LimitSettings, PoolSettings, Settings
from deskfleet import limits
from tests.support.manual import REPOSITORY, page

README = REPOSITORY / "README.md"
INDEX = REPOSITORY / "docs/README.md"
PAGES = sorted((REPOSITORY / "docs").rglob("*.md"))


def prose(file):
    return re.sub(r"^```.*?^```", "", file.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(file):
    headings = re.findall(r"^#+ (.*)", prose(file), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "file", [README, REPOSITORY / "CHANGELOG.md", *PAGES], ids=lambda file: file.name
)
def test_every_link_leads_somewhere(file):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(file)):
        target = file.parent / path if path else file
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_index_lists_every_page():
    names = [file.relative_to(INDEX.parent) for file in PAGES if file != INDEX]
    assert [name for name in names if f"({name})" not in prose(INDEX)] == []


def test_every_setting_is_described():
    # deskfleet sets these itself.
    internal = {"purpose", "only_batch", "pool", "namespace", "pod_template", "pod_key"}
    kinds = (Settings, PoolSettings, LimitSettings, PodSettings)
    names = {name for kind in kinds for name in kind.model_fields} - internal
    manual = "".join(map(prose, PAGES))
    assert [name for name in names if f"DESKFLEET_{name.upper()}" not in manual] == []


def test_the_table_of_limits_has_every_limit():
    stated = page("reference/limits.md")
    for name, value in vars(limits).items():
        if name.endswith("_BYTES"):
            assert f" {value // limits.MIB} MiB" in stated, name
        elif name.endswith("_S"):
            assert f" {value // 3600} hours" in stated, name
        elif name.isupper() and name != "MIB":
            assert f" {value:,} " in stated, name
