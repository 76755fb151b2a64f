"""Writes tasks and jobs as their files would hold them."""

from typing import Any

import yaml


class BlockDumper(yaml.SafeDumper):
    """Writes text of several lines as a block, the way a person would."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def as_yaml(value: object) -> str:
    text = yaml.dump(value, Dumper=BlockDumper, allow_unicode=True, sort_keys=False, width=1000)
    return text.rstrip()
