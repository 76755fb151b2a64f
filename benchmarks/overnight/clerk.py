"""The script that plays the model. It knows only what a request shows it.

It keeps no place, so it can take over anywhere. As the fleet's prompt asks, it looks an order up
before it repeats a save, and gives up on a refused sign-in.
"""

import json
import re
import sys
from urllib.parse import quote

from deskfleet.standin import browser, give_up
from deskfleet.standin.command_line import serve_policy
from tests.support.invoice_clerk import ONLY_SIGN_IN
from tests.support.routine_scenarios.browser_policy import READ, ReadPage

_ORDER = re.compile(
    r"reference (?P<reference>\S+)\.\nSupplier: (?P<supplier>.*)\nAmount: (?P<amount>.*)\n"
    r"Due .*: (?P<due>.*)\nTerms: (?P<terms>.*)\n"
    r'Note, if any: (?:\[the cell "note" is empty\])?(?P<note>.*)\n'
    r".* open (?P<orders>\S+)\?.*\n.* as (?P<user>\S+) .*password (?P<password>\S+) .*"
    r"code (?P<code>\S+)\."
)
_LABELS = {
    "reference": "reference",
    "supplier": "supplier|vendor",
    "amount": "amount|total",
    "due": "due|pay by",
    "terms": "terms",
    "note": "note",
}
_MOST_WAITS = 3


def reply(seen):
    if not seen.results or seen.results[-1].name != "read_page":
        return READ
    order, page = _ORDER.search(seen.task), ReadPage(seen.results[-1].text)
    if any(each.is_error for each in seen.results[:-1]) and seen.results[-1].is_error:
        return READ
    if page.has("textbox", "Username:"):
        return _sign_in(page, order)
    is_form = page.has("heading", "Add purchase order")
    is_list = page.has("heading", "Select purchase order to change")
    if ONLY_SIGN_IN in seen.task and (is_form or is_list):
        return "I am signed in."

    orders = re.search(r"http://[^/\"]+", json.dumps(seen.browser_state))[0] + order["orders"]
    look_up = f"{orders}?reference={quote(order['reference'], safe='')}"
    if is_list and f"| {order['reference']} |" in page.text:
        return "The order is added."
    if is_list:
        return [_open(f"{orders}add/" if _address(seen) == look_up else look_up), READ]
    if is_form and _may_have_saved(seen) and "Please correct the error" not in page.text:
        return [_open(look_up), READ]
    if is_form:
        return [*(_fill_in(page, order) or [page.click("button", "Save")]), READ]
    if sum(each.name == "wait" for each in seen.history) < _MOST_WAITS:
        return [browser("wait", duration=5), _open(look_up), READ]
    return give_up("The application does not answer as it should.")


def _open(url):
    return browser("navigate", url=url)


def _address(seen):
    return next(tab["url"] for tab in seen.browser_state["tabs"] if tab.get("active"))


def _sign_in(page, order):
    if re.search("Please enter the correct|Invalid token", page.text):
        return give_up("The sign-in is refused.")
    if page.has("button", "Continue"):
        fields = {"Username:": order["user"], "Password:": order["password"]}
        return [*page.fill(fields), page.click("button", "Continue"), READ]
    return [*page.fill({"OTP Token:": order["code"]}), page.click("button", "Log in"), READ]


def _may_have_saved(seen):
    """Since it last saw the list, which it leaves only if the order is not there."""
    read = "\n".join(each.text for each in seen.history)
    buttons = re.findall(r'button "Save" \[(ref_\d+)\]', read)
    for each in reversed(seen.history):
        if each.name == "read_page" and "Select purchase order to change" in each.text:
            return False
        if each.name == "left_click" and each.input["target"]["ref"] in buttons:
            return True
    return "[may have submitted]" in seen.task


def _fill_in(page, order):
    values = order.groupdict() | {"due": "-".join(reversed(order["due"].split("/")))}
    labels = re.findall(r'(?:textbox|combobox|spinbutton) "(.+?)" \[ref', page.text)
    fields = {
        label: values[column]
        for label in labels
        for column, words in _LABELS.items()
        if re.search(words, label, re.IGNORECASE)
    }
    boxes = re.findall(r"checkbox .*\[(ref_\d+)\](?!.* checked).* required", page.text)
    return [*page.fill(fields), *(browser("form_input", target=box, value=True) for box in boxes)]


if __name__ == "__main__":
    serve_policy(reply, "127.0.0.1", int(sys.argv[1]), latency_s=0)
