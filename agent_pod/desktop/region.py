"""A task's time zone and locale, as the variables that every program of the desktop reads."""

import io
import shutil
import subprocess
import zipfile
from pathlib import Path

from agent_pod.desktop_protocol.interface import ActionError
from agent_pod.desktop_protocol.requirements import BROWSER_LANGUAGES, LOCALE_SOURCES, PATH

_ZONES = Path("/usr/share/zoneinfo")


class Region:
    """Holds one compiled locale at most. That takes a second to make, so it can be carried over."""

    def __init__(self, scratch: Path) -> None:
        self._folder = scratch / "locales"

    def variables(self, timezone: str | None, locale: str | None) -> dict[str, str]:
        """Raises ActionError where a program would fall back on UTC or English in silence."""
        if timezone and not (_ZONES / timezone).is_file():
            raise ActionError(
                f"the desktop does not know the timezone {timezone}; update its tzdata."
            )
        variables = {"TZ": timezone} if timezone else {}
        if not locale:
            shutil.rmtree(self._folder, ignore_errors=True)
            return variables
        # Labels and messages stay in English, which the prompt and `approve_when` rely on.
        language = {"LOCPATH": str(self._folder), "LANG": self._compile(locale), "LC_MESSAGES": "C"}
        return variables | language

    def pack_locale(self) -> bytes:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for path in self._folder.rglob("*"):
                archive.write(path, path.relative_to(self._folder))
        return packed.getvalue()

    def unpack_locale(self, packed: bytes) -> None:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            archive.extractall(self._folder)

    def _compile(self, locale: str) -> str:
        source = locale.replace("-", "_")
        if not (LOCALE_SOURCES / source).is_file():
            raise ActionError(f"the desktop's package `locales` is missing, or has no {locale}.")
        if not (BROWSER_LANGUAGES / f"{locale}.pak").is_file():
            raise ActionError(f"the desktop's browser has no locale {locale}; rebuild its image.")
        compiled = self._folder / f"{source}.UTF-8"
        if not compiled.exists():
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder.mkdir()
            command = ["localedef", "-i", source, "-f", "UTF-8", str(compiled)]
            done = subprocess.run(command, capture_output=True, text=True, env={"PATH": PATH})
            if done.returncode:
                shutil.rmtree(self._folder)
                raise ActionError(f"the locale {locale} cannot be compiled: {done.stderr.strip()}")
        return compiled.name
