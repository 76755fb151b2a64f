"""The CPU that a trivial row takes, beside a Playwright script that starts a fresh Chromium.

Method. A row opens a local page, clicks Save, which posts the row's number, and keeps a screenshot
of 1280x800. Each side does the same rows, one at a time, with the same Debian Chromium. Ours is
`deskfleet run` on a sheet: the command, its controller, pods, sandboxes, X servers and browsers.
The stand-in answers at once, with a click and a screenshot and then "Done.", so no row is replayed.

Each side runs in a cgroup, which counts every process, also those that have ended. The site and the
stand-in are outside it, and are not counted. The count is read whenever the site gets a row's post.
A row's CPU is the mean between those readings, without three rows at each end, so it
holds everything from one click to the next. "Once" is what the whole run took beyond its rows.
"The machine" is /proc/stat over the same rows. It adds the kernel's threads, the site, the stand-in
and this benchmark's sampling, and means something only if nothing else is running.

The baseline is `tuned`: one script, which launches a headless Chromium for each row with the flags
that make ours cheap. The other sides are weaker and stronger ways to use Playwright. `context`
keeps its browser, so its rows are not isolated as the others' are. The two with `shell` run only
where Debian's chromium-headless-shell is, which is a smaller browser that cannot show a window.
Playwright's default leaves Chromium's sandbox off. Ours has it on.

It needs root, and exits with 1 if our row takes over 1.5 times the baseline's.
"""

import argparse
import compileall
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web

from agent_pod.desktop.browser.chromium import FEATURES_OFF
from agent_pod.desktop_protocol.requirements import CHROMIUM
from benchmarks.cpu_group import CpuGroup, machine_cpu_s
from benchmarks.first_release import first_release
from deskfleet.standin import Script, StandIn, click, screenshot
from deskfleet.standin.background_server import BackgroundServer

WANTED = 1.5
UNCOUNTED = 3
"""Rows at each end. The first warm caches, and during the last no next desktop may be prepared."""
REPOSITORY = Path(__file__).parent.parent
PAGE = """<!doctype html><title>Invoice</title><h1>Invoice</h1>
<button style="width:300px;height:200px"
  onclick="fetch(location, {method: 'POST'}).then(() => done.textContent = 'Saved')">Save</button>
<p id=done></p>"""
TUNING = ("--disable-gpu", f"--disable-features={','.join(FEATURES_OFF)}")
GERMAN = {"timezone": "Europe/Berlin", "locale": "de-DE"}
SIDES = {
    "deskfleet": "deskfleet",
    "german": "deskfleet, with a `timezone` and a `locale`",
    "release": "deskfleet 0.1.0",
    "tuned": "Playwright: a fresh headless Chromium, with our flags",
    "headless": "Playwright: a fresh headless Chromium",
    "headed": "Playwright: a fresh Chromium with a window, on Xvfb",
    "script": "Playwright: a fresh script and a fresh headless Chromium",
    "context": "Playwright: one Chromium, and a fresh context",
    "shell": "Playwright: a fresh headless shell",
    "shell_script": "Playwright: a fresh script and a fresh headless shell",
}
PROGRAMS = {
    r"^\S*chromium\S* .*--type=renderer": "Chromium: renderers",
    r"^\S*chromium\S* .*--type=gpu": "Chromium: GPU process",
    r"^\S*chromium\S* .*--type=utility": "Chromium: network and other services",
    r"^\S*chromium\S* .*--type=|^\S*crashpad": "Chromium: zygotes and crashpad",
    r"^\S*chromium\S* ": "Chromium: browser",
    r"^\S*(Xvfb|xkbcomp)": "X server",
    r"^\S*(openbox|dbus-daemon|at-spi)": "Window manager and buses",
    r"^\S*/node ": "Playwright's driver",
    r"^\S*python.* agent_pod\.desktop": "Desktop's server",
    r"^\S*python.* agent_pod": "Agent",
    r"^\S*python.* -m controller": "Controller",
    r"^\S*python": "The command or script",
}
REST = "Short processes, and exits"


def program_of(line):
    return next((name for pattern, name in PROGRAMS.items() if re.search(pattern, line)), REST)


@dataclass(frozen=True)
class Reading:
    cpu_s: float
    machine_s: float
    clock_s: float
    programs: Counter

    @classmethod
    def of(cls, group):
        return cls(group.cpu_s(), machine_cpu_s(), time.monotonic(), group.by_program())

    def a_row_since(self, first, rows):
        programs = Counter({name: s / rows for name, s in (self.programs - first.programs).items()})
        cpu_s = (self.cpu_s - first.cpu_s) / rows
        programs[REST] += cpu_s - programs.total()
        machine_s, clock_s = self.machine_s - first.machine_s, self.clock_s - first.clock_s
        return Reading(cpu_s, machine_s / rows, clock_s / rows, programs)


class RowSite(BackgroundServer):
    def __init__(self, group):
        self.group, self.saved, self.readings = group, [], []
        application = web.Application()
        application.router.add_route("*", "/rows/{number}", self._answer)
        super().__init__(application, "127.0.0.1", 0)

    async def _answer(self, request):
        if request.method == "POST":
            self.saved.append(int(request.match_info["number"]))
            self.readings.append(Reading.of(self.group))
        return web.Response(text=PAGE, content_type="text/html")


def fleet_command(urls, fields, folder):
    tasks = [
        {"instruction": f"Save invoice {number}.", "start_url": url, **fields}
        for number, url in enumerate(urls)
    ]
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    options = ["--concurrency", "1", "--data-dir", folder / "data"]
    return [sys.executable, "-m", "deskfleet", "run", "rows.jsonl", *options]


def playwright_command(side, urls, shell):
    browser = shell if side.startswith("shell") else CHROMIUM
    script = [sys.executable, str(REPOSITORY / "benchmarks/playwright_rows.py"), browser]
    one_each = ["sh", "-ec", "\n".join(shlex.join([*script, url]) for url in urls)]
    return {
        "script": one_each,
        "shell_script": one_each,
        "shell": [*script, *urls],
        "headless": [*script, *urls],
        "headed": ["xvfb-run", "-a", "-s", "-screen 0 1280x800x24", *script, *urls, "--headed"],
        "tuned": [*script, *urls, *(f"--flag={flag}" for flag in TUNING)],
        "context": [*script, *urls, "--one-browser"],
    }[side]


def measure(side, rows, shell):
    """A row's reading, and the CPU seconds that the run took beyond its rows."""
    count = rows + 2 * UNCOUNTED - 1
    with ExitStack() as parts:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="deskfleet-")))
        group = parts.enter_context(CpuGroup(program_of))
        site = parts.enter_context(RowSite(group))
        urls = [f"{site.url}/rows/{number}" for number in range(count)]
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
        if side in ("deskfleet", "german", "release"):
            model = parts.enter_context(StandIn(Script([[click(150, 260), screenshot()], "Done."])))
            code = parts.enter_context(first_release()) if side == "release" else REPOSITORY
            # As an installation does. A sandbox cannot keep the bytecode that it makes.
            for package in ("agent_pod", "deskfleet"):
                compileall.compile_dir(code / package, quiet=1)
            env |= model.env | {"PYTHONPATH": str(code)}
            fields = {"allow_hosts": [f"{site.host}:{site.port}"]}
            command = fleet_command(urls, fields | (GERMAN if side == "german" else {}), folder)
        else:
            command = playwright_command(side, urls, shell)
        ran = subprocess.run(group.inside(command), cwd=folder, env=env, capture_output=True)
        assert ran.returncode == 0, (ran.stdout + ran.stderr).decode()
        assert sorted(site.saved) == list(range(count)), f"{side} saved {site.saved}"
        row = site.readings[-UNCOUNTED].a_row_since(site.readings[UNCOUNTED - 1], rows)
        return row, group.cpu_s() - count * row.cpu_s


def main(sides, rows, shell):
    measured, ours = {}, float("nan")
    print("| A row | CPU, s | Ours / this | Once, s | The machine, s | By the clock, s |")
    print("|---|---:|---:|---:|---:|---:|")
    for side in sorted(sides, key=list(SIDES).index):
        row, once_s = measure(side, rows, shell)
        measured[side], ours = row, row.cpu_s if side == "deskfleet" else ours
        figures = row.cpu_s, ours / row.cpu_s, once_s, row.machine_s, row.clock_s
        print(f"| {SIDES[side]} | {' | '.join(f'{each:.2f}' for each in figures)} |", flush=True)

    print(f"\n| CPU a row, ms | {' | '.join(measured)} |\n|---|{'---:|' * len(sides)}")
    for name in (*PROGRAMS.values(), REST):
        cells = (f"{row.programs[name] * 1000:.0f}" for row in measured.values())
        print(f"| {name} | {' | '.join(cells)} |")
    return int("tuned" in measured and ours > WANTED * measured["tuned"].cpu_s)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10, help="that are counted, on each side")
    parser.add_argument("--sides", nargs="+", choices=SIDES, help="by default, all that can run")
    parser.add_argument("--shell", default=f"{CHROMIUM}-headless-shell", help="its path")
    given = parser.parse_args()
    possible = [side for side in SIDES if "shell" not in side or Path(given.shell).exists()]
    sys.exit(main(given.sides or possible, given.rows, given.shell))
