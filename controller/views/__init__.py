"""Reads the store into the types of the public API, for the routes and for webhooks.

`fleet`, `jobs`, `batches` and `tasks` go from the widest view to the narrowest. `accounts`,
`holds`, `inbox`, `pools`, `routines` and `routine_pictures` have a subject each. Nothing here
writes.
"""
