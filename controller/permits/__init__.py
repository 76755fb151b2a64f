"""One permit for every model call, granted against the account's rate limits and the budgets.

`buckets`, `pace`, `line` and `forecast` decide, on a clock that is passed in. `rounds` and `ledger`
apply those decisions to the store, which holds all the state, so that controllers agree.
"""
