"""The HTTP API.

`app` puts it together. Every request first passes `auth`, which identifies the caller and limits
the size before a body is read. A route under /v1 names what it needs from `dependencies`, such as a
caller with a role, and can reach only that caller's project. `asgi` is the little HTTP that is
handled without FastAPI, `shared_answers` answers many tabs with one read, and `sheet_uploads`
parses uploaded sheets.

A slow client costs little: `bodies` bounds the memory of what is being sent or received,
`downloads` streams stored files, and `connection` closes a connection that stalls.

A route decides nothing: it passes a function of a lower layer to `Database.read` or `write`. Lower
layers refuse by raising a `RequestError`, which carries its status.
"""
