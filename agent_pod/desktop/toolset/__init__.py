"""The desktop's half of Claude's browser toolset, on the page layer of the visible Chromium.

`toolset` holds the parts. `active_tab` says which tab a call means.
`reader` gives the model a page, `observer` gives it to a routine, and `refs` names its elements.

`viewport` cuts the page from the screen, and `mouse` clicks in it, by `aiming` for a reference.
`last_screenshot` says whether the timeline shows the target. Ahead of any of them, `dialog_refs`
stands in for a page that shows a dialog, and `browser_ui` closes what the browser put over it.

`navigation` goes to pages and keeps tabs, and sends none of the `form_answers` again. The optional
members are `evaluation`, and `page_logs` without their `tokens`.

`keys` types into a page. `forms` and `uploads` set the control that `form_targets` finds for a
reference, and `form_values` decides what a value means for it.
"""
