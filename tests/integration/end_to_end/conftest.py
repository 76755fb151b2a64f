import json
import os
import subprocess
import sys

import pytest

from deskfleet.schema.result import Result


@pytest.fixture
def run_batch(tmp_path):
    """Runs `deskfleet run` on tasks that must all succeed, and gives their results."""

    def run(tasks, model, *flags):
        file = tmp_path / "tasks.json"
        file.write_text(json.dumps([task.model_dump(exclude_defaults=True) for task in tasks]))
        command = ["deskfleet", "run", file, "--json", "--data-dir", tmp_path / "data", *flags]
        done = subprocess.run(
            [sys.executable, "-m", *command],
            env=os.environ | model.env,
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return [Result.model_validate_json(line) for line in done.stdout.splitlines()]

    return run
