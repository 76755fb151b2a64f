"""Signed webhooks: written with the event that they tell of, and sent until they arrive."""
