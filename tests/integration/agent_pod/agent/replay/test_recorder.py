"""Rows that are done in different ways, by mouse and keyboard, teach one routine. Real Chromium."""

import json
from contextlib import nullcontext
from datetime import date

import pytest
import pytest_asyncio

from agent_pod.agent.pipeline.actions import Pipeline
from agent_pod.agent.replay.driver import Replay
from agent_pod.agent.replay.recorder import Recorder
from agent_pod.agent.secrets import Secrets
from agent_pod.agent.tools.base import ToolCall
from deskfleet.routines.briefing import briefing_of
from deskfleet.routines.describing import describe
from deskfleet.routines.fitting import branch_for
from deskfleet.routines.learner import learn
from deskfleet.routines.templates import RowValues
from deskfleet.schema.pod_protocol import Ending
from deskfleet.schema.routine import ReplayTerms
from deskfleet.schema.task import Task
from tests.support.desktop import open_workbench
from tests.support.loop import RecordingAttempt, models, run_call

pytestmark = pytest.mark.asyncio(loop_scope="module")

PIN, TODAY = "made-up-pin", date(2027, 1, 4)
FORM = """<h1>New order</h1><form>
<p><label>Customer <input id=who role=combobox aria-controls=list autocomplete=off></label>
<ul id=list role=listbox></ul>
<p><label>Due <input type=date name=due></label>
<p><label>Size <select name=size><option>Small<option>Medium<option>Large</select></label>
<p><label><input type=radio name=by value=r id=road>Road</label>
   <label><input type=radio name=by value=a id=air>Air</label>
<p><label><input type=checkbox name=urgent>Urgent</label>
<p><label>Note <textarea name=note></textarea></label>
<p><label>Scan <input type=file name=scan></label>
<p><label>PIN <input type=password name=pin></label>
<p><button>Save</button></form><p id=said role=alert></p>
<script>
const names = ["AB Acme Nordic", "Acme", "Philip", "Phil", "Zoë", "Quill", "Quillmoor"];
let chosen = "", at = 0, saved = [];
const choose = name => { who.value = chosen = name; list.innerHTML = "" };
const mark = () => who.setAttribute("aria-activedescendant", list.children[at]?.id);
who.oninput = () => {
  list.innerHTML = names.filter(name => name.includes(who.value))
    .map((name, n) => `<li role=option id=o${n}>${name}`).join("");
  at = 0; mark();
};
list.onclick = event => choose(event.target.textContent);
who.onkeydown = event => {
  if (event.key == "ArrowDown") at++, mark();
  if (event.key == "Enter") event.preventDefault(), choose(list.children[at].textContent);
};
document.forms[0].onsubmit = async event => {
  event.preventDefault();
  if (!confirm(`Order for ${chosen}?`)) return;
  const given = Object.fromEntries(new FormData(event.target));
  await fetch("/answer", {method: "POST"});
  saved.push({...given, scan: given.scan.name, chosen});
  said.textContent = `Saved as order ${NUMBER}.`;
};
</script>"""
COLUMNS = ("who", "due", "size", "by", "urgent", "note", "scan")
JOB = {"instruction": " ".join(f"{{{each}}}" for each in COLUMNS)}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench() as bench:
        yield bench


class Row:
    def __init__(self, bench, number, *cells, tools=("computer",)):
        self.bench, self.number, self.cells = bench, number, dict(zip(COLUMNS, cells, strict=True))
        self.task = Task(
            instruction="Order.",
            start_url=bench.origins["HTTP"],
            tools=list(tools),
            secrets=["PIN"],
            row=self.cells,
            files=[{"path": self.cells["scan"], "text": "a scan"}],
            output_schema={"type": "object"},
        )
        self.attempt, secrets = RecordingAttempt(), Secrets({"PIN": PIN})
        self.attempt.replay_stop = lambda: None
        given = self.task, models()[self.task.model], bench.desktop, self.attempt, secrets
        self.pipeline = Pipeline(*given, lambda _: nullcontext(), is_watched=True)
        self.pipeline.watcher = self.recorder = Recorder(self.task, bench.desktop, secrets)

    async def open(self):
        await self.bench.desktop.write_file(self.cells["scan"], b"a scan")
        await self.bench.show(f"{FORM}<script>NUMBER = {self.number}</script>")
        return self

    async def do(self, *inputs):
        """`#…` and `[…` are clicked, `@…` is pressed, and the rest is typed."""
        for each in inputs:
            if each.startswith(("#", "[", "button")):
                name, given = "left_click", {"coordinate": [*await self.bench.centre(each)]}
            else:
                name, given = "key" if each[0] == "@" else "type", {"text": each.lstrip("@")}
            for call in (ToolCall("computer", name, given), ToolCall("computer", "screenshot", {})):
                result = await run_call(self.pipeline, call)
                assert not result.is_error, (each, result.text)

    async def replay(self, routine):
        terms = ReplayTerms(version=1, branch=branch_for(routine, self.cells, TODAY))
        values = RowValues.of(self.cells, TODAY.isoformat())
        given = self.task, values, self.attempt, self.pipeline, self.recorder
        return await Replay(terms, *given, model=None, outage=None).run()

    def screenshots(self):
        """What each of a replay's was taken for. No action has a place without one."""
        *steps, last = self.attempt.steps.values()
        targets = [action.target for step in steps for action in step.actions]
        assert all(each.screenshot for each in targets if each.box or each.points)
        assert not any(step.screenshot for step in steps)
        pressed = [each.label for each in targets if each.screenshot]
        return pressed + ["the end"] * bool(last.screenshot)

    async def lesson(self):
        await self.recorder.finish()
        ending = Ending(output={"order": self.number})
        return self.recorder.lesson(ending, TODAY.isoformat(), check_gave_output=False)


async def test_three_ways_of_doing_a_row_teach_the_fourth(bench):
    pin, lessons = "{{secret:PIN}}", []
    row = await Row(
        bench, 71, "Acme", "13/02/2027", "large", "Air", "yes", "Two\nlines", "a.txt"
    ).open()
    await row.do("#who", "Acme", "#o1", "#who", "\t02132027", "[name=size]", "Large\n", "#air")
    await row.do("[name=urgent]", "[name=note]", "Two\nlines", "[name=scan]", "~/a.txt\n")
    await row.do("[name=pin]", pin, "button", "@Return")
    lessons.append(await row.lesson())

    row = await Row(bench, 85, "Phil", "25/11/2027", "medium", "Road", "no", "", "b.txt").open()
    await row.do("[name=pin]", pin, "#road", "@shift+Tab", "M", "[name=scan]", "~/b.txt\n")
    await row.do("#who", "Ph", "@Down", "@Return", "\t11252027", "[name=pin]", "@Return", "@Return")
    lessons.append(await row.lesson())

    row = await Row(
        bench, 99, "Zoë", "14/03/2028", "small", "Air", "no", "Ring first", "c.txt"
    ).open()
    await row.do("#who", "Zoë", "@Return", "\t03142028", "#air", "[name=note]", "Rnig")
    await row.do("@ctrl+a", "Ring first", "[name=scan]", "~/c.txt\n", "[name=pin]", pin)
    await row.do("button", "@Return")
    lessons.append(await row.lesson())

    assert PIN not in json.dumps([each.model_dump() for each in lessons])
    learned = learn(lessons, briefing_of(JOB))
    assert learned.routine, learned.why_not
    print(*describe(learned.routine), sep="\n")
    stored = learned.routine.model_dump_json()
    assert not any(cell in stored for cell in ("Acme", "Phil", "2027", "Ring", "a.txt", PIN))

    cells = "Quill", "04/05/2029", "medium", "Air", "yes", "Gate 4", "d.txt"
    row = await Row(bench, 104, *cells).open()
    assert (await row.replay(learned.routine)).output == {"order": 104}
    entered = {"due": "2029-05-04", "size": "Medium", "by": "a", "urgent": "on", "note": "Gate 4"}
    assert await bench.ask("saved") == [entered | {"scan": "d.txt", "pin": PIN, "chosen": "Quill"}]
    assert "browser" not in row.pipeline.tools
    assert row.screenshots() == ['button "Save"', 'button "OK"', "the end"]

    row = await Row(bench, 105, *cells).open()
    row.task = row.task.model_copy(update={"replay_screenshots": "all"})
    await row.replay(learned.routine)
    assert row.screenshots() == ['option "Quill"', 'button "Save"', 'button "OK"', "the end"]
