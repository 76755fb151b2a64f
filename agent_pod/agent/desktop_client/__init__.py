"""The agent's end of the desktop: starting it, calling it, and distrusting its answers.

On one machine `bubblewrap` starts the desktop in a sandbox. In a cluster it is a second container,
to which `client` connects. A desktop that breaks the protocol counts as dead.
"""
