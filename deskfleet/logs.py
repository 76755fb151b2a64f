"""Structured logs on standard error, for the controller and the pod."""

import logging
import os
import sys
from contextlib import suppress

import structlog


class _LossyLogger(structlog.WriteLogger):
    """A line that cannot be written, to a full disk or a closed pipe, must not stop the work."""

    def msg(self, message: str) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = exception = critical = msg


def configure_logs() -> None:
    """One JSON object a line, at `DESKFLEET_LOG_LEVEL`, with the libraries' warnings among them."""
    shared: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(
            os.environ.get("DESKFLEET_LOG_LEVEL", "info")
        ),
        logger_factory=lambda *_: _LossyLogger(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared
        )
    )
    # Below warnings, HTTP libraries log whole requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # It logs every failed connection that it also raises, and those are reported once, with advice.
    logging.getLogger("aiormq").setLevel(logging.CRITICAL)
