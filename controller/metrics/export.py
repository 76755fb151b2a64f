"""Renders the totals for Prometheus."""

import json
from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import Metric
from sqlalchemy import select

from controller.metrics.record import BUCKETS
from controller.store.tables import totals
from controller.store.transaction import Transaction
from controller.work.rules import Rules

_COUNTERS = ("tasks", "steps", "tokens", "cost_usd", "errors")


class _Snapshot:
    def __init__(self, tx: Transaction) -> None:
        self._totals: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for row in tx.all(select(totals)):
            self._totals[row.name][row.labels] = row.value

    def collect(self) -> Iterator[Metric]:
        for name in _COUNTERS:
            counter = Metric(f"deskfleet_{name}", name, "counter")
            for labels, value in self._totals[name].items():
                counter.add_sample(f"{counter.name}_total", json.loads(labels), value)
            yield counter
        for name, bounds in BUCKETS.items():
            histogram = Metric(f"deskfleet_{name}", name, "histogram")
            for key, total in self._totals[f"{name}_sum"].items():
                labels, count = json.loads(key), 0.0
                for bound in (*map(str, bounds), "+Inf"):
                    bucket = labels | {"le": bound}
                    count += self._totals[f"{name}_bucket"].get(
                        json.dumps(bucket, sort_keys=True), 0
                    )
                    histogram.add_sample(f"{histogram.name}_bucket", bucket, count)
                histogram.add_sample(f"{histogram.name}_count", labels, count)
                histogram.add_sample(f"{histogram.name}_sum", labels, total)
            yield histogram


def scrape(tx: Transaction, rules: Rules) -> bytes:
    return generate_latest(_Snapshot(tx))
