"""What a desktop needs of its machine, and what to tell a person when it is missing."""

import shutil
from pathlib import Path

CONFIG = Path(__file__).parents[1] / "desktop/config"
POLICY_PATH = Path("/etc/chromium/policies/managed/deskfleet.json")
PATH = "/usr/local/bin:/usr/bin:/bin"

# The program itself: Debian's launcher script adds flags and keys for its maker's services.
CHROMIUM = "/usr/lib/chromium/chromium"
BROWSER_LANGUAGES = Path("/usr/lib/chromium/locales")
"""Chromium takes on a locale only if it has labels for it. Each is a link to the English ones."""
LOCALE_SOURCES = Path("/usr/share/i18n/locales")
ACCESSIBILITY_REGISTRY = "/usr/libexec/at-spi2-registryd"
PROXYCHAINS = "libproxychains.so.4"
LIBDEFLATE = "libdeflate.so.0"
NSCD_LINK, NSCD_FOLDER = Path("/var/run/nscd"), Path("/tmp/.nscd")
"""Where glibc asks for a host's address, and the writable folder that this is a link to."""

_PACKAGE_OF = {
    "Xvfb": "xvfb",
    "openbox": "openbox",
    CHROMIUM: "chromium",
    "dbus-daemon": "dbus-daemon",
    ACCESSIBILITY_REGISTRY: "at-spi2-core",
    "certutil": "libnss3-tools",
    "openssl": "openssl",
    "xterm": "xterm",
    "mousepad": "mousepad",
}


def missing_programs(*, sandboxed: bool) -> list[str]:
    """A sentence for each."""
    missing = {
        name: package for name, package in _PACKAGE_OF.items() if not shutil.which(name, path=PATH)
    }
    for library, package in ((PROXYCHAINS, "libproxychains4"), (LIBDEFLATE, "libdeflate0")):
        if not any(Path("/usr/lib").glob(f"*-linux-gnu/{library}")):
            missing[library] = package
    if sandboxed and not shutil.which("bwrap"):
        missing["bwrap"] = "bubblewrap"
    return [
        f"{name} is not installed: run `sudo apt-get install {package}`."
        for name, package in missing.items()
    ]


def sandbox_remedy(complaint: str) -> str:
    """Turn what bubblewrap said into a sentence that says how to fix it."""
    if "Can't find source path" in complaint or "Can't open source" in complaint:
        remedy = "check the paths in DESKFLEET_SANDBOX_PATHS and DESKFLEET_CA_BUNDLE"
    elif "Unknown option" in complaint:
        remedy = "install bubblewrap 0.8 or later"
    else:
        remedy = (
            "allow user namespaces (sysctl kernel.unprivileged_userns_clone=1, "
            "user.max_user_namespaces above 0, an AppArmor profile for bwrap where those are "
            "restricted), or, inside a container, give it the options in "
            "docs/how-to/run-in-a-container.md"
        )
    return f"The desktop's sandbox cannot start ({complaint}): {remedy}."
