"""One permit for every model call, granted against the account's rate limits and the budgets."""
