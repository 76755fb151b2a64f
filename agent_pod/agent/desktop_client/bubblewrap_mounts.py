"""What the sandbox sees of this machine: programs and their settings, and nothing of the user's."""

import importlib.util
import os
import sys
import sysconfig
from itertools import pairwise
from pathlib import Path

from agent_pod.desktop_protocol.requirements import (
    BROWSER_LANGUAGES,
    LOCALE_SOURCES,
    NSCD_FOLDER,
    NSCD_LINK,
)

PACKAGES_FOLDER = "/opt/deskfleet"

# Everything that the desktop's server imports beyond the standard library.
_PACKAGES = (
    "agent_pod",
    "deskfleet",
    "annotated_types",
    "jeepney",
    "PIL",
    "pydantic",
    "pydantic_core",
    "six",
    "typing_extensions",
    "typing_inspection",
    "Xlib",
)
# Not the whole of /usr: people keep checkouts and settings in /usr/src and /usr/local/etc.
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share")
_SETTINGS = (
    "/etc/alternatives",
    "/etc/fonts",
    "/etc/gtk-3.0",
    "/etc/ld.so.cache",
    "/etc/libreoffice",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/X11/app-defaults",
    "/var/cache/fontconfig",
)


def system_mounts() -> list[str]:
    arguments = []
    for parent in ("/", "/usr", "/usr/local"):
        for folder in (Path(parent, name) for name in _PROGRAM_FOLDERS):
            if folder.is_symlink():
                arguments += ["--symlink", str(folder.readlink()), str(folder)]
            elif folder.is_dir():
                arguments += read_only(folder)
    for path in (*_SETTINGS, *Path("/etc").glob("java-*")):
        arguments += ["--ro-bind-try", str(path), str(path)]
    return [*arguments, "--symlink", str(NSCD_FOLDER), str(NSCD_LINK), *_browser_languages()]


def _browser_languages() -> list[str]:
    """As the Dockerfile makes them. Any real translations of this machine are left out."""
    english, folder = BROWSER_LANGUAGES / "en-US.pak", str(BROWSER_LANGUAGES)
    arguments = ["--tmpfs", folder, *read_only(english)]
    for source in LOCALE_SOURCES.glob("*_[A-Z][A-Z]"):
        if (link := english.with_stem(source.name.replace("_", "-"))) != english:
            arguments += ["--symlink", english.name, str(link)]
    return [*arguments, "--remount-ro", folder]


def chosen_mounts() -> list[str]:
    """The operator's own applications."""
    paths = os.environ.get("DESKFLEET_SANDBOX_PATHS", "").split(os.pathsep)
    return [word for path in paths if path for word in read_only(Path(path).absolute())]


def interpreter() -> Path:
    return Path(sys.executable).resolve()


def python_mounts() -> list[str]:
    """The interpreter, wherever pyenv or uv put it, and only the packages that the server needs."""
    arguments = []
    home = Path(sys.base_prefix).resolve()
    if home not in (Path("/usr"), Path("/usr/local")):
        arguments += read_only(interpreter())
        # An interpreter may look for its library under the name that it was built with.
        for prefix in {home, Path(sys.base_prefix)}:
            arguments += read_only(prefix / sys.platlibdir)
            installed = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": prefix}))
            if installed.is_dir():
                arguments += ["--tmpfs", str(installed), "--remount-ro", str(installed)]
    for source in _package_sources():
        arguments += read_only(source, f"{PACKAGES_FOLDER}/{source.name}")
    return arguments


def read_only(source: Path, target: str | None = None) -> list[str]:
    return ["--ro-bind", str(source), target or str(source)]


def sources(arguments: list[str]) -> list[Path]:
    """The files and folders of this machine that these arguments show."""
    return [Path(path) for flag, path in pairwise(arguments) if flag.startswith("--ro-bind")]


def _package_sources() -> list[Path]:
    sources = []
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        if spec is None or spec.origin is None:
            continue  # If the server does need it, its own ImportError names it.
        origin = Path(spec.origin)
        sources.append(origin.parent if spec.submodule_search_locations else origin)
        if name == "PIL":
            sources += origin.parent.parent.glob("pillow.libs")
    return sources
