"""Signed webhooks, delivered at least once.

`outbox` stores a message in the same transaction as the event that it reports. `delivery` sends it,
with backoff, until it arrives or about a day has passed.
"""
