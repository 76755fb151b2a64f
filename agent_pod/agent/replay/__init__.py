"""Routines in a pod: `recorder` makes a lesson of a row, and `driver` replays one with no model.

What to learn, and whether a page fits a step, is decided in `deskfleet.routines`.
"""
