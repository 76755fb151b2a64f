"""Limits in dollars: a task's, a batch's, and the daily ones of a project and of the fleet.

`enforcement` decides about one call. A permit reserves the call's worst case from every budget that
applies, so spending never passes a limit. `forecast` estimates what whole tasks will cost, so that
the scheduler starts none that would run out of money half-way. `permits.ledger` records spending.
"""
