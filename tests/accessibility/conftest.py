from tests.support.console_fixtures import browser, page  # noqa: F401
