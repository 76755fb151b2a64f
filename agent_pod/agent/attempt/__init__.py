"""One attempt at one task. `run` holds the order of its parts.

An action is at-most-once: `acted` is stored before the first one that can change something, and
nothing is done unless the `lease` holds. The attempt, not its driver, numbers the steps (`state`),
asks `already_done`, runs the `check` and decides the `result`. Every request to the controller is
idempotent, so the attempt outlasts a controller outage by waiting.
`host_watch` tells a task's own failures from those of its hosts.
"""
