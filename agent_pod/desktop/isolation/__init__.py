"""What keeps the desktop's programs to the agent's proxy, from the inside.

In a cluster the desktop shares its pod's network. `confinement` takes the first of three ways that
the kernel offers: `landlock`, `network_namespace` or `loopback_sockets`. Each leaves TCP one way
out, which is `proxy_forwarder`, and `seccomp` refuses all other traffic.

`own_process` keeps a task's programs out of the desktop's own two processes.

`plain_tcp` and `host_names` lead the programs that know no proxy to that way out. They guard
nothing.
"""
