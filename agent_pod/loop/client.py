"""The one place that builds the SDK's client."""

import os
import re
import ssl

from anthropic import AsyncAnthropic, CredentialsError, DefaultAsyncHttpxClient


def make_client(base_url: str | None = None, api_key: str | None = None) -> AsyncAnthropic:
    """What is not given comes from the SDK's own variables, such as `ANTHROPIC_API_KEY`."""
    http = None
    if bundle := os.environ.get("DESKFLEET_CA_BUNDLE"):
        trust = ssl.create_default_context()
        trust.load_verify_locations(bundle)
        http = DefaultAsyncHttpxClient(verify=trust)
    # The loop retries by itself, so that every request has a permit and is counted. The SDK's
    # time-outs stay: it stops watching for an idle stream once any time-out is given.
    return AsyncAnthropic(base_url=base_url, api_key=api_key, max_retries=0, http_client=http)


def require_credentials(client: AsyncAnthropic) -> None:
    """Left to the SDK, these are a TypeError, or a connection error that quotes the key."""
    key = client.api_key or client.auth_token
    if not key and not client.credentials:
        raise CredentialsError("There is no API key. Set ANTHROPIC_API_KEY.")
    if key and not re.fullmatch(r"[!-~]+", key):
        raise CredentialsError(
            "ANTHROPIC_API_KEY holds a space, a line break or another character that no key has."
        )
