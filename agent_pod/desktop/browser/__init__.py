"""Chromium and the page layer, over a DevTools pipe that no page or other program can reach.

`chromium` starts the browser and holds the parts. `devtools` is the protocol, `tabs` follows the
tabs with their frames and dialogs, and `dom` runs the functions of `scripts/` in a page. On those
stands `pages`, which asks what a page has under a point or in focus.

`loading` turns events into `open_requests`, and `request_history` judges which are worth waiting
for. `timers` finds the timers that input has set.

A page controls much of what this layer reports, so the agent treats all of it as untrusted.
"""
