"""Renders the metrics for Prometheus.

They come from one snapshot of the database and none from memory, so every controller of a fleet
gives the same figures, and a restart changes none.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, core, generate_latest
from prometheus_client.utils import floatToGoString

from controller.config.rules import Rules
from controller.metrics import catalogue, cost_labels
from controller.metrics.catalogue import Metric, Series
from controller.metrics.cost_labels import exported_name
from controller.metrics_export.gauges import read_gauges
from controller.store import queries
from controller.store.transaction import Transaction
from deskfleet.schema.record import Phase
from deskfleet.schema.result import TOKEN_KINDS, Status

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4


def scrape(tx: Transaction, rules: Rules, queue_problem: str | None = None) -> bytes:
    return generate_latest(_Snapshot(tx, rules, queue_problem))


class _Snapshot:
    def __init__(self, tx: Transaction, rules: Rules, queue_problem: str | None) -> None:
        projects = queries.access.all_projects(tx)
        self._totals = _Totals(tx, rules, [project.name for project in projects])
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


class _Totals:
    """The stored totals, with a zero for each series that has had no event yet."""

    def __init__(self, tx: Transaction, rules: Rules, projects: Sequence[str]) -> None:
        self._split_by = [f"label_{name}" for name in rules.cost_labels]
        self._expected = _expected(tx, rules, projects)
        self._stored: defaultdict[str, list[tuple[dict[str, str], float]]] = defaultdict(list)
        for row in queries.statistics.totals(tx):
            self._stored[row.name].append((json.loads(row.labels), row.value))

    def counter(self, metric: Metric) -> Series:
        # Both views of cost come from the ledger's one total, so they cannot disagree.
        key = catalogue.COST.key if metric is catalogue.SPLIT_COST else metric.key
        return self._sums(metric, key)

    def histogram(self, metric: Metric) -> Iterable[tuple[tuple[str, ...], list[float], float]]:
        """Each series' labels, its cumulative counts ending with that of +Inf, and its sum."""
        bounds = (*metric.bounds, float("inf"))
        apart = defaultdict(list)
        for labels, count in self._stored[f"{metric.key}_bucket"]:
            apart[tuple(labels[name] for name in metric.labels)].append(
                (float(labels["le"]), count)
            )
        for values, total in self._sums(metric, f"{metric.key}_sum").items():
            counts = [sum(n for le, n in apart[values] if le <= bound) for bound in bounds]
            yield values, counts, total

    def _sums(self, metric: Metric, key: str) -> Series:
        names = [*metric.labels, *(self._split_by if metric.split else ())]
        sums = dict.fromkeys(self._expected.get(metric, [()]), 0.0)
        for labels, value in self._stored[key]:
            if not (metric.split and self._has_dropped_label(labels)):
                values = tuple(labels.get(name, "") for name in names)
                sums[values] = sums.get(values, 0.0) + value
        return sums

    def _has_dropped_label(self, labels: Mapping[str, str]) -> bool:
        """Folding such a total into another series would look like a burst of spending."""
        return any(
            value and name.startswith("label_") and name not in self._split_by
            for name, value in labels.items()
        )


def _expected(
    tx: Transaction, rules: Rules, projects: Sequence[str]
) -> dict[Metric, Sequence[tuple[str, ...]]]:
    names = rules.cost_labels
    always = [("",) * len(names), (cost_labels.OVERFLOW,) * len(names)]
    splits = [
        (project, values)
        for project in projects
        for values in (*always, *cost_labels.known_sets(tx, project, names))
    ]
    return {
        catalogue.TASKS: catalogue.OUTCOMES,
        catalogue.MODEL_REQUESTS: [*product(rules.models)],
        catalogue.ERRORS: [tuple(name.split(".")) for name in catalogue.ERROR_NAMES],
        catalogue.TOKENS: [*product(rules.models, TOKEN_KINDS)],
        catalogue.COST: [*product(rules.models, projects)],
        catalogue.UNCONFIRMED: [*product(projects)],
        catalogue.SPLIT_COST: [(project, *values) for project, values in splits],
        catalogue.SPLIT_TASKS: [
            (project, status, *values)
            for project, values in splits
            for status in (Status.SUCCEEDED, Status.FAILED)
        ],
        catalogue.STEP_PHASE: [*product(get_args(Phase))],
    }
