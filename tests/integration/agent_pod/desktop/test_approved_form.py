"""Which changes on a page void the approval of a press, and a person's paste in a terminal."""

import pytest
import pytest_asyncio

from deskfleet.schema.actions import Action
from tests.support.desktop import eventually, open_workbench

pytestmark = pytest.mark.asyncio(loop_scope="module")

PAGE = """<p id=news>No messages</p><p>Session ends in <b id=clock>101</b> s. Save your work.</p>
<p id=order>Order 7</p><p id=total style="position:fixed;right:0;top:0">€ 10</p>
<{tag} style="margin-top:200px;width:400px"><p>Pay <b id=count>3</b> suppliers</p>
<p>Held for <b id=held>5:00</b></p><input id=field value=Alice autofocus>
<button>Save</button></{tag}>
<script>
const tick = each => setInterval(() => each.textContent = parseInt(each.textContent) - 1, 700)
const drawn = () => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))
</script>"""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench():
    async with open_workbench() as bench:
        yield bench


@pytest.mark.parametrize(
    ("tag", "change", "voids"),
    [
        ("form", "news.textContent = 'One message'; clock.textContent = 9", False),
        ("form", "setInterval(() => held.textContent = `4:${59 - held.title++}`, 700)", False),
        ("form", "order.textContent = 'Order 8 of Bob'; history.pushState(0, '', '?8')", True),
        ("form", "news.textContent = 'One message'; history.replaceState(0, '')", False),
        ("form", "field.value = 'Alina'", True),
        ("form", "count.textContent = 9; tick(count)", True),
        ("form", "total.textContent = '€ 90'", True),
        ("div", "clock.textContent = 99; tick(clock)", False),
        ("div", "tick(clock); order.textContent = 'Order 7 and all of the others'", True),
    ],
)
async def test_only_a_change_to_the_form_counts(bench, tag, change, voids):
    await bench.show(PAGE.replace("{tag}", tag))
    before = await bench.desktop.preview()
    await bench.ask(f"{change}; drawn()")

    async def is_drawn():
        return await bench.desktop.preview() != before

    await eventually(is_drawn)
    assert await bench.desktop.changed_since_screenshot(await bench.centre("button")) == voids
    if tag == "form" and not voids:
        assert not await bench.desktop.changed_since_screenshot("focus")


async def test_a_paste_into_a_terminal_runs_nothing_and_is_not_left_for_the_model(bench):
    async def person(**action):
        await bench.desktop.act(Action(**action), check_target=False)

    await bench.desktop.launch("xterm -e sh -c 'head -n 1 >part; mv part line'", {})
    await person(name="type", text="Zoë\t7\r\n", paste="clipboard")
    await person(name="key", text="shift+Insert")
    await person(name="type", text="!\n")
    assert await eventually(lambda: bench.shell("cat line 2>/dev/null")) == "Zoë\t7!"
