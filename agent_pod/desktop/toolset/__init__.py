"""The desktop's half of Claude's browser toolset, on the page layer of the visible Chromium.

`toolset` holds the parts. `active_tab` says which tab a call means.
"""
