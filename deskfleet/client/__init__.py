"""The Python client of a fleet's HTTP API."""

from deskfleet.client.clients import AsyncClient, Client
from deskfleet.client.transport import FleetError
from deskfleet.client.webhook_signatures import verify_webhook

__all__ = ["AsyncClient", "Client", "FleetError", "verify_webhook"]
