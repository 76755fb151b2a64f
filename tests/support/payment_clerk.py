"""A policy that does `payment_job` as a careful person would, with the browser toolset.

It keeps no place: it reads the page, and does what that page needs. So it can do a whole row, or
take one over from a routine. It is not told the row's change. It reads the form again before it
saves, and the customer's payments again before it saves a second time. As for whether a routine
has pressed Save, it believes what the hand-over says.
"""

import datetime
import json
import re
from dataclasses import dataclass

from deskfleet.standin import browser, give_up, tool
from tests.support.changing_site import ASK_FIRST

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_LINE = re.compile(rf" *(\w+)(?: ({_QUOTED}))?(?: \[(ref_\d+)\])?(?: = ({_QUOTED}))?(.*)")
_LABELS = {"Sum": "Amount", "Remark": "Note", "Date (MM/DD/YYYY)": "Date"}
_FIELDS = ("textbox", "combobox", "checkbox")
_READ = browser("read_page", filter="all")
_MOST_WAITS, _MOST_TRIES, _MOST_SAVES = 8, 2, 2


@dataclass(frozen=True)
class Element:
    role: str
    name: str
    ref: str
    value: str
    rest: str

    @property
    def holds(self):
        return "unchecked" not in self.rest if self.role == "checkbox" else self.value


def elements_in(text):
    found = (match.groups("") for line in text.splitlines() if (match := _LINE.match(line)))
    return [
        Element(role, json.loads(name or '""'), ref, json.loads(value or '""'), rest)
        for role, name, ref, value, rest in found
    ]


def _click(element):
    return [browser("left_click", target=element.ref), _READ]


def _fill(element, value):
    return browser("form_input", target=element.ref, value=value)


def _routine_may_have_saved(task):
    return bool(re.search(r'button "Save".*\[may have submitted\]', task))


def clerk(seen):
    last = seen.results[-1] if seen.results else None
    if any(each.is_error and re.search("denied|refused", each.text, re.I) for each in seen.results):
        return give_up("A person has refused this payment.")
    if last is None or last.name != "read_page" or last.is_error:
        return _READ
    return _Look(seen, elements_in(last.text)).next_reply()


class _Look:
    """One read of the page, and what the conversation has done before it."""

    def __init__(self, seen, page):
        self.seen, self.page = seen, page
        told = re.findall(r"^([A-Z][a-z ]+): (.*)$", seen.task, re.MULTILINE)
        self.row = {name: "" if text.endswith("is empty]") else text for name, text in told[::-1]}
        texts = [each.text for each in seen.history if each.name == "read_page"]
        self.reads = [each for text in texts for each in elements_in(text)]
        self.known = {each.ref: each for each in self.reads if each.ref}

    def all(self, role, *names):
        return [e for e in self.page if e.role == role and (not names or e.name in names)]

    def done(self, action):
        """The elements that it has done that to."""
        return [self._target(each) for each in self.seen.history if each.name == action]

    def _target(self, result):
        return self.known.get(result.input.get("target", {}).get("ref"))

    def next_reply(self):
        if self.all("dialog"):
            harmless = self.all("button", "Close", "Save without the fee", "OK")
            return _click(harmless[0]) if harmless else give_up("I do not know this dialog.")
        headings = [each.name for each in self.all("heading")]
        match headings[:1]:
            case ["Customers"]:
                return self.on_search()
            case ["Payment saved"]:
                return json.dumps({"receipt": self.all("text")[0].name.split()[-1]})
            case ["Your session has ended"]:
                return _click(self.all("button", "Continue")[0])
            case ["Server error"]:
                return _click(self.all("link", "Customers")[0])
        if "New payment" in headings and self.all("textbox"):
            return self.on_customer(headings[0])
        if len(self.done("wait")) < _MOST_WAITS:
            return [browser("wait", duration=0.5), _READ]
        return give_up("I do not know this page.")

    def on_search(self):
        name, [box] = self.row["Customer"], self.all("textbox")
        if box.value != name or not self.all("heading", "Results"):
            return [_fill(box, name), *_click(self.all("button", "Search")[0])]
        wanted = f"{name} | {self.row['Town']} | "
        rows = [
            at for at, e in enumerate(self.page) if e.role == "row" and e.name.startswith(wanted)
        ]
        if len(rows) != 1:
            return give_up(f"{len(rows)} customers have that name and town.")
        return _click(self.page[rows[0] + 1])

    def on_customer(self, name):
        row = self.row
        if name != row["Customer"] or not self.all("text", f"Town: {row['Town']}"):
            return give_up("That result opens another customer.")
        if any("Do not record" in each.name for each in self.page):
            return give_up("The page says not to record a payment.")
        for listed in self.all("row"):
            receipt, *values = listed.name.split(" | ")
            if values == [row["Date"], row["Amount"]]:
                return json.dumps({"receipt": receipt})
        if self._has_saved_since_loading():
            [tab] = self.seen.browser_state["tabs"]
            return [browser("navigate", url=tab["url"]), _READ]
        if dismiss := self.all("button", "Dismiss"):
            return _click(dismiss[0])
        return self._fill_in() or self._save()

    def _has_saved_since_loading(self):
        has_saved = _routine_may_have_saved(self.seen.task)
        for result in self.seen.history:
            target = self._target(result)
            if result.name == "navigate" or (target and target.role == "link"):
                has_saved &= result.is_error
            elif target and target.name == "Save":
                has_saved = True
        return has_saved

    def _fill_in(self):
        fills = []
        for field in (each for each in self.page if each.role in _FIELDS):
            wanted = self._wanted_in(field)
            if wanted is None or (field.role == "combobox" and f'"{wanted}"' not in field.rest):
                return give_up(f"I cannot tell what belongs in {field.name}.")
            if field.holds != wanted:
                if self.done("form_input").count(field) >= _MOST_TRIES:
                    return give_up(f"{field.name} does not keep its value.")
                fills.append(_fill(field, wanted))
        # A mask may act only as its box is left.
        return fills and [*fills, browser("key", text="Tab"), _READ]

    def _wanted_in(self, field):
        row, label = self.row, _LABELS.get(field.name, field.name)
        if label == "Date":
            # Only an empty box shows its placeholder, so one that a routine has filled is emptied.
            said = "".join(e.name + e.rest for e in self.reads if e.ref == field.ref)
            if "YYYY" not in said:
                return ""
            order = "%m/%d/%Y" if "MM/DD" in said else "%d/%m/%Y"
            return datetime.date.fromisoformat(row["Date"]).strftime(order)
        usual = {"Fee": "0.00", "Currency": "EUR", "Cost centre": "GENERAL"}
        ticks = {"Notify the customer": row["Notify the customer"] == "yes"}
        return (row | usual | ticks | {"Repeat every month": False}).get(label)

    def _save(self):
        if sum(each.name == "Save" for each in self.done("left_click")) >= _MOST_SAVES:
            return give_up("It does not save.")
        if ASK_FIRST in self.seen.task and not self.done("ask"):
            text = f"Save a payment of {self.row['Amount']} from {self.row['Customer']}?"
            return [tool("ask", text=text), _READ]
        return _click(self.all("button", "Save")[-1])
