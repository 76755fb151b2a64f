"""What a page shows, as a tree of roles, names, values and states.

`scripts/tree/` walks one document, within limits, and leaves out what a person cannot see.
Chromium's own accessibility tree has no limit, and holds text that is transparent or off the page.
`walking` joins the frames into one tree of `nodes`. The rest is pure: `outline` writes it as lines,
`prose` as plain text, and `search` ranks its nodes. `secret_marks` keeps a secret whole throughout.
"""
