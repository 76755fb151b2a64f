"""The rules by which the Messages API refuses, limits, caches and bills a request.

`prompt` validates a request, using `parameters`, `message_order`, `images` and `browser_state`,
against its model's row in `model_table`. `prompt_cache` and `rate_limits` hold the state that lasts
between requests. A broken rule raises `errors.ApiError`.

None of this is shared with the pod's own code, so that a mistake in either one fails a test.
"""
