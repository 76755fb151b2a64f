"""What a policy for the browser toolset makes of the page that it has just read."""

import json
import re
from typing import NamedTuple

from deskfleet.standin import browser

READ = browser("read_page")
_QUOTED = r'"(?:[^"\\\n]|\\.)*"'
_LINE = re.compile(rf"^ *(\w+)(?: ({_QUOTED}))? \[(ref_\d+)\](?: = ({_QUOTED}))?", re.MULTILINE)


class ReadControl(NamedTuple):
    role: str
    name: str
    ref: str
    value: str


class ReadPage:
    """Where several controls have one name, the first is meant."""

    def __init__(self, text):
        self.text = text
        self._controls = [
            ReadControl(role, json.loads(name or '""'), ref, json.loads(value or '""'))
            for role, name, ref, value in _LINE.findall(text)
        ]

    @classmethod
    def newest(cls, seen):
        """None unless the last reply ended with a read."""
        last = seen.results[-1] if seen.results else None
        return cls(last.text) if last and last.name == "read_page" and not last.is_error else None

    def has(self, role, name=""):
        return any((each.role, each.name) == (role, name) for each in self._controls)

    def value(self, name):
        return self._named(name).value

    def fill(self, values):
        """Sets those fields, by their names, that do not hold their value yet."""
        return [
            browser("form_input", target=self._named(name).ref, value=value)
            for name, value in values.items()
            if self.value(name) != value
        ]

    def click(self, role, name):
        return browser("left_click", target=self._named(name, role).ref)

    @staticmethod
    def type(text):
        return browser("type", text=text)

    @staticmethod
    def press(keys):
        return browser("key", text=keys)

    def _named(self, name, role=None):
        for each in self._controls:
            if each.name == name and role in (None, each.role):
                return each
        raise LookupError(f"Nothing is called {name} in:\n{self.text}")
