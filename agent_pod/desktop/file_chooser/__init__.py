"""The browser's file choosers.

In Chromium's own, Enter and a double click press Cancel, so that no page can trick a person into
choosing a file. But it leaves choosing to a desktop portal if there is one. `portal` is that
service on the desktop's bus, and `dialog` is the GTK chooser that it runs for each request.
"""
