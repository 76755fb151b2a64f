"""The demo, installed as a user would install it. uv fetches the dependencies."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import blocks

CHECKOUT = Path(__file__).parents[3]
PACKAGES = ("deskfleet", "controller", "agent_pod")
FILES = ("pyproject.toml", "README.md", "LICENSE", ".gitignore")


def call(*command, cwd, env=None):
    done = subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def wheel(folder):
    call("uv", "build", "--wheel", "--out-dir", folder, cwd=CHECKOUT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files as they are now, so that uncommitted work is tested too."""
    for package in PACKAGES:
        shutil.copytree(CHECKOUT / package, folder / package)
    for file in FILES:
        shutil.copy(CHECKOUT / file, folder)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    call("git", *author, "commit", "--no-gpg-sign", "--no-verify", "-m", "Snapshot", cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.timeout(900)
def test_a_wheel_and_a_git_url_install_the_same_files_and_the_demo_runs_from_them(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env |= {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}

    def install(source):
        """Gives each installed file's name and hash, of those that do not say where it is from."""
        folder = tmp_path / source.__name__
        options = ["--python", sys.executable, "--reinstall-package", "deskfleet"]
        call("uv", "tool", "install", *options, source(folder), cwd=tmp_path, env=env)
        (about,) = tmp_path.glob("tools/deskfleet/lib/*/site-packages/deskfleet-*")
        origin = json.loads((about / "direct_url.json").read_text())
        assert origin["url"].startswith(folder.as_uri())
        record = (about / "RECORD").read_text().splitlines()
        return {line for line in record if not re.search(r"/(direct_url|uv_\w+)\.json,", line)}

    assert install(git_url) == install(wheel)

    # The demo must not use a key or an address that the user has set.
    env |= {"ANTHROPIC_BASE_URL": "not a URL", "ANTHROPIC_AUTH_TOKEN": "made-up"}
    program, *arguments = blocks("reference/stand-in.md", "sh")[0].split()
    said = call(tmp_path / "bin" / program, *arguments, "--tasks=1", cwd=tmp_path, env=env)
    assert "The model is a stand-in, not Claude" in said
    assert "The application stored 1 invoice, each once" in said
