"""Picking from what `read_page` and `find` give, and a long page to give them."""

import re


def ref_of(text, label):
    """The reference on the one line that starts with `label`, such as `button "Save"`."""
    found = re.findall(rf"^ *{re.escape(label)}.*?\[(ref_\d+)\]", text, re.MULTILINE)
    assert len(found) == 1, f"{len(found)} lines have {label}:\n{text}"
    return found[0]


def orders(count):
    """A table whose rows have seven elements each, and look-alike links."""
    rows = (
        f"<tr><td>Order {n}<td>Customer {n % 997}<td>{n % 89}.50<td>Open<td><a href=#{n}>Edit</a>"
        for n in range(1, count + 1)
    )
    return f"<table>{''.join(rows)}</table>"
