"""The baseline for the desktop's benchmarks: xdotool at 40 ms a key, 0.5 s of sleep, and scrot.

It runs on a desktop like deskfleet's own, so that both have the same browser, pages and proxy.
"""

import shlex

SLEEP_S = 0.5
KEY_DELAY_MS = 40


async def click_and_look(desktop, point):
    return await _do_and_look(desktop, "mousemove {} {} click 1".format(*point))


async def type_and_look(desktop, text):
    return await _do_and_look(desktop, f"type --delay {KEY_DELAY_MS} -- {shlex.quote(text)}")


async def _do_and_look(desktop, arguments):
    command = f"xdotool {arguments} && sleep {SLEEP_S} && scrot --overwrite ~/screen.png"
    output = await desktop.bash(command, 120)
    assert output.status == 0, output.text
    return await desktop.read_file("screen.png")
