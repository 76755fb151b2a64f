"""The desktop's only way to the network: it enforces `allow_hosts` and watches for answers."""

from agent_pod.proxy.server import Proxy

__all__ = ["Proxy"]
