"""The Messages API: a request's bytes, a streamed reply, and what a failure means.

Only this package sends requests to the model. It knows nothing of tools or desktops. Each request
has a permit before it and a report after it, which the fleet's rate limits and costs rest on.
"""
