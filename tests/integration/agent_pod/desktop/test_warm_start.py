"""A pod starts its next desktop as its last tasks wanted theirs."""

from agent_pod.agent.desktop_client import bubblewrap
from agent_pod.desktop_protocol.interface import StartSettings, TaskSettings

USUAL, SMALL = (1280, 800), (800, 600)
GERMAN = TaskSettings(timezone="Europe/Berlin", locale="de-DE")
REGION = "date -d @0 '+%x %H:%M'; ls $XDG_RUNTIME_DIR/locales 2>/dev/null"


async def test_the_expected_task_needs_no_restart_and_another_sees_nothing_of_it(tmp_path):
    sandbox = await bubblewrap.start_sandbox(tmp_path, None)

    async def row(screen, settings):
        desktop = await sandbox.new_desktop()
        x_server = await desktop.bash("pgrep -x Xvfb", 60)
        await desktop.configure(screen, screen, 0, settings)
        restarted = x_server.text != (await desktop.bash("pgrep -x Xvfb", 60)).text
        await desktop.launch(f"({REGION}) >launched; exec xterm", {})
        region = (await desktop.run(REGION, {}, 60)).text
        assert await desktop.read_file("launched") == region.encode()
        await desktop.close()
        return restarted, region.split()

    try:
        for _ in range(2):
            sandbox._forecast.note(GERMAN.at_start(SMALL))
        # The first desktop compiles the locale as it warms, and the second is given that.
        for _ in range(2):
            assert await row(SMALL, GERMAN) == (False, ["01.01.1970", "01:00", "de_DE.UTF-8"])
            assert sandbox._forecast.compiled_locale
        assert await row(USUAL, TaskSettings()) == (True, ["01/01/70", "00:00"])
        assert sandbox._forecast.expected == StartSettings()
    finally:
        await sandbox.close()
