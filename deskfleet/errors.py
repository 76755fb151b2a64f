"""The root of every error that deskfleet raises on purpose."""


class DeskfleetError(Exception):
    """Its message is a sentence for a person. Each package defines its own kinds beneath it."""
