"""Chromium and the page layer, over a DevTools pipe that no page or other program can reach.

`chromium` starts the browser and holds the parts. `devtools` is the protocol, `tabs` follows the
tabs with their frames and dialogs, and `dom` runs the functions of `scripts/` in a page. On those
stands `pages`, which asks what a page has under a point or in focus.

`loading` turns events into `open_requests`, and `request_history` judges which are worth waiting
for. `timers` finds the timers that input has set.

`start_page` opens a task's first page, and `load_problems` says why one did not load. `sign_in`
answers a host's challenge, and `profile` has the settings that the policy cannot hold.

`downloads` takes downloads over, and `awaited_files` knows of them before the browser does, through
`interception`. `frame_events` tells of pop-ups and blocks. `leaving` ends the pages, and waits for
their `last_requests`.

`private_page` loads a page for `deskfleet-page`, with the model's `session_storage`, and keeps its
`page_requests`. `page_text` turns it into lines, and `page_signs` tells a sign-in or a placeholder.

A page controls much of what this layer reports, so the agent treats all of it as untrusted.
"""
