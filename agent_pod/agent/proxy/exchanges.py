"""How each request of an owner's command went, which the command itself may hide."""

from dataclasses import dataclass

from agent_pod.agent.outages import Outage
from agent_pod.agent.proxy.host_policy import Target


@dataclass
class Exchange:
    """One request, or one tunnel. The proxy fills it in as it goes."""

    target: Target
    status: int | None = None
    is_tunnel: bool = False
    """It was opened, and hides the answers within it."""
    is_refused: bool = False
    cause: str = "it gave no answer"

    @property
    def outage(self) -> Outage | None:
        if self.status is not None:
            return Outage.of_status(str(self.target), self.status)
        if self.is_tunnel or self.is_refused:
            return None
        return Outage(str(self.target), cause=self.cause)
