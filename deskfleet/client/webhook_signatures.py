"""Verifies a webhook's signature, as the Standard Webhooks specification defines it."""

import base64
import hmac
import json
import time
from collections.abc import Mapping
from typing import Any


def verify_webhook(
    body: bytes, headers: Mapping[str, str], secret: str, *, tolerance_s: float = 300
) -> Any:
    """The event in `body`, which must be the bytes as received. Raises ValueError if forged or old.

    An event can be delivered twice; its `webhook-id` header stays the same.
    """
    named = {name.lower(): value for name, value in headers.items()}
    try:
        message_id, sent_at = named["webhook-id"], named["webhook-timestamp"]
        signatures = named["webhook-signature"].encode().split()
    except KeyError as missing:
        raise ValueError(f"the header {missing} is missing") from None

    key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    if not key:
        raise ValueError("the secret is empty")
    digest = hmac.digest(key, f"{message_id}.{sent_at}.".encode() + body, "sha256")
    expected = b"v1," + base64.b64encode(digest)
    if not any(hmac.compare_digest(expected, signature) for signature in signatures):
        raise ValueError("the signature does not match")
    if abs(time.time() - int(sent_at)) > tolerance_s:
        raise ValueError(f"the timestamp is more than {tolerance_s:g} s from now")
    return json.loads(body)
