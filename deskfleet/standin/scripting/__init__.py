"""How a test or a rehearsal chooses the stand-in's replies.

A policy is a function from a `conversation` to one of the `replies`. `policies` has a few.
"""
