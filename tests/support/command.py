"""The `deskfleet` command, run in the test's own process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

from deskfleet.cli import main


@dataclass
class CommandResult:
    status: int
    out: str
    err: str

    @property
    def objects(self):
        return [json.loads(line) for line in self.out.splitlines()]


def deskfleet(*arguments, expect=0):
    out = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    err = io.StringIO()
    with (
        mock.patch("sys.argv", ["deskfleet", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as ending:
            ran = CommandResult(ending.code or 0, out.buffer.getvalue().decode(), err.getvalue())
    assert ran.status == expect, ran
    return ran
