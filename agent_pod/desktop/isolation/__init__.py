"""What keeps the desktop's programs to the agent's proxy, from the inside.

In a cluster the desktop shares its pod's network, so `landlock` and `seccomp` refuse every
connection but one to the port on which `proxy_forwarder` listens.
"""
