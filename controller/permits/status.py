"""The rate limits, as the API and the metrics show them."""

from controller.permits.buckets import KINDS
from controller.permits.paces import load_paces
from controller.permits.settings import limit_settings
from controller.store.transaction import Transaction
from deskfleet.schema.api import RateLimit


def rate_limits(tx: Transaction) -> list[RateLimit]:
    """The fleet's known limits, and how much of each it has lately used."""
    settings = limit_settings()
    return [
        RateLimit(
            group=group,
            kind=kind,
            per_minute=allowance,
            used_share=min(1.0, pace.used_share(kind, settings)),
        )
        for group, pace in load_paces(tx).items()
        for kind in KINDS
        if (allowance := pace.allowance(kind, settings))
    ]
