"""A real Chromium, and a page in it for each of two people."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

# Long, for a loaded machine. Shorten it while you write a test.
PATIENCE_MS = int(os.environ.get("CONSOLE_PATIENCE_MS", 240_000))
# Each new window would load the address bar's pop-ups, which cost more than the console's page.
# This flag replaces Playwright's own, so the rest of the list is from there.
FEATURES_OFF = (
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,"
    "LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,Translate"
)


# Playwright keeps an event loop running, which must have ended before another module's async tests.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Debian's chromium"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        # Only loopback has an address, so nothing can be loaded from elsewhere unnoticed.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=chromium, args=[rules, FEATURES_OFF])


@contextmanager
def _watched_page(browser):
    """Fails its test on a script's error, a breach of the security policy, or a foreign request."""
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        page.on("request", lambda sent: "//127.0.0.1:" in sent.url or errors.append(sent.url))
        yield page
    assert not errors, errors


@pytest.fixture
def page(browser):
    with _watched_page(browser) as page:
        yield page


@pytest.fixture
def other_page(browser):
    """A second person's."""
    with _watched_page(browser) as page:
        yield page
