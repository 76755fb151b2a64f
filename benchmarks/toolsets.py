"""What one ten-field form costs with the computer toolset, and with the browser toolset.

Scripts choose the actions, not Claude, and never make a mistake. The tokens are the stand-in's
estimates. So this compares what the toolsets send, and says nothing of which Claude uses better.

Method. A real fleet (controller, pod, sandbox, Chromium) fills a form that fits a 1280x800 screen,
and the server must receive exactly the row. Each task has one toolset and no other tool. With the
computer toolset a script clicks each field, or goes by Tab, which takes the fewest actions but
needs to know each stop. With the browser toolset it reads the page once, and sets each field by
its reference. It fills the form in one reply, as the prompts advise, or with one action a reply.
It then saves in a reply of its own, having seen the form, and ends with another.

Each reply is assumed to think for --thinking tokens. Dollars are the default model's, through the
stand-in's cache. A way's first task finds the cache empty. The other figures are medians of the
later tasks, which find the tools and the system prompt there, as a batch's rows do. Seconds run
from the first request to the last reply. The stand-in answers at once, so add a model's time for
each step.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from dataclasses import dataclass
from urllib.parse import parse_qsl

from deskfleet.schema.result import Tokens
from deskfleet.schema.task import DEFAULT_MODEL
from deskfleet.standin import Reply, Script, StandIn, browser, click, key, type_text
from tests.support.controller_process import Controller
from tests.support.page_server import PageServer

BANNER, BANNER_PX, ROW_PX, CONTROLS_X = (20, 50, 90), 50, 48, 200
NOTES_TOKENS = 600
"""If the loop starts a new conversation. That reply counts as a step."""
COUNTRIES = ("Austria", "Belgium", "France", "Italy", "Poland", "Portugal", "Spain", "Sweden")
DELIVERIES = ("Post", "Courier", "Pickup")
FIELDS = {
    "Customer": "text",
    "Contact": "text",
    "Reference": "text",
    "Postcode": "text",
    "Quantity": "number",
    "Due": "date",
    "Country": "select",
    "Urgent": "checkbox",
    "Delivery": "radio",
    "Notes": "textarea",
}
ROLES = {"number": "spinbutton", "select": "combobox"}


def row_of(number):
    return {
        "Customer": "Widgets & Sons Ltd",
        "Contact": "Zoë Martín",
        "Reference": f"PO-{4710 + number}",
        "Postcode": "N1 9GU",
        "Quantity": "12",
        "Due": "2027-03-04",
        "Country": "Portugal",
        "Urgent": "yes",
        "Delivery": "Courier",
        "Notes": "Leave it at the side door, and ring twice.",
    }


def control(name, kind):
    match kind:
        case "select":
            options = "".join(f"<option>{each}" for each in ("", *COUNTRIES))
            return f"<select id={name} name={name}>{options}</select>"
        case "radio":
            return "".join(
                f"<label><input type=radio name={name} value={each}>{each}</label>"
                for each in DELIVERIES
            )
        case "textarea":
            return f"<textarea id={name} name={name} cols=60></textarea>"
    return f"<input id={name} name={name} type={kind} {'value=yes' * (kind == 'checkbox')}>"


def page(body):
    return f"""<!doctype html><title>Orders</title><style>
body, h1, input {{ margin: 0; font: 16px sans-serif }}
h1 {{ height: {BANNER_PX}px; background: rgb{BANNER}; color: white; text-align: center }}
form div {{ display: flex; align-items: center; height: {ROW_PX}px }}
label {{ width: {CONTROLS_X}px }}</style><h1>Orders</h1>{body}"""


ROWS = "".join(
    f"<div><label for={name}>{name}</label>{control(name, kind)}</div>"
    for name, kind in FIELDS.items()
)
PAGES = {
    "/": page(f"<form method=post action=/saved>{ROWS}<div><label></label><button>Save</button>"),
    "/saved": page("<p>The order is saved. <a href=/>Add another</a>"),
}


def click_on(seen, name, further_px=0):
    """The rows are at known distances below the banner, which is found in the screenshot."""
    screen = seen.screen.open()
    top = next(y for y in range(screen.height) if screen.getpixel((5, y)) == BANNER) + BANNER_PX
    place = [*FIELDS, "Save"].index(name)
    return click(CONTROLS_X + 8 + further_px, top + place * ROW_PX + ROW_PX // 2)


def date_keys(iso):
    year, month, day = iso.split("-")
    return month + day + year


def by_clicks(seen, row):
    for name, kind in FIELDS.items():
        value = row[name]
        if kind == "radio":
            yield click_on(seen, name, DELIVERIES.index(value) * CONTROLS_X)
            continue
        yield click_on(seen, name)
        if kind == "select":
            yield type_text(value + "\n")
        elif kind != "checkbox":
            yield type_text(date_keys(value) if kind == "date" else value)


def by_tab(seen, row):
    texts = [row[name] for name, kind in FIELDS.items() if kind in ("text", "number")]
    yield click_on(seen, "Customer")
    # The date box has a stop for its calendar, and a space ticks the checkbox.
    yield type_text("\t".join([*texts, date_keys(row["Due"]), "", row["Country"], " ", ""]))
    yield key("Down")
    yield type_text("\t" + row["Notes"])


def by_references(seen, row):
    for name, kind in FIELDS.items():
        if kind in ("checkbox", "radio"):
            target, value = seen.ref(kind, row[name] if kind == "radio" else name), True
        else:
            target, value = seen.ref(ROLES.get(kind, "textbox"), name), row[name]
        yield browser("form_input", target=target, value=value)


WAYS = {
    "Computer, a click on each field": ("computer", by_clicks),
    "Computer, by Tab": ("computer", by_tab),
    "Browser, by references": ("browser", by_references),
}


class FormPolicy:
    """Plans every reply from the first sight of the form."""

    def __init__(self, toolset, fill, row, is_batched, thinking_tokens):
        self._fill, self._row, self._is_batched = fill, row, is_batched
        self._thinking = "Hmm." * thinking_tokens
        self._reads = toolset == "browser"
        self._replies = [[browser("read_page", filter="all")]] * self._reads
        self.actions = 0

    def __call__(self, seen):
        if failed := [result.text for result in seen.results if result.is_error]:
            raise AssertionError(failed[0])
        place = Script.place(seen)
        if place == self._reads:
            self._plan(seen)
        if place == len(self._replies):
            return Reply(text="The order is saved.", thinking=self._thinking)
        self.actions += len(self._replies[place])
        return Reply(self._replies[place], thinking=self._thinking)

    def _plan(self, seen):
        actions = list(self._fill(seen, self._row))
        self._replies += [actions] if self._is_batched else [[action] for action in actions]
        if self._reads:
            self._replies.append([browser("left_click", target=seen.ref("button", "Save"))])
        else:
            self._replies.append([click_on(seen, "Save")])


@dataclass(frozen=True)
class Run:
    steps: int
    actions: int
    tokens: Tokens
    dollars: float
    seconds: float


class Bench:
    def __init__(self, controller, model, site, thinking_tokens):
        self._controller, self._model, self._site = controller, model, site
        self._thinking_tokens = thinking_tokens
        self._numbers = itertools.count(1)

    def run(self, toolset, fill, is_batched):
        model, site, number = self._model, self._site, next(self._numbers)
        row, earlier = row_of(number), model.served.count
        policy = FormPolicy(toolset, fill, row, is_batched, self._thinking_tokens)
        model.policy = Script([policy], notes_tokens=NOTES_TOKENS)
        site.requests.clear()
        values = "\n".join(f"{name}: {value}" for name, value in row.items())
        task = {
            "instruction": f"Enter this order and save it.\n{values}",
            "tools": [toolset],
            "start_url": site.url,
            "allow_hosts": [site.address],
        }
        self._finish(f"form-{number}", task)
        received = [dict(parse_qsl(post.split(" ", 2)[2])) for post in site.posts]
        assert received == [row], received
        requests = model.served.requests[earlier:]
        return Run(
            steps=len(requests),
            actions=policy.actions,
            tokens=sum((request.tokens for request in requests), Tokens()),
            dollars=sum(request.cost_usd for request in requests),
            seconds=requests[-1].answered - requests[0].arrived,
        )

    def _finish(self, batch, task):
        http = self._controller.http
        http.post("/v1/batches", json={"name": batch, "tasks": [task]}).raise_for_status()
        while not (results := http.get(f"/v1/batches/{batch}/results?wait_s=20").json()["results"]):
            pass
        assert results[0]["status"] == "succeeded", results[0]["message"]


class SkippingClock:
    skipped_s = 0

    def __call__(self):
        return time.monotonic() + self.skipped_s


def line(name, is_batched, first, later):
    def median(read):
        return statistics.median(map(read, later))

    tokens = (
        median(lambda run: run.tokens.input),
        median(lambda run: run.tokens.cache_write + run.tokens.cache_write_1h),
        median(lambda run: run.tokens.cache_read),
        median(lambda run: run.tokens.output),
    )
    counts = (median(lambda run: run.steps), median(lambda run: run.actions), *tokens)
    cells = [name, "in one reply" if is_batched else "an action a reply"]
    cells += [f"{count:,.0f}" for count in counts]
    cells += [f"${median(lambda run: run.dollars):.4f}", f"${first.dollars:.4f}"]
    return f"| {' | '.join(cells)} | {median(lambda run: run.seconds):.1f} |"


def main(rounds, thinking_tokens):
    print("Scripts chose the actions, not Claude. Tokens are the stand-in's estimates, with")
    print(f"{thinking_tokens} of thinking a reply, at the prices of {DEFAULT_MODEL}.\n")
    print(
        "| Way | Filled | Steps | Actions | Input | Cache write | Cache read | Output | Dollars "
        "| With an empty cache | Seconds |\n|---|---|" + "---:|" * 9
    )
    clock = SkippingClock()
    with (
        tempfile.TemporaryDirectory(prefix="deskfleet-") as folder,
        PageServer(PAGES) as site,
        StandIn(clock=clock, keep_bodies=False) as model,
        Controller(folder, env=model.env, max_pods=1) as controller,
    ):
        bench = Bench(controller, model, site, thinking_tokens)
        for is_batched, (name, way) in itertools.product((True, False), WAYS.items()):
            clock.skipped_s += 2 * 3600  # Longer than anything stays in the cache.
            first, *later = (bench.run(*way, is_batched) for _ in range(1 + rounds))
            print(line(name, is_batched, first, later), flush=True)
    print("\nThe server received exactly its row from every task.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="tasks of each way after its first")
    parser.add_argument("--thinking", type=int, default=100, help="tokens in each reply")
    arguments = parser.parse_args()
    main(arguments.rounds, arguments.thinking)
