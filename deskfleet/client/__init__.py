"""The Python client of a fleet's HTTP API.

Each operation is written once, without network I/O, as a generator of requests (a `Plan`):

- `transport`: `Request`, `Plan`, and the retry policy. Only an idempotent request is retried once
  it may have reached the controller.
- `submit`, and each module whose name ends in `_operations`: the plans.
- `clients`: `Client` and `AsyncClient`, which run plans. To add a method to both, write its plan
  and add one line there.
- `webhook_signatures`: for a server that receives webhooks.
"""

from deskfleet.client.clients import AsyncClient, Client
from deskfleet.client.transport import FleetError
from deskfleet.client.webhook_signatures import verify_webhook

__all__ = ["AsyncClient", "Client", "FleetError", "verify_webhook"]
