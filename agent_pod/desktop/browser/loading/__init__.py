"""What the browser is still loading, and what of it is worth waiting for.

`events` keeps the `open_requests`, and `request_history` tells a slow answer from a long poll.
`timers` finds the timers that input has set. `activity` says whether a page can still change by
itself. `opening` follows a tab to its next page, and `load_problems` says why that did not load.
"""
