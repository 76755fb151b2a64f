"""PromQL for one fleet, picked by the dashboards' `namespace` and `job`.

Every controller exports the whole fleet's figures. Where Prometheus scrapes several, each query
takes one controller's figure and never adds them up.
"""

from controller.metrics.catalogue import Metric

_FLEET = 'namespace="$namespace", job="$job"'


def now(metric: Metric, where: str = "", by: str = "") -> str:
    return _once(_select(metric.name, where), by)


def per_second(metric: Metric, where: str = "", by: str = "", part: str = "") -> str:
    """`part` is a histogram's `_sum`, `_count` or `_bucket`."""
    return _once(f"rate({_select(metric.name + part, where)}[$__rate_interval])", by)


def in_range(metric: Metric, where: str = "", by: str = "", part: str = "") -> str:
    """How much a counter grew in the dashboard's time range.

    These counters never reset, so last less first is exact. `increase` would extrapolate, and
    report 12.3 tasks and dollars that nobody spent.
    """
    samples = f"{_select(metric.name + part, where)}[$__range]"
    last = _once(f"max_over_time({samples})", by)
    first = _once(f"min_over_time({samples})", by, "min")
    return f"({last} - {first})"


def quantile(share: float, metric: Metric, by: str = "") -> str:
    buckets = per_second(metric, by=_listed("le", by), part="_bucket")
    # The comparison drops the NaN of a period with nothing in it.
    return f"histogram_quantile({share}, {buckets}) >= 0"


def range_quantile(share: float, metric: Metric) -> str:
    return f"histogram_quantile({share}, {in_range(metric, by='le', part='_bucket')}) >= 0"


def ratio(part: str, whole: str) -> str:
    """Nothing, not infinity, while `whole` is zero."""
    return f"{part} / ({whole} > 0)"


def relabel(query: str, label: str, value: str, source: str = "", pattern: str = "") -> str:
    return f'label_replace({query}, "{label}", "{value}", "{source}", "{pattern}")'


def _select(name: str, where: str) -> str:
    return f"{name}{{{_listed(_FLEET, where)}}}"


def _once(query: str, by: str, choose: str = "max") -> str:
    each_controller = f"sum by ({_listed('instance, pod', by)}) ({query})"
    return f"{choose} by ({by}) ({each_controller})" if by else f"{choose}({each_controller})"


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))
