"""Routines in a pod: `recorder` makes a lesson of a row, and `driver` replays one with no model.

The driver sends `calls`, and keeps a `log` for the model, in case it has to hand over.
What to learn, and whether a page fits a step, is decided in `deskfleet.routines`.
"""
