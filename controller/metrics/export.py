"""Renders the metrics for Prometheus.

They come from one snapshot of the database and none from memory, so every controller of a fleet
gives the same figures, and a restart changes none.
"""

from collections.abc import Iterator

from prometheus_client import core, generate_latest
from prometheus_client.utils import floatToGoString
from sqlalchemy import select

from controller.metrics import catalogue
from controller.metrics.cost_labels import exported_name
from controller.metrics.gauges import read_gauges
from controller.metrics.totals import Totals
from controller.store import tables
from controller.store.transaction import Transaction
from controller.work.rules import Rules

_PROJECTS = select(tables.projects).order_by(tables.projects.c.name)


def scrape(tx: Transaction, rules: Rules, queue_problem: str | None = None) -> bytes:
    return generate_latest(_Snapshot(tx, rules, queue_problem))


class _Snapshot:
    def __init__(self, tx: Transaction, rules: Rules, queue_problem: str | None) -> None:
        projects = tx.all(_PROJECTS)
        self._totals = Totals(tx, rules, [project.name for project in projects])
        self._gauges = read_gauges(tx, rules, projects, queue_problem)
        self._split_by = [exported_name(name) for name in rules.cost_labels]

    def collect(self) -> Iterator[core.Metric]:
        for metric in catalogue.ALL:
            yield self._histogram(metric) if metric.bounds else self._plain(metric)

    def _plain(self, metric: catalogue.Metric) -> core.Metric:
        is_gauge = metric.kind == "gauge"
        labels = [*metric.labels, *(self._split_by if metric.split else ())]
        kind = core.GaugeMetricFamily if is_gauge else core.CounterMetricFamily
        family = kind(metric.name, metric.help, labels=labels)
        series = self._gauges[metric] if is_gauge else self._totals.counter(metric)
        for values, value in series.items():
            family.add_metric(values, float(value))
        return family

    def _histogram(self, metric: catalogue.Metric) -> core.Metric:
        family = core.HistogramMetricFamily(metric.name, metric.help, labels=metric.labels)
        bounds = [*map(floatToGoString, metric.bounds), "+Inf"]
        for values, counts, total in self._totals.histogram(metric):
            family.add_metric(values, list(zip(bounds, counts, strict=True)), total)
        return family
