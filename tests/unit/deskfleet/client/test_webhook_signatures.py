import base64
import hmac
import time

import pytest

from deskfleet import verify_webhook


def signed(body, age_s=0):
    sent_at = str(int(time.time()) - age_s)
    signature = base64.b64encode(hmac.digest(b"key", f"m.{sent_at}.".encode() + body, "sha256"))
    return {
        "Webhook-Id": "m",
        "Webhook-Timestamp": sent_at,
        "Webhook-Signature": f"v1,b2xk v1,{signature.decode()}",
    }


def test_a_webhook_is_accepted_only_if_it_is_signed_and_fresh():
    key = "whsec_" + base64.b64encode(b"key").decode()
    assert verify_webhook(b"[1]", signed(b"[1]"), key) == [1]
    for headers, message in [
        (signed(b"[2]"), "does not match"),
        (signed(b"[1]") | {"Webhook-Id": "other"}, "does not match"),
        (signed(b"[1]") | {"Webhook-Signature": "v1,é"}, "does not match"),
        (signed(b"[1]", age_s=1000), "timestamp"),
        ({}, "missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            verify_webhook(b"[1]", headers, key)
