"""The desktop's only way to the network: an HTTP proxy in the agent, on a unix socket.

`task_hosts` and `host_policy` decide which hosts a task may reach, and `dialling` connects to the
very address that was judged. It decrypts nothing, and reads only the status of an answer.
It stops all traffic while the lease does not hold. From `host_health` it knows whether a failure
was a host's.
"""
