import os
import sys

import pytest
import structlog

pytest_plugins = ["tests.support.services"]

# Nothing that the machine holds may reach a test, or a program that a test starts.
_FOREIGN = ("ANTHROPIC_", "DESKFLEET_", "AWS_", "GOOGLE_", "AZURE_", "PG")


def pytest_configure(config: pytest.Config) -> None:
    for name in list(os.environ):
        if name.startswith(_FOREIGN) or name.lower().endswith("_proxy"):
            del os.environ[name]
    # By default it writes to standard output, where tests read a command's results.
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.__stderr__))
