"""Formats what the commands print and save.

Text from a task, a page or the model is untrusted, so all of it is printed through `terminal`,
which escapes control characters and interprets no markup.
"""
