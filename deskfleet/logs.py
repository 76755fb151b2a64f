"""Structured logs on standard error, for the controller and the pod."""

import logging
import os
import sys

import structlog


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
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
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
