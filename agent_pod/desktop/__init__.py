"""The untrusted half of a pod: a screen, a browser and a shell, in a sandbox or a container.

It has no API key or fleet token, and knows nothing of the model or the controller. Of the task's
secrets it gets those that are typed or that a command needs.

`parent` forks a `server` for each task, and has `wipe` remove what the task left. A server takes
the agent's calls, and each is a method of `operations`. A `session` is the X server
with its programs. `x11`, `browser` and `shell` do the work, and `isolation` confines it.
`acting` watches over the model's input, and `settling` decides when it has had its effect.
`owner_commands` lets a check use the browser.
"""
