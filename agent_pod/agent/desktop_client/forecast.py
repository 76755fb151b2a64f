"""What a pod starts its next desktop with, so that a sheet's rows need not each restart theirs."""

from agent_pod.desktop_protocol.interface import StartSettings


class SettingsForecast:
    """It follows two tasks that agree. One alone would cost a mixed queue a restart every time."""

    def __init__(self) -> None:
        self._last = self.expected = StartSettings()
        self.compiled_locale = b""
        """The expected one, from a desktop that had had no task. Only a desktop reads it."""

    def note(self, wanted: StartSettings) -> None:
        expected = wanted if wanted == self._last else StartSettings()
        if expected.locale != self.expected.locale:
            self.compiled_locale = b""
        self._last, self.expected = wanted, expected
