"""The Kubernetes backend. It is imported only when it is used, since that takes seconds.

`backend` watches, creates and deletes pods through `client`, at a bounded rate. `manifests` turns
the chart's PodTemplate into a pod, and a pod's status into an observation, with no I/O.
"""
