"""The commands, in files named for them. `deskfleet.cli.app` registers each one.

A command is a function whose parameters are its options and whose docstring is its help text.
Options that several commands share are in `options`; no command imports another.
"""
