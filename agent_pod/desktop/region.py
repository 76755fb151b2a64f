"""A task's time zone and locale, as the variables that every program of the desktop reads."""

import subprocess
from pathlib import Path

from agent_pod.desktop_protocol.interface import ActionError
from agent_pod.desktop_protocol.requirements import BROWSER_LANGUAGES, LOCALE_SOURCES, PATH

_ZONES = Path("/usr/share/zoneinfo")


def region_variables(timezone: str | None, locale: str | None, scratch: Path) -> dict[str, str]:
    """Raises ActionError where a program would fall back on UTC or English in silence."""
    if timezone and not (_ZONES / timezone).is_file():
        raise ActionError(f"the desktop does not know the timezone {timezone}; update its tzdata.")
    return ({"TZ": timezone} if timezone else {}) | (_compiled(locale, scratch) if locale else {})


def _compiled(locale: str, scratch: Path) -> dict[str, str]:
    source = locale.replace("-", "_")
    if not (LOCALE_SOURCES / source).is_file():
        raise ActionError(f"the desktop's package `locales` is missing, or has no {locale}.")
    if not (BROWSER_LANGUAGES / f"{locale}.pak").is_file():
        raise ActionError(f"the desktop's browser has no locale {locale}; rebuild its image.")
    name, folder = f"{source}.UTF-8", scratch / "locales"
    folder.mkdir(exist_ok=True)
    command = ["localedef", "-i", source, "-f", "UTF-8", str(folder / name)]
    done = subprocess.run(command, capture_output=True, text=True, env={"PATH": PATH})
    if done.returncode:
        raise ActionError(f"the locale {locale} cannot be compiled: {done.stderr.strip()}")
    # Labels and messages stay in English, which the prompt and `approve_when` rely on.
    return {"LOCPATH": str(folder), "LANG": name, "LC_MESSAGES": "C"}
