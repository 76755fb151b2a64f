"""The routes, by subject.

`batches`, `tasks`, `sheets`, `exports`, `inbox`, `jobs`, `routines`, `accounts`, `deletion` and
`fleet` are the public /v1 API. `pods` is what pods call, and skips FastAPI for speed. `console`
serves the console's static files.
"""
