"""The baseline of `row_cpu`: open each address, click Save, and keep a screenshot.

It imports nothing of ours, and uses Playwright's defaults unless told otherwise.
"""

import argparse

from playwright.sync_api import sync_playwright


def do_row(browser, url):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.goto(url)
    page.click("button")
    page.get_by_text("Saved").wait_for()
    page.screenshot(path="row.png")
    page.close()


def main(given):
    options = {"executable_path": given.chromium, "headless": not given.headed, "args": given.flag}
    groups = [given.urls] if given.one_browser else [[url] for url in given.urls]
    with sync_playwright() as playwright:
        for urls in groups:
            browser = playwright.chromium.launch(**options)
            for url in urls:
                do_row(browser, url)
            browser.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chromium")
    parser.add_argument("urls", nargs="+")
    parser.add_argument("--headed", action="store_true")
    parser.add_argument("--one-browser", action="store_true", help="only a new context a row")
    parser.add_argument("--flag", action="append", help="for Chromium")
    main(parser.parse_args())
