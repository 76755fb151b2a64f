"""Chromium, over its DevTools pipe, which no page or other program can reach.

`chromium` starts it, `devtools` is the protocol, and `pages` asks what a page holds.
"""
