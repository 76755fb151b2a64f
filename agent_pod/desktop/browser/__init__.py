"""Chromium and the page layer, over a DevTools pipe that no page or other program can reach.

`chromium` starts the browser, with its `profile`, and holds the parts. Three are below all others:
`devtools` is the protocol, `tabs` follows the tabs and their frames, and `dom` runs the functions
of `scripts/` in a page.

- Which tab the screen shows: `front_tab`.
- What a page holds: `pages` under a point or in focus, `fields` while `key_events` are typed, and
  `page_tree` as a whole. `page_reading` gives its text to a check.
- What it is doing: `loading`, `dialogs`, `frame_events` for pop-ups and blocks, and `downloads`.
  `awaited_files` knows of a download before the browser does, through `interception`.
- A task's start and end: `start_page` and `sign_in`, then `leaving` and its `last_requests`.
  `site_session` reads a sign-in's cookies and storage, and puts them back for another task.

A page controls much of what this layer reports, so the agent treats all of it as untrusted.
"""
