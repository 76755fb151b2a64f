"""`Forms` with a search and a page for each entry, and a fake desktop whose commands ask them."""

import asyncio
import re
import time
from collections import deque
from dataclasses import dataclass
from itertools import cycle
from string import Template
from typing import Literal

from aiohttp import web

from agent_pod.desktop_protocol.interface import CommandOutput
from tests.support.form_desktop import FormDesktop, Forms, unfence

_SHARES = (1, 0.5, 1, 0.1)
"""Of the longest delay, for one entry after another."""
_CURL_HTTP_ERROR, _CURL_NO_REPLY = 22, 52


@dataclass(frozen=True)
class Lookup:
    """The job's `already_done`, and how slow the application is to show an entry."""

    command: Literal["works", "always-no", "none"] = "works"
    wait_s: float | None = None
    """The job's `already_done_wait_s`, unless it is the default."""
    late_s: float = 0
    """From a click to its entry, at most."""
    lag_s: float = 0
    """From an entry to the search finding it, at most."""


class SearchableForms(Forms):
    """It takes the same form any number of times. `submitted` is its record of entries."""

    def __init__(self, lookup):
        self._lookup, self._shares = lookup, cycle(_SHARES)
        self._lands_at, self._found_at = {}, {}
        self.missed = set()
        """The forms that it had taken, and that a search then did not find."""
        self.on_next_form = deque()
        """Each is called once, with the pod's name, and says whether the form arrives."""
        super().__init__()

    def job(self, **fields):
        """For a sheet with the column `form`."""
        job = {
            "job": "forms",
            "key": "{form}",
            "instruction": "Submit the form {form}.",
            "start_url": f"{self.url}/{{form}}",
            "allow_hosts": [f"{self.host}:{self.port}"],
            "check": f"curl -fsS {self.url}/entries/{{form}}",
        }
        if self._lookup.command != "none":
            # Written carelessly: it prints `no` for any failure, and not only for "not found".
            term = "{form}" if self._lookup.command == "works" else "old-{form}"
            job["already_done"] = f"curl -fsS {self.url}/search/{term} && echo yes || echo no"
        if self._lookup.wait_s:
            job["already_done_wait_s"] = self._lookup.wait_s
        return job | fields

    def _new_application(self):
        application = super()._new_application()
        application.router.add_get("/entries/{form}", self._show_entry)
        application.router.add_get("/search/{form}", self._search)
        return application

    async def _submit(self, request):
        if self.on_next_form and not self.on_next_form.popleft()(request.headers["From"]):
            return web.Response(status=400)
        form, share = request.match_info["form"], next(self._shares)
        lands_at = self._lands_at.setdefault(form, time.monotonic() + share * self._lookup.late_s)
        self._found_at.setdefault(form, lands_at + share * self._lookup.lag_s)
        return await super()._submit(request)

    async def _show_entry(self, request):
        if (lands_at := self._lands_at.get(request.match_info["form"])) is None:
            return web.Response(status=404)
        return web.Response(status=200 if time.monotonic() >= lands_at else 202)

    async def _search(self, request):
        if (found_at := self._found_at.get(form := request.match_info["form"])) is None:
            return web.Response(status=404)
        if time.monotonic() < found_at:
            self.missed.add(form)
            return web.Response(status=404)
        return web.Response()


class SearchingDesktop(FormDesktop):
    """It answers the job's commands as a shell would, except that it waits out a 202."""

    def __init__(self):
        super().__init__()
        self.on_command = self._curl

    async def _curl(self, command, env):
        url = Template(re.search(r"http\S+", command)[0].replace('"', "")).substitute(env)
        while (status := await self._status_of(url)) == 202:
            await asyncio.sleep(0.2)
        code = {200: 0, None: _CURL_NO_REPLY}.get(status, _CURL_HTTP_ERROR)
        said = f"The requested URL returned error: {status}" if status else "Empty reply"
        complaint = f"curl: ({code}) {said}" if code else ""
        if "echo" not in command:
            return CommandOutput(text=complaint, status=code)
        if code:
            return CommandOutput(text="no", status=0, errors=complaint, high_statuses=[code])
        return CommandOutput(text="yes", status=0)

    async def _status_of(self, url):
        try:
            return int((await self.status_line("GET", url)).split()[1])
        except (OSError, IndexError):
            return None


def unfenced_desktop():
    unfence()
    return SearchingDesktop()
