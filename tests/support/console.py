"""What the tests of the console do in a browser."""

from playwright.sync_api import expect


def visit(page, fleet, address, token=None):
    """Signs in, as the operator by default, and opens a page."""
    page.goto(f"{fleet.url}/#token={token or fleet.token}")
    expect(page.get_by_role("heading", level=1)).to_have_text("Fleet")
    page.goto(f"{fleet.url}/#{address}")
    return page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)
