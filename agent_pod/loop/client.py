"""The one place that builds the SDK's client."""

from anthropic import AsyncAnthropic, CredentialsError


def make_client(base_url: str | None = None, api_key: str | None = None) -> AsyncAnthropic:
    """What is not given comes from the SDK's own variables, such as `ANTHROPIC_API_KEY`."""
    # The loop retries by itself, so that every request has a permit and is counted. The SDK's
    # time-outs stay: it stops watching for an idle stream once any time-out is given.
    return AsyncAnthropic(base_url=base_url, api_key=api_key, max_retries=0)


def require_credentials(client: AsyncAnthropic) -> None:
    """Without this, a missing key is a TypeError from deep inside the SDK."""
    if not (client.api_key or client.auth_token or client.credentials):
        raise CredentialsError("There is no API key. Set ANTHROPIC_API_KEY.")
