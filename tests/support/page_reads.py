"""Picking from what `read_page` and `find` give."""

import re


def ref_of(text, label):
    """The reference on the one line that starts with `label`, such as `button "Save"`."""
    found = re.findall(rf"^ *{re.escape(label)}.*?\[(ref_\d+)\]", text, re.MULTILINE)
    assert len(found) == 1, f"{len(found)} lines have {label}:\n{text}"
    return found[0]
