"""The desktop's half of Claude's browser toolset, on the page layer of the visible Chromium.

`toolset` holds the parts. `active_tab` says which tab a call means.

`navigation` goes to pages and keeps tabs, and sends none of the `form_answers` again. The optional
members are `evaluation`, and `page_logs` without their `tokens`.

`keys` types into a page. `forms` and `uploads` set the control that `form_targets` finds for a
reference, and `form_values` decides what a value means for it.
"""
