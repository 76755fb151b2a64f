"""Release 0.1.0, taken from git history, as the baseline of a benchmark."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

COMMIT = "a994997"


@contextmanager
def first_release(commit=COMMIT):
    """Gives its folder, or another commit's. It runs on the packages that are installed now."""
    repository = Path(__file__).parent.parent
    with tempfile.TemporaryDirectory(prefix="deskfleet-release-") as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=repository)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield Path(folder)


def running_from(folder):
    """Options for `subprocess`, so that Python imports that folder's code."""
    return {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder)}}
