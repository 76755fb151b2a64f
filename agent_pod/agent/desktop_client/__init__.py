"""The agent's end of the desktop: starting it, calling it, and distrusting its answers.

On one machine `bubblewrap` starts a sandbox. In a cluster that is a second container. Either way it
is a `sandbox`, which gives a new desktop for each task, started as `forecast` expects, and `client`
calls that. A desktop that breaks the protocol counts as dead.
"""
