from tests.support.console_fixtures import browser, other_page, page  # noqa: F401
