"""The browser's settings that differ between fleets or tasks, where its policy is read-only."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_pod.desktop.browser.devtools import Json
from agent_pod.desktop.certificates import Pin
from deskfleet.schema.hosts import HostPattern

_WRONG_NAME, _UNKNOWN_AUTHORITY = -200, -202
_NEVER = str(2**62)


@dataclass(frozen=True)
class Profile:
    locale: str | None = None
    pins: Sequence[Pin] = ()
    identity_hosts: Sequence[str] = ()
    """These get the client certificate, and nobody is asked."""

    def write(self, folder: Path) -> None:
        choices: Json = {
            _site(HostPattern.parse(host)): {"setting": {"filters": [{}]}}
            for host in self.identity_hosts
        }
        by_site = {"auto_select_certificate": choices, "ssl_cert_decisions": self._decisions()}
        preferences: Json = {"profile": {"content_settings": {"exceptions": by_site}}}
        # The list of downloads would open by itself, over the page.
        preferences["download_bubble"] = {"partial_view_enabled": False}
        if self.locale:
            languages = f"{self.locale},{self.locale.partition('-')[0]}"
            preferences["intl"] = {"accept_languages": languages, "selected_languages": languages}
            # It would download that language's dictionary.
            preferences["browser"] = {"enable_spellchecking": False}
        (folder / "Default").mkdir()
        (folder / "Default/Preferences").write_text(json.dumps(preferences))

    def _decisions(self) -> Json:
        """As if someone had gone on past the warning, which holds for that one certificate.

        `--ignore-certificate-errors-spki-list` would pass any chain that merely includes it.
        """
        decisions: Json = {}
        for pin in self.pins:
            setting = {"version": 1, "decision_expiration_time": _NEVER, "cert_exceptions_map": {}}
            entry = decisions.setdefault(_site(HostPattern(pin.host, 443)), {"setting": setting})
            for error in (_WRONG_NAME, _UNKNOWN_AUTHORITY):
                key = f"{error}{base64.b64encode(pin.sha256).decode()}"
                entry["setting"]["cert_exceptions_map"][key] = 1
        return decisions


def _site(host: HostPattern) -> str:
    name = f"[{host.host}]" if ":" in host.host else host.host.replace("*.", "[*.]")
    return f"https://{name}:{host.port or '*'},*"
